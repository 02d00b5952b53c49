//! A corpus, read once and kept as ids.

mod blocks;
mod words;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) use blocks::Blocks;
pub use words::{SentenceSource, Sentences, Splitting, Words};

use super::{Vocabulary, item_key};
use crate::runtime::{Job, Lexicon, Ragged, Result, WordMap, ensure};

/// Follows the last word of each sentence.
pub(super) const END: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct ReadLimits {
    /// Ids past this many bytes go to a temporary file.
    pub memory_budget: usize,
    pub max_distinct_words: usize,
}

pub struct Corpus {
    pub vocabulary: Vocabulary,
    /// A block is a unit of work. It may end inside a long sentence.
    pub(super) blocks: Blocks,
    pub(super) memory_budget: usize,
}

/// One thread's words, numbered as it met them.
struct Reader {
    number: usize,
    ids: WordMap<u32>,
    counts: Vec<u64>,
}

impl Reader {
    fn encode(&mut self, words: &Words) -> Vec<u32> {
        let mut block = Vec::with_capacity(words.count() + words.sentence_ends.len());
        for (sentence, is_end) in words.sentences() {
            block.extend(words.ranges[sentence].iter().map(|range| {
                *self.ids.entry(&words.text, range.clone(), || {
                    self.counts.push(0);
                    self.counts.len() as u32 - 1
                })
            }));
            block.extend(is_end.then_some(END));
        }
        // In a loop of their own, the counts' cache misses overlap.
        block.iter().filter(|&&id| id != END).for_each(|&id| self.counts[id as usize] += 1);
        block
    }
}

/// The words of some readers together.
struct Union {
    vocabulary: Vocabulary,
    /// Each reader's number, and the id here of each of its own.
    renumberings: Vec<(usize, Vec<u32>)>,
}

impl From<Reader> for Union {
    fn from(Reader { number, ids, counts }: Reader) -> Self {
        let keys = Lexicon::with_capacity(counts.len());
        let (mut vocabulary, mut shared_ids) =
            (Vocabulary { keys, ..Default::default() }, vec![0; counts.len()]);
        ids.for_each(|word, &id| {
            shared_ids[id as usize] = vocabulary.add(word, counts[id as usize])
        });
        Self { vocabulary, renumberings: vec![(number, shared_ids)] }
    }
}

impl Union {
    fn absorb(&mut self, other: Self) {
        let new_ids = self.vocabulary.merge(&other.vocabulary);
        for (reader, mut ids) in other.renumberings {
            ids.iter_mut().for_each(|id| *id = new_ids[*id as usize]);
            self.renumberings.push((reader, ids));
        }
    }
}

impl Corpus {
    pub fn read(
        source: SentenceSource,
        splitting: Splitting,
        limits: ReadLimits,
        job: &Job,
    ) -> Result<Self> {
        job.begin("reading", "words", None);
        let readers = AtomicUsize::new(0);
        let new_reader = || Reader {
            number: readers.fetch_add(1, Relaxed),
            ids: WordMap::default(),
            counts: Vec::new(),
        };
        let check_size = |distinct: usize| {
            let limit = limits.max_distinct_words.min(END as usize / 2);
            ensure!(
                distinct <= limit,
                "the corpus has more than {limit} distinct words; clean it (lowercase=True, split=\"words\") or raise max_distinct_words"
            );
            Ok(())
        };
        let encode = |reader: &mut Reader, sentences| {
            let words = splitting.words(sentences)?;
            let block = reader.encode(&words);
            check_size(reader.counts.len())?;
            job.advance(words.count())?;
            Ok((reader.number, (words.count() > 0).then_some(words.has_items), block))
        };
        let (mut blocks, mut authors, mut has_items) =
            (Blocks::new(limits.memory_budget), Vec::new(), None);
        let readers = job.stream(source, new_reader, encode, |(author, kind, block)| {
            has_items = has_items.or(kind);
            ensure!(
                kind.is_none() || kind == has_items,
                "the corpus mixes words and integers; use one or the other"
            );
            authors.push(author);
            blocks.push(block)
        })?;

        let unions = job.map(readers, |reader| Ok(Union::from(reader)))?;
        let Union { mut vocabulary, mut renumberings } =
            job.reduce(unions, Union::absorb)?.expect("this thread is a reader");
        renumberings.sort_by_key(|(reader, _)| *reader);
        vocabulary.has_items = has_items == Some(true);
        check_size(vocabulary.len())?;
        let corpus = Self { vocabulary, blocks, memory_budget: limits.memory_budget };
        corpus.rewrite(job, |index, block| {
            let (_, shared_ids) = &renumberings[authors[index]];
            block.iter_mut().for_each(|id| *id = *shared_ids.get(*id as usize).unwrap_or(&END));
        })
    }

    fn rewrite(self, job: &Job, change: impl Fn(usize, &mut Vec<u32>) + Sync) -> Result<Self> {
        let mut blocks = Blocks::new(self.memory_budget);
        let old = self.blocks.into_blocks().enumerate().map(|(index, block)| Ok((index, block?)));
        let apply = |(): &mut (), (index, mut block)| {
            change(index, &mut block);
            Ok(block)
        };
        job.stream(old, || (), apply, |block| blocks.push(block))?;
        Ok(Self { blocks, ..self })
    }

    /// Renumbers the corpus by `vocabulary`. Other words become `unknown`, or are dropped.
    pub fn restrict(
        mut self,
        vocabulary: Vocabulary,
        unknown: Option<u32>,
        job: &Job,
    ) -> Result<Self> {
        const DROPPED: u32 = END - 1;
        let found = vocabulary.keys.find_all(self.vocabulary.keys.iter());
        let new_ids: Vec<u32> =
            found.into_iter().map(|id| id.or(unknown).unwrap_or(DROPPED)).collect();
        self.vocabulary = vocabulary;
        self.rewrite(job, |_, block| {
            block.retain_mut(|id| {
                *id = *new_ids.get(*id as usize).unwrap_or(&END);
                *id != DROPPED
            });
        })
    }

    /// Replaces word `i` by the items in row `i` of `parts`, such as its BPE tokens.
    pub fn expand(mut self, parts: &Ragged<u32>, job: &Job) -> Result<Self> {
        ensure!(parts.len() == self.vocabulary.len(), "every word needs its parts");
        let mut items = Vocabulary { has_items: true, ..Vocabulary::default() };
        let mut ids = Ragged::default();
        for (row, &count) in parts.rows().zip(&self.vocabulary.counts) {
            ids.push_row(row.iter().map(|&part| items.add(&item_key(part.into()), count)));
        }
        self.vocabulary = items;
        self.rewrite(job, |_, block| {
            *block = block
                .iter()
                .flat_map(|&id| if id == END { &[END] } else { &ids[id as usize] })
                .copied()
                .collect();
        })
    }

    /// Refuses a corpus in which next to no word has another beside it, so that nothing is learnt.
    pub(super) fn check_neighbours(&self) -> Result<()> {
        /// Of this many words, at least one must have company.
        const AMONG: usize = 100;
        let most = (0..self.blocks.len()).map(|index| self.blocks.len_of(index)).sum::<usize>();
        let (mut paired, mut alone) = (0, 0);
        for index in 0..self.blocks.len() {
            for sentence in self.blocks.get(index)?.split(|&id| id == END) {
                *if sentence.len() > 1 { &mut paired } else { &mut alone } += sentence.len();
            }
            if AMONG * paired >= most {
                break;
            }
        }
        ensure!(
            AMONG * (paired + 1) > paired + alone,
            "almost no two frequent words occur together. A sentence is a list of words, or a line with spaces between them; for commas, pass split=\"words\""
        );
        Ok(())
    }

    /// Visits every id in order, with `None` at the end of each sentence.
    pub fn for_each_id(&self, job: &Job, mut visit: impl FnMut(Option<u32>)) -> Result<()> {
        (0..self.blocks.len()).try_for_each(|index| {
            self.blocks.get(index)?.iter().for_each(|&id| visit((id != END).then_some(id)));
            job.check()
        })
    }

    pub fn to_ragged(&self, job: &Job) -> Result<Ragged<u32>> {
        let mut sentences = Ragged::default();
        self.for_each_id(job, |id| match id {
            Some(id) => sentences.values.push(id),
            None => sentences.end_row(),
        })?;
        Ok(sentences)
    }
}
