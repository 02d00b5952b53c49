//! BPE tokenizers, word embeddings and CRF taggers.
//!
//! [`bpe`], [`embed`] and [`crf`] build on [`runtime`] and never on each other.

pub mod bpe;
pub mod crf;
pub mod embed;
pub mod runtime;

pub use runtime::{Error, Job, Result};
