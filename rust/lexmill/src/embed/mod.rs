//! Word embeddings. Every method starts from one [`Corpus`] and one [`Vocabulary`].

mod best;
mod compose;
mod cooccurrence;
mod corpus;
pub mod formats;
mod glove;
mod hogwild;
mod nearest;
mod phrases;
mod sparse;
mod subwords;
mod train;
mod vocabulary;

pub use best::top_k;
pub use compose::sum_rows;
pub use cooccurrence::{Cooccurrences, PmiOptions, WindowOptions};
pub use corpus::{Corpus, ReadLimits, SentenceSource, Sentences, Splitting, Words};
pub use glove::{Glove, GloveOptions};
pub use hogwild::{Matrix, Weights};
pub use nearest::Candidates;
pub use phrases::{PhraseOptions, Phrases};
pub use sparse::Sparse;
pub use subwords::Ngrams;
pub use train::{Architecture, Objective, Options, Trainer};
pub use vocabulary::{Vocabulary, item_key};
