//! Counts which attributes occur with which labels, and makes the features of a model from that.

use foldhash::HashMap;

use super::Options;
use crate::crf::input::{Labels, Observations};
use crate::crf::layout::{Layout, pair_outcome};
use crate::crf::tagger::{Extractor, Tagger};
use crate::runtime::memory::{Aligned, try_zeroed};
use crate::runtime::{Job, Lexicon, Ragged, Result};

/// The sums of the sizes and of the squares of a feature's values.
#[derive(Clone, Copy, Default)]
struct Sums {
    size: f32,
    square: f32,
}

impl Sums {
    #[inline]
    fn add(&mut self, other: Self) {
        (self.size, self.square) = (self.size + other.size, self.square + other.square);
    }
}

/// An attribute and an outcome, with their sums.
type Feature = ((u32, u32), Sums);

/// The features that some attributes get.
#[derive(Default)]
struct Chosen {
    /// The outcomes that each was seen with, in order, and their scales.
    seen: Ragged<(u32, f32)>,
    /// For one with a dense row, the scale of the other outcomes.
    dense: Vec<Option<f32>>,
    /// The largest typical value of an attribute.
    magnitude: f32,
}

impl Chosen {
    fn push(&mut self, row: &[(u32, Sums)], labels: usize, options: &Options) {
        let (mut all, has_all) = (Sums::default(), options.all_possible_states);
        row.iter().for_each(|entry| all.add(entry.1));
        let magnitude = (all.square / all.size).max(1.0);
        self.magnitude = self.magnitude.max(magnitude);
        let scale = |own: f32| scale(own, all.square / labels as f32, magnitude, options);
        let is_dense = is_state(row, labels) && (has_all == Some(true) || pays_dense(row, labels));
        self.dense.push(is_dense.then(|| if has_all == Some(false) { 0.0 } else { scale(0.0) }));
        self.seen.push_row(row.iter().map(|&(outcome, sums)| (outcome, scale(sums.square))));
    }

    fn rows(&self) -> impl Iterator<Item = (&[(u32, f32)], Option<f32>)> + Clone {
        self.seen.rows().zip(self.dense.iter().copied())
    }
}

pub struct Tally {
    labels: usize,
    attributes: Lexicon,
    /// A list from each unit, so a feature may be in many.
    features: Vec<Vec<Feature>>,
    /// By outcome.
    transitions: HashMap<u32, Sums>,
}

impl Tally {
    pub fn new(labels: usize) -> Self {
        let (attributes, transitions) = Default::default();
        Self { labels, attributes, features: Vec::new(), transitions }
    }

    /// Counts a unit, whose first sentence has the number `first`. Its names move to the tally.
    pub fn of_unit(
        unit: &mut Observations,
        extractor: &Extractor,
        gold: &Labels,
        first: usize,
        labels: usize,
    ) -> Result<Self> {
        let (names, mut tally) = (std::mem::take(&mut unit.names), Self::new(labels));
        tally.attributes = Lexicon::with_capacity(names.len().min(unit.tokens.len() * 8));
        let ids: Vec<u32> = names.rows().map(|name| tally.attributes.intern(name)).collect();
        let is_edge = |name| matches!(extractor, Extractor::Templates(own) if own.is_edge(name));
        let is_edge: Vec<bool> = tally.attributes.iter().map(is_edge).collect();
        let mut features = HashMap::<(u32, u32), Sums>::default();
        features.reserve(2 * tally.attributes.len());
        let mut pairs = Vec::new();
        for (sentence, ends) in (first..).zip(unit.offsets.windows(2)) {
            let mut previous: &[u32] = &[];
            for (token, row) in
                (ends[0]..ends[1]).zip(gold.start_of(sentence, ends[1] - ends[0])?..)
            {
                let own = &gold.tokens[row];
                pairs.clear();
                for &from in std::mem::replace(&mut previous, own) {
                    pairs.extend(own.iter().map(|&to| pair_outcome(labels, from, to)));
                }
                for &pair in &pairs {
                    tally.transitions.entry(pair).or_default().add(Sums { size: 1.0, square: 1.0 });
                }
                let entries = unit.tokens.range(token);
                for (name, value) in &mut unit.tokens.values[entries] {
                    *name = ids[*name as usize];
                    let sums = Sums { size: value.abs(), square: *value * *value };
                    for &outcome in if is_edge[*name as usize] { &pairs } else { own } {
                        features.entry((*name, outcome)).or_default().add(sums);
                    }
                }
            }
        }
        tally.features.push(features.into_iter().collect());
        Ok(tally)
    }

    /// Adds a unit's tally. Returns this tally's number for each of that one's attributes.
    pub fn absorb(&mut self, mut unit: Self) -> Vec<u32> {
        let ids = self.attributes.intern_all(unit.attributes.iter());
        unit.features.iter_mut().flatten().for_each(|((name, _), _)| *name = ids[*name as usize]);
        self.features.append(&mut unit.features);
        for (&pair, &sums) in &unit.transitions {
            self.transitions.entry(pair).or_default().add(sums);
        }
        ids
    }

    /// Each attribute's features that are frequent enough, for a share of the attributes at a time.
    fn choose(&mut self, options: &Options, job: &Job) -> Result<Vec<Chosen>> {
        const SHARE: usize = 1 << 13;
        let (attributes, labels) = (self.attributes.len(), self.labels);
        let shares = attributes.div_ceil(SHARE);
        let units = job.map(std::mem::take(&mut self.features), |unit| {
            Ok(Ragged::grouped(shares, unit.iter().map(|&own| (own.0.0 as usize / SHARE, own))))
        })?;
        job.map(0..shares, |share| {
            let entries = units.iter().flat_map(|unit| &unit[share]);
            let entries =
                entries.map(|&((name, outcome), sums)| (name as usize % SHARE, (outcome, sums)));
            let mut listed = Ragged::grouped(SHARE.min(attributes - share * SHARE), entries);
            let (mut chosen, mut row) = (Chosen::default(), Vec::new());
            for ends in listed.offsets.windows(2) {
                let own = &mut listed.values[ends[0]..ends[1]];
                own.sort_by_key(|entry| entry.0);
                let totals = own.chunk_by(|a, b| a.0 == b.0).map(|same| {
                    let mut total = Sums::default();
                    same.iter().for_each(|entry| total.add(entry.1));
                    (same[0].0, total)
                });
                row.clear();
                row.extend(totals.filter(|entry| entry.1.size >= options.min_freq));
                chosen.push(&row, labels, options);
            }
            Ok(chosen)
        })
    }

    /// The model to start from, the scale of each of its slots, and the largest typical value of an
    /// attribute.
    pub fn select(
        mut self,
        extractor: Extractor,
        base: Option<&Tagger>,
        options: &Options,
        job: &Job,
    ) -> Result<(Tagger, Aligned<f32>, f32)> {
        let (labels, inherited) = (self.labels, self.inherit(base, options.min_freq));
        let chosen = self.choose(options, job)?;
        let rows = chosen.iter().flat_map(Chosen::rows);
        let outcomes = rows
            .clone()
            .map(|(seen, dense)| dense.is_none().then(|| seen.iter().map(|entry| entry.0)));
        let layout = Layout::new(labels, outcomes)?;

        let mut scales = Aligned::try_zeroed(layout.size)?;
        for (attribute, (seen, dense)) in (0..).zip(rows) {
            let own = &mut scales[layout.place(attribute)[0] as usize..];
            if let Some(unseen) = dense {
                own[..labels].fill(unseen);
            }
            for (index, &(outcome, scale)) in seen.iter().enumerate() {
                own[if dense.is_some() { outcome as usize } else { index }] = scale;
            }
        }
        let learns = !matches!(&extractor, Extractor::Templates(own) if !own.has_transitions);
        let mean = self.transitions.values().map(|sums| f64::from(sums.square)).sum::<f64>();
        let mean = mean as f32 / (labels * labels) as f32;
        for (from, to) in (0..labels).flat_map(|from| (0..labels).map(move |to| (from, to))) {
            let sums = self.transitions.get(&pair_outcome(labels, from as u32, to as u32));
            let is_seen = sums.is_some_and(|sums| sums.size >= options.min_freq);
            if learns && (is_seen || options.all_possible_transitions) {
                let own = sums.map_or(0.0, |sums| sums.square);
                scales[from * layout.stride + to] = scale(own, mean, 1.0, options);
            }
        }

        let mut weights = try_zeroed(layout.size)?;
        for (attribute, outcome, weight) in inherited {
            let slot = match attribute {
                Some(attribute) => layout.slot(attribute, outcome),
                None => Some(outcome as usize - layout.stride),
            };
            slot.into_iter().for_each(|slot| weights[slot] = weight);
        }
        let (attributes, weights) = (self.attributes, weights.into());
        let magnitude = chosen.iter().map(|own| own.magnitude).fold(0.0, f32::max);
        Ok((Tagger { extractor, attributes, layout, weights, index: None }, scales, magnitude))
    }

    /// Adds the features of `base`. Returns the attribute, if any, outcome and weight of each.
    fn inherit(&mut self, base: Option<&Tagger>, size: f32) -> Vec<(Option<u32>, u32, f32)> {
        let (Some(base), labels) = (base, self.labels) else { return Vec::new() };
        let (mut weights, mut features, sums) =
            (Vec::new(), Vec::new(), Sums { size, square: 0.0 });
        for (old, name) in (0..).zip(base.attributes.iter()) {
            let attribute = self.attributes.intern(name);
            for feature in base.features(old) {
                let pair = feature.previous.map(|from| pair_outcome(labels, from, feature.label));
                features.push(((attribute, pair.unwrap_or(feature.label)), sums));
                weights.push((Some(attribute), pair.unwrap_or(feature.label), feature.weight));
            }
        }
        self.features.push(features);
        for (cell, weight) in (0..).zip(base.transitions()).filter(|entry| entry.1 != 0.0) {
            let old_labels = base.labels() as u32;
            let pair = pair_outcome(labels, cell / old_labels, cell % old_labels);
            self.transitions.entry(pair).or_default().add(sums);
            weights.push((None, pair, weight));
        }
        weights
    }
}

fn is_state(row: &[(u32, Sums)], labels: usize) -> bool {
    row.last().is_some_and(|entry| (entry.0 as usize) < labels)
}

/// Whether a dense row saves more in each pass over the data than its empty slots cost the optimizer.
fn pays_dense(row: &[(u32, Sums)], labels: usize) -> bool {
    let (used, stride) = (row.len() as f32, crate::crf::lattice::stride(labels) as f32);
    // Σ|x|² / Σx² is the number of occurrences, if the values are of one size.
    let occurrences: f32 =
        row.iter().map(|(_, sums)| sums.size / sums.square.max(1e-30) * sums.size).sum();
    occurrences * (used - stride * 3.0 / 64.0) > stride - used
}

/// A feature's scale, from its own squared values and their mean over all labels, in units of the
/// attribute's typical value.
///
/// 1 / √(curvature) would be the power −0.5. But frequent features overlap, and along their
/// differences the loss is flat, so that strong a correction slows the last iterations.
/// OWL-QN gains nothing from it, and without it follows CRFsuite's path, iteration by iteration.
fn scale(own: f32, mean: f32, magnitude: f32, options: &Options) -> f32 {
    if options.c1 > 0.0 {
        return 1.0 / magnitude;
    }
    let curvature =
        2.0 * options.c2 as f32 + 0.1 + 0.3 * (own + 0.3 * mean) / (magnitude * magnitude);
    curvature.powf(-0.22) / magnitude
}
