//! Finds a trained tagger's rows by integer keys, so that tagging spells and compares no names.
//!
//! The values in the attributes' names are numbered. An attribute's key is then a number whose
//! digits are its template and its values, and one probe gives the place of its row.

use super::syntax::Template;
use super::{SEPARATOR, Templates};
use crate::crf::layout::{Layout, Place};
use crate::runtime::memory::prefetch;
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Lexicon, Result, ensure};

/// The key of an empty slot, whose place is that of an empty row.
pub(super) const NO_KEY: u64 = 0;

#[derive(Clone)]
pub struct Index {
    /// One more number stands for every value that is not here.
    pub(super) values: Lexicon,
    /// A key and a place each, with linear probing, half full.
    slots: Buffer<u64>,
}

/// One thread's memory for lookups.
#[derive(Default)]
pub struct Probes {
    /// The number of each key that is not settled, and its next slot.
    open: Vec<[u32; 2]>,
    places: Vec<Place>,
}

#[inline(always)]
fn home(key: u64, slots: usize) -> usize {
    let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (((mixed >> 32) * u64::from(slots as u32)) >> 32) as usize
}

/// The slot that has the key, or else an empty one.
#[inline(always)]
fn probe(slots: &[[u64; 2]], key: u64, mut at: usize) -> Option<usize> {
    for _ in 0..slots.len() {
        if (slots[at][0] == key) | (slots[at][0] == NO_KEY) {
            return Some(at);
        }
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
    None
}

impl Index {
    /// An index with its values and no slots, and the key of each name, or `NO_KEY`.
    pub fn keys<'a>(
        templates: &Templates,
        names: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> (Self, Vec<u64>) {
        let parts = |name: &'a [u8]| {
            let (template, values) =
                templates.template_of(name).filter(|(own, _)| own.is_plain())?;
            Some((template, values.split(|&byte| byte == SEPARATOR).take(template.terms.len())))
        };
        let (mut values, mut digits) = (Lexicon::default(), Vec::new());
        for (_, own) in names.clone().filter_map(parts) {
            digits.extend(own.map(|value| values.intern(value)));
        }
        let (index, mut digits) = (Self { values, slots: Buffer::default() }, digits.into_iter());
        let mut key = |name| {
            let (template, own) = parts(name)?;
            let key = digits.by_ref().take(own.count()).fold(0, index.with_digit());
            index.covers(templates, template).then(|| Self::with_template(templates, template)(key))
        };
        let keys = names.map(|name| key(name).unwrap_or(NO_KEY)).collect();
        (index, keys)
    }

    /// Fills the slots. There is a key for each of the layout's attributes.
    pub fn with_places(self, keys: &[u64], layout: &Layout) -> Self {
        let entry = |(attribute, &key)| [key, bytemuck::cast(layout.place(attribute))];
        let entries: Vec<_> =
            (0..).zip(keys).map(entry).filter(|entry| entry[0] != NO_KEY).collect();
        let mut slots = vec![[NO_KEY, 0]; 2 * entries.len() + 1];
        for batch in entries.chunks(64) {
            batch.iter().for_each(|entry| prefetch(&slots[home(entry[0], slots.len())]));
            for &entry in batch {
                let at = probe(&slots, entry[0], home(entry[0], slots.len()))
                    .expect("the table is half empty");
                slots[at] = entry;
            }
        }
        Self { slots: slots.into_flattened().into(), ..self }
    }

    /// Whether the template is plain, and its keys fit in 64 bits.
    pub(super) fn covers(&self, templates: &Templates, template: &Template) -> bool {
        let combinations = (self.values.len() as u64 + 1).checked_pow(template.terms.len() as u32);
        let keys =
            combinations.and_then(|count| count.checked_mul(templates.templates.len() as u64));
        template.is_plain() && keys.is_some()
    }

    /// A function that appends a value to a key.
    #[inline(always)]
    pub(super) fn with_digit(&self) -> impl Fn(u64, u32) -> u64 + use<> {
        let base = self.values.len() as u64 + 1;
        move |key, value| key.wrapping_mul(base).wrapping_add(value.into())
    }

    /// A function that finishes a key that has all its values.
    #[inline(always)]
    pub(super) fn with_template(templates: &Templates, template: &Template) -> impl Fn(u64) -> u64 {
        let (base, digit) = (templates.templates.len() as u64, u64::from(template.number) + 1);
        move |key| key * base + digit
    }

    /// The place of each key's row. All keys take each step of probing together, as whether one
    /// needs another cannot be predicted.
    #[inline(always)]
    pub fn places<'a>(&self, keys: &[u64], Probes { open, places }: &'a mut Probes) -> &'a [Place] {
        /// Fetched all at once, the slots would hold the CPU up and then not fit its first cache.
        const AHEAD: usize = 48;
        let slots = self.slots.as_chunks::<2>().0;
        places.resize(keys.len(), [0; 2]);
        open.clear();
        open.extend((0..).zip(keys).map(|(number, &key)| [number, home(key, slots.len()) as u32]));
        let (mut open, places) = (&mut open[..], &mut places[..]);
        for _ in 0..slots.len() {
            let fetch = |&[_, at]: &[u32; 2]| prefetch(slots.as_ptr().wrapping_add(at as usize));
            open.iter().take(AHEAD).for_each(fetch);
            let mut left = 0;
            for index in 0..open.len() {
                open.get(index + AHEAD).into_iter().for_each(fetch);
                let [number, at] = open[index];
                let [stored, place] = slots[at as usize];
                places[number as usize] = bytemuck::cast(place);
                open[left] = [number, if at as usize + 1 == slots.len() { 0 } else { at + 1 }];
                left += usize::from((stored != keys[number as usize]) & (stored != NO_KEY));
            }
            open = &mut open[..left];
            if open.is_empty() {
                break;
            }
        }
        places
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        self.values.write("index.values", writer);
        writer.array("index.slots", &[self.slots.len() / 2, 2], &self.slots);
    }

    /// Nothing in the slots is trusted, so they need not be read until they are used.
    pub fn read(file: &ModelFile) -> Result<Self> {
        let index = Self {
            values: Lexicon::read("index.values", file)?,
            slots: file.array("index.slots")?,
        };
        ensure!(index.slots.len().is_multiple_of(2), "the file is damaged: its index is cut short");
        Ok(index)
    }
}
