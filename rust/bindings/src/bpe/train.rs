//! Learning a vocabulary: count any number of shards, then merge.

use lexmill::bpe::{PieceCounts, Trainer};
use lexmill::runtime::Lexicon;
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
    counts: PieceCounts,
}

#[pymethods]
impl BpeTrainer {
    #[new]
    fn new(json: &str, base: Option<&Tokenizer>) -> Result<Self> {
        let trainer = Trainer::new(settings(json)?, base.map(Tokenizer::engine).as_deref())?;
        Ok(Self { trainer, counts: PieceCounts::default() })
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
        for (index, &count) in (0..).zip(slice(&shard.1)?) {
            self.counts.add(&shard.0.get().lexicon.text(index), count as u64);
        }
        Ok(())
    }

    fn learn(&mut self, job: &Bound<PyAny>) -> Result<Tokenizer> {
        let counts = std::mem::take(&mut self.counts);
        Ok(run(job, |job| self.trainer.learn(counts, job))?.into())
    }
}
