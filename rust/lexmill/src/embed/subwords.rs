//! fastText's hashed character n-grams (Bojanowski et al., 2017).

use crate::runtime::{Lexicon, Ragged};

#[derive(Clone, Copy, Debug)]
pub struct Ngrams {
    pub min_n: usize,
    pub max_n: usize,
    pub bucket: u32,
}

impl Ngrams {
    /// The buckets of the n-grams of `<word>`, in fastText's order.
    pub fn buckets(&self, word: &[u8], buckets: &mut Vec<u32>) {
        // fastText gives its end-of-line token no n-grams.
        if self.bucket == 0 || word == b"</s>" {
            return;
        }
        let marked = [b"<", word, b">"].concat();
        let chars: Vec<&[u8]> = marked.chunk_by(|_, next| next & 0xc0 == 0x80).collect();
        for first in 0..chars.len() {
            // FNV-1a, except that fastText sign-extends each byte.
            let mut hash = 2_166_136_261u32;
            for (n, char) in (1..=self.max_n).zip(&chars[first..]) {
                hash = char
                    .iter()
                    .fold(hash, |hash, &byte| (hash ^ byte as i8 as u32).wrapping_mul(16_777_619));
                let is_lone_mark = n == 1 && (first == 0 || first + 1 == chars.len());
                if n >= self.min_n && !is_lone_mark {
                    buckets.push(hash % self.bucket);
                }
            }
        }
    }

    pub fn buckets_of_all(&self, words: &Lexicon) -> Ragged<u32> {
        let mut all = Ragged::default();
        for word in words.iter() {
            self.buckets(word, &mut all.values);
            all.end_row();
        }
        all
    }
}
