//! Learning a vocabulary: count any number of shards, then merge.

use lexmill::bpe::Trainer;
use lexmill::runtime::{Lexicon, WordCounts};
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
    counts: WordCounts,
}

#[pymethods]
impl BpeTrainer {
    #[new]
    fn new(json: &str, base: Option<&Tokenizer>) -> Result<Self> {
        let trainer = Trainer::new(settings(json)?, base.map(Tokenizer::engine).as_deref())?;
        Ok(Self { trainer, counts: WordCounts::default() })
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
        let mut counter = self.counts.counter();
        for (piece, &count) in shard.0.get().lexicon.iter().zip(slice(&shard.1)?) {
            counter.add(piece, 0..piece.len(), count as u64);
        }
        Ok(())
    }

    fn learn(&mut self, job: &Bound<PyAny>) -> Result<Tokenizer> {
        let counts = std::mem::take(&mut self.counts);
        Ok(run(job, |job| self.trainer.learn(counts, job))?.into())
    }
}
