//! Characters whose symbols are in no merge, as nearly all of Chinese, Japanese and Korean is for
//! Llama 2. A run of them needs no splitting, caching or merging: each is looked up by itself.

use once_cell::race::OnceBox;

use super::Model;
use crate::runtime::simd::find_at_least;

/// Characters are worked out this many at a time, when one of them is first met.
const PAGE: usize = 256;
/// A shorter run does not repay leaving the splitter.
const MIN_RUN: usize = 4;
/// Runs are looked for once in this many bytes.
const BLOCK: usize = 32;

/// Up to three ids, then their number. That is zero unless the character is solitary.
type Entry = [u32; 4];

pub struct Solitary {
    /// By id.
    is_in_a_merge: Vec<bool>,
    /// For the characters below U+10000.
    pages: [OnceBox<[Entry; PAGE]>; (1 << 16) / PAGE],
}

impl Solitary {
    fn new(model: &Model) -> Self {
        let mut is_in_a_merge = vec![false; model.tables.tokens.len()];
        for &id in model.tables.merges().iter().flat_map(|merge| &merge[..2]) {
            is_in_a_merge[id as usize] = true;
        }
        Self { is_in_a_merge, pages: [const { OnceBox::new() }; _] }
    }

    #[inline(always)]
    fn entry(&self, model: &Model, char: char) -> &Entry {
        let (page, place) = (char as usize / PAGE, char as usize % PAGE);
        match self.pages.get(page) {
            Some(own) => &own.get_or_init(|| self.work_out(model, page))[place],
            None => &[0; 4],
        }
    }

    #[cold]
    fn work_out(&self, model: &Model, page: usize) -> Box<[Entry; PAGE]> {
        let mut ids = Vec::new();
        Box::new(std::array::from_fn(|place| {
            let (mut entry, mut bytes) = ([0; 4], [0; 4]);
            let char = char::from_u32((page * PAGE + place) as u32).unwrap_or_default();
            let bytes = char.encode_utf8(&mut bytes).as_bytes();
            ids.clear();
            model.alphabet.push_symbols(&model.tables.tokens, bytes, &mut ids);
            if !ids.iter().any(|&id| self.is_in_a_merge[id as usize]) {
                entry[..ids.len()].copy_from_slice(&ids);
                entry[3] = ids.len() as u32;
            }
            entry
        }))
    }
}

impl Model {
    fn solitary(&self) -> &Solitary {
        self.solitary.get_or_init(|| Box::new(Solitary::new(self)))
    }

    /// Where a run of solitary characters starts. It may pass over some: only those of three bytes
    /// are worth looking for, and few of those are tried.
    pub fn find_solitary(&self, text: &str) -> Option<usize> {
        let (mut at, is_solitary) = (0, |&char: &char| self.solitary().entry(self, char)[3] != 0);
        while self.can_fold() && at + BLOCK <= text.len() {
            at += find_at_least(&text.as_bytes()[at..], 0xe0)?;
            if text[at..].chars().take_while(is_solitary).nth(MIN_RUN - 1).is_some() {
                return Some(at);
            }
            at += BLOCK;
        }
        None
    }

    /// Appends the ids of the solitary characters that start `text`. Returns their length in bytes.
    #[inline(never)]
    pub fn push_solitary(&self, text: &str, ids: &mut Vec<u32>) -> usize {
        const STAGED: usize = 128;
        let (solitary, mut staged, mut len) = (self.solitary(), [0; STAGED + 4], 0);
        let end = text.find(|char| {
            let entry = solitary.entry(self, char);
            if len >= STAGED {
                ids.extend_from_slice(&staged[..std::mem::take(&mut len)]);
            }
            staged[len..len + 4].copy_from_slice(entry);
            len += entry[3] as usize;
            entry[3] == 0
        });
        ids.extend_from_slice(&staged[..len]);
        end.unwrap_or(text.len())
    }
}
