//! `lexmill._native`: converts arguments, releases the GIL, and calls the engine.

mod arrays;
mod bpe;
mod crf;
mod embed;
mod error;
mod job;
mod keys;
mod model_file;
mod source;
mod vectors;

use lexmill::runtime::memory::HugePages;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

#[pymodule(name = "_native")]
mod native {
    use lexmill::runtime::simd::Level;
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        bpe::{BpeTrainer, DecodeStream, EncodeOptions, Tokenizer},
        crf::{Chains, CrfShard, CrfTrainer, Decoder, Labels, Tagger, Templates},
        crf::{parse_conll, train_hmm},
        embed::{Corpus, EmbeddingTrainer, Phrases, Sparse, Splitting},
        keys::Keys,
        model_file::{ModelFile, read_text, save_bytes, save_model, save_text},
        source::{ArrowStrings, IntegerRows, TextBatches, TextFile},
        vectors::{nearest, read_vectors, sum_rows, top_k, write_table, write_word2vec},
    };
    use crate::error::Result;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAP_FROM_BYTES: usize = lexmill::runtime::MAP_FROM_BYTES;
    #[pymodule_export]
    const MODELS_STAY_MAPPED: bool = lexmill::runtime::model_file::MODELS_STAY_MAPPED;

    /// The instruction sets that lexmill can use on this CPU, best first.
    #[pyfunction]
    fn simd_levels() -> Vec<&'static str> {
        Level::available().iter().map(|level| level.name()).collect()
    }

    /// The instruction set in use.
    #[pyfunction]
    fn simd_level() -> &'static str {
        Level::current().name()
    }

    /// Makes the whole process use one of `simd_levels()`.
    #[pyfunction]
    fn set_simd_level(name: &str) -> Result<()> {
        Ok(Level::force(name)?)
    }

    #[pyfunction]
    fn prepare_for_fork() {
        lexmill::runtime::pool::prepare_for_fork();
    }
}
