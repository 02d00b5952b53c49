//! Taggers.

mod chain;
mod conll;
mod labels;
mod tagger;
mod train;

pub use chain::Chains;
pub use conll::parse_conll;
pub use labels::Labels;
pub use tagger::{Decoder, Tagger, Templates};
pub use train::{CrfShard, CrfTrainer, train_hmm};

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::source::{Source, TokenReader};

fn sentences(
    all: &Bound<PyAny>,
    columns: Option<usize>,
    is_for_training: bool,
) -> PyResult<Source<TokenReader>> {
    Source::new(PyTuple::new(all.py(), [all])?.as_any(), TokenReader::new(columns, is_for_training))
}
