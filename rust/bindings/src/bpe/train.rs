//! Learning a vocabulary: count any number of shards, then merge.

use lexmill::bpe::Trainer;
use lexmill::runtime::{Lexicon, TotalCounts, WordCounts};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::Tokenizer;
use crate::arrays::slice;
use crate::error::{Result, settings};
use crate::job::run;
use crate::keys::{CountsIn, CountsOut, Keys};
use crate::source::texts;

#[pyclass(module = "lexmill._native")]
pub struct BpeTrainer {
    trainer: Trainer,
    counts: TotalCounts,
    /// What other processes counted. If there is any, it is learnt from instead.
    added: WordCounts,
}

#[pymethods]
impl BpeTrainer {
    #[new]
    fn new(json: &str, base: Option<&Tokenizer>) -> Result<Self> {
        let trainer = Trainer::new(settings(json)?, base.map(Tokenizer::engine).as_deref())?;
        Ok(Self { trainer, counts: TotalCounts::default(), added: WordCounts::default() })
    }

    fn count(&mut self, parts: &Bound<PyAny>, job: &Bound<PyAny>) -> Result<()> {
        let mut source = texts(parts)?;
        self.counts = run(job, |job| self.trainer.count(&mut source, job))?;
        Ok(())
    }

    fn export_counts<'py>(&self, py: Python<'py>) -> CountsOut<'py> {
        let (mut lexicon, mut counts) = (Lexicon::with_capacity(self.counts.len()), Vec::new());
        self.counts.for_each(|piece, count| {
            lexicon.push(piece);
            counts.push(count as i64);
        });
        (Keys { lexicon, has_items: false }, counts.into_pyarray(py))
    }

    fn add_counts(&mut self, shard: CountsIn) -> Result<()> {
        let mut counter = self.added.counter();
        for (piece, &count) in shard.0.get().lexicon.iter().zip(slice(&shard.1)?) {
            counter.add(piece, 0..piece.len(), count as u64);
        }
        Ok(())
    }

    fn learn(&mut self, job: &Bound<PyAny>) -> Result<Tokenizer> {
        let (own, added) = (std::mem::take(&mut self.counts), std::mem::take(&mut self.added));
        let tokenizer = run(job, |job| {
            let counts = if added.is_empty() { own } else { TotalCounts::new(vec![added], job)? };
            self.trainer.learn(counts, job)
        })?;
        Ok(tokenizer.into())
    }
}
