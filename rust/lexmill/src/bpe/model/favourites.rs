//! One thread's copy of pieces that keep coming back although the first cache cannot give them.
//!
//! They are too long for it, as indentation can be, or came after their place in it was taken.

use super::cache::{self, Key};

/// The most ids of a favourite, and one more than the most bytes.
pub const MAX_IDS: usize = 32;
const PLACES: usize = 256;

pub struct Favourites {
    /// A thread serves many models. These are of the one with this number.
    model: Option<u64>,
    keys: [Key<4>; PLACES],
    lens: [u8; PLACES],
    ids: [[u32; MAX_IDS]; PLACES],
}

impl Default for Favourites {
    fn default() -> Self {
        Self { model: None, keys: [[0; 4]; _], lens: [0; _], ids: [[0; _]; _] }
    }
}

/// `hash` is of the first 16 bytes.
#[inline(always)]
fn place(hash: u32, len: u32) -> usize {
    ((hash >> 8) + len) as usize % PLACES
}

impl Favourites {
    /// The ids of the first `len` bytes, padded, and their number.
    #[inline(always)]
    pub fn get(&self, model: u64, hash: u32, padded: &[u8], len: u32) -> Option<(&[u32], usize)> {
        let place = place(hash, len);
        (self.model == Some(model) && self.keys[place] == cache::key(cache::words(padded), len))
            .then(|| (&self.ids[place][..], self.lens[place].into()))
    }

    pub fn add(&mut self, model: u64, key: Key<4>, len: usize, ids: &[u32]) {
        if len < MAX_IDS && ids.len() <= MAX_IDS {
            if self.model.replace(model) != Some(model) {
                self.keys.fill([0; 4]);
            }
            let place = place(cache::hash([key[0], key[1]]), len as u32);
            (self.keys[place], self.lens[place]) = (key, ids.len() as u8);
            self.ids[place][..ids.len()].copy_from_slice(ids);
        }
    }
}
