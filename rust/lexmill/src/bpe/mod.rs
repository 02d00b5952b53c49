//! Byte-pair encoding, with the results of Hugging Face's `tokenizers` 0.23.
//!
//! A text goes through the `pipeline` (added tokens, normalizers, splitters) and comes out as
//! pieces. The `model` turns each piece into ids, from its cache or by merging.

mod added;
mod batch;
mod byte_level;
mod cuts;
mod decode;
mod dialect;
mod encode;
mod formats;
mod inert;
mod model;
mod normalize;
mod offsets;
mod padding;
mod pipeline;
mod pre_tokenizers;
mod regex;
mod segment;
mod sinks;
mod split;
mod stepper;
mod template;
mod token_file;
mod tokenizer;
mod train;
mod truncation;

pub use added::{AddedToken, Specials};
pub use decode::DecodeStream;
pub use encode::{Dropout, EncodeOptions, Encoded};
pub use padding::{Field, Padding, Rows};
pub use segment::Span;
pub use token_file::IdWidth;
pub use tokenizer::Tokenizer;
pub use train::{TrainOptions, Trainer};
pub use truncation::{Clip, Side, Strategy, Truncation};
