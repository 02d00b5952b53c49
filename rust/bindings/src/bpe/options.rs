//! The options that every way of encoding takes.

use lexmill::bpe::{self, Dropout, Specials};
use pyo3::prelude::*;

#[pyclass(frozen, module = "lexmill._native")]
pub struct EncodeOptions {
    add_special_tokens: bool,
    /// The special tokens to recognise. `None` leaves that to the tokenizer.
    specials: Option<Vec<u32>>,
    /// The probability and the seed.
    dropout: Option<(f64, u64)>,
    end_token: Option<u32>,
}

#[pymethods]
impl EncodeOptions {
    #[new]
    fn new(
        add_special_tokens: bool,
        specials: Option<Vec<u32>>,
        dropout: Option<(f64, u64)>,
        end_token: Option<u32>,
    ) -> Self {
        Self { add_special_tokens, specials, dropout, end_token }
    }
}

impl EncodeOptions {
    pub fn engine(&self) -> bpe::EncodeOptions<'_> {
        bpe::EncodeOptions {
            add_special_tokens: self.add_special_tokens,
            specials: self.specials.as_deref().map_or(Specials::AsLoaded, Specials::Only),
            dropout: self.dropout.map(|(probability, seed)| Dropout { probability, seed }),
            with_spans: false,
            end_token: self.end_token,
        }
    }
}
