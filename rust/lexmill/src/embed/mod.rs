//! Word embeddings. Every method starts from one [`Corpus`] and one [`Vocabulary`].

mod cooccurrence;
mod corpus;
pub mod formats;
mod glove;
mod hogwild;
mod phrases;
mod query;
mod sparse;
mod subwords;
mod train;
mod vocabulary;

pub use cooccurrence::{Cooccurrences, PmiOptions, WindowOptions};
pub use corpus::{Corpus, ReadLimits, SentenceSource, Sentences, Splitting, Words};
pub use glove::{Glove, GloveOptions};
pub use hogwild::{Matrix, Weights};
pub use phrases::{PhraseOptions, Phrases};
pub use query::{sum_rows, top_k};
pub use sparse::Sparse;
pub use subwords::Ngrams;
pub use train::{Architecture, Objective, Options, Trainer};
pub use vocabulary::{Vocabulary, item_key};
