//! Other tools' files: labelled columns, and CRFsuite's models.

mod conll;
mod crfsuite;

pub use conll::Conll;
pub use crfsuite::{CRFSUITE_MAGIC, read_crfsuite};
