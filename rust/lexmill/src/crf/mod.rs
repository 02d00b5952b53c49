//! Linear-chain taggers.
//!
//! Tokens become named attributes, by `templates` or from the caller. A `layout` gives each
//! attribute its weights, `features` turn those into scores, and the `lattice` does the rest.

pub mod chain;
mod decode;
mod features;
pub mod formats;
mod hmm;
mod input;
mod lattice;
mod layout;
mod summed;
mod tagger;
mod templates;
mod train;

pub use decode::{Constraints, Decoder, Query, Tagged};
pub use hmm::{HmmOptions, train_hmm};
pub use input::{Labels, Observations, SentenceSource, Sentences, Tokens};
pub use tagger::{Feature, Tagger};
pub use templates::{Resources, TemplateOptions, Templates, preset};
pub use train::{Algorithm, Examples, Objective, Observer, Options, Trainer, Verdict};
