//! What the three engines share.

pub mod atomic_file;
mod buffer;
mod compression;
mod error;
pub mod input;
mod job;
mod lexicon;
pub mod memory;
pub mod model_file;
mod parallel;
pub mod pool;
mod ragged;
mod random;
pub mod simd;
mod word_counts;
mod word_map;

pub use buffer::{Buffer, MAP_FROM_BYTES};
pub use compression::compress_for;
pub use error::{Error, IoContext, Result};
pub(crate) use error::{ensure, invalid};
pub use job::{Job, Progress};
pub use lexicon::Lexicon;
pub use ragged::Ragged;
pub(crate) use random::seeded_rng;
pub use word_counts::{Counter, TotalCounts, WordCounts};
pub(crate) use word_map::WordMap;
