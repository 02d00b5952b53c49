//! A trained tagger: how it finds attributes, and their weights.

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::hmm;
use super::input::{Observations, Sentences};
use super::lattice::stride;
use super::layout::Layout;
use super::templates::{Index, Resources, TemplateOptions, Templates};
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Job, Lexicon, Ragged, Result, ensure, invalid};

/// How tokens become attributes.
#[derive(Clone)]
pub enum Extractor {
    /// The caller supplies the attributes.
    Given,
    Templates(Box<Templates>),
    Hmm,
}

impl Extractor {
    pub fn observe(&self, sentences: Sentences, attributes: &Lexicon) -> Result<Observations> {
        match (self, sentences) {
            (Self::Given, Sentences::Observed(observations)) => Ok(observations),
            (Self::Templates(templates), Sentences::Tokens(tokens)) => {
                Ok(templates.extract(&tokens)?.observations(None))
            }
            (Self::Hmm, Sentences::Tokens(tokens)) => Ok(hmm::observe(&tokens, attributes)),
            _ => Err(invalid!("the tagger was trained on another kind of token")),
        }
    }
}

#[derive(Clone)]
pub struct Tagger {
    pub(super) extractor: Extractor,
    pub(super) attributes: Lexicon,
    pub(super) layout: Layout,
    pub(super) weights: Buffer<f32>,
    /// Only a tagger that was trained with templates has one. Without it, names are looked up.
    pub(super) index: Option<Index>,
}

pub struct Feature {
    pub attribute: u32,
    /// Set for a feature of an edge.
    pub previous: Option<u32>,
    pub label: u32,
    pub weight: f32,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    labels: usize,
    is_hmm: bool,
    templates: Option<TemplateOptions>,
}

impl Tagger {
    /// `rows` has each attribute's outcomes and weights, and `transitions` is `[from][to]`, padded.
    pub(super) fn new(
        extractor: Extractor,
        attributes: Lexicon,
        rows: &Ragged<(u32, f32)>,
        labels: usize,
        transitions: &[f32],
    ) -> Result<Self> {
        let stride = stride(labels);
        // A dense row takes a little more room than a sparse one here, and far less time.
        let is_dense = |row: &[(u32, f32)]| {
            row.len() > stride / 8 && row.iter().all(|entry| (entry.0 as usize) < labels)
        };
        let outcomes = |row| (!is_dense(row)).then(|| row.iter().map(|entry: &(u32, f32)| entry.0));
        let layout = Layout::new(labels, rows.rows().map(outcomes))?;
        let mut weights = vec![0.0; layout.size];
        weights[layout.transitions()].copy_from_slice(transitions);
        for (attribute, row) in (0..).zip(rows.rows()) {
            for &(outcome, weight) in row {
                weights[layout.slot(attribute, outcome).expect("laid out above")] = weight;
            }
        }
        Ok(Self { extractor, attributes, layout, weights: Buffer::copy_of(&weights)?, index: None })
    }

    /// A tagger with these weights, and only the features whose weights are not zero.
    pub(super) fn pruned(&self, weights: &[f32], job: &Job) -> Result<Self> {
        let is_used =
            |attribute| self.layout.slots(attribute).any(|(_, slot)| weights[slot] != 0.0);
        let kept: Vec<u32> =
            (0..self.attributes.len() as u32).filter(|&own| is_used(own)).collect();
        let names = || kept.iter().map(|&attribute| self.attributes.get(attribute));
        let weigh = || {
            let row = |&attribute: &u32| {
                let row =
                    self.layout.slots(attribute).map(|(outcome, slot)| (outcome, weights[slot]));
                row.filter(|entry| entry.1 != 0.0)
            };
            let (rows, transitions) =
                (kept.iter().map(row).collect(), &weights[self.layout.transitions()]);
            let mut attributes = Lexicon::with_capacity(kept.len());
            attributes.intern_all(names());
            Self::new(self.extractor.clone(), attributes, &rows, self.labels(), transitions)
        };
        let (tagger, keys) =
            job.join(weigh, || self.templates().map(|own| Index::keys(own, names())))?;
        let tagger = tagger?;
        Ok(Self {
            index: keys.map(|(index, keys)| index.with_places(&keys, &tagger.layout)),
            ..tagger
        })
    }

    pub fn labels(&self) -> usize {
        self.layout.labels
    }

    /// How many columns a token needs, or `None` if the tagger takes ready attributes.
    pub fn columns(&self) -> Option<usize> {
        match &self.extractor {
            Extractor::Given => None,
            Extractor::Templates(templates) => Some(templates.columns()),
            Extractor::Hmm => Some(1),
        }
    }

    pub fn templates(&self) -> Option<&Templates> {
        if let Extractor::Templates(templates) = &self.extractor { Some(templates) } else { None }
    }

    /// The sentences' attributes, and this tagger's number for each of their names.
    pub fn observe(&self, sentences: Sentences) -> Result<(Observations, Vec<u32>)> {
        let observations = self.extractor.observe(sentences, &self.attributes)?;
        let attributes = self.numbers(&observations.names);
        Ok((observations, attributes))
    }

    /// `u32::MAX` for a name that this tagger lacks.
    pub(super) fn numbers(&self, names: &Ragged<u8>) -> Vec<u32> {
        self.attributes
            .find_all(names.rows())
            .into_iter()
            .map(|id| id.unwrap_or(u32::MAX))
            .collect()
    }

    pub(super) fn compile(&self, sentences: Sentences) -> Result<Features> {
        let (observations, attributes) = self.observe(sentences)?;
        Features::new(&observations, &attributes, &self.layout)
    }

    pub fn attribute_count(&self) -> usize {
        self.attributes.len()
    }

    pub fn attribute_name(&self, attribute: u32) -> String {
        match self.templates() {
            Some(templates) => templates.describe(self.attributes.get(attribute)),
            None => self.attributes.text(attribute).into(),
        }
    }

    /// An attribute's features whose weights are not zero.
    pub fn features(&self, attribute: u32) -> impl Iterator<Item = Feature> {
        let features = self.layout.slots(attribute).map(move |(outcome, slot)| {
            let (previous, label) = self.layout.labels_of(outcome);
            Feature { attribute, previous, label, weight: self.weights[slot] }
        });
        features.filter(|feature| feature.weight != 0.0)
    }

    /// `[from][to]`
    pub fn transitions(&self) -> Vec<f32> {
        let rows = self.weights[self.layout.transitions()].chunks(self.layout.stride);
        rows.flat_map(|row| &row[..self.labels()]).copied().collect()
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        let templates = self.templates().map(|templates| templates.options().clone());
        let is_hmm = matches!(self.extractor, Extractor::Hmm);
        writer.setting("tagger", &Settings { labels: self.labels(), is_hmm, templates });
        if let Some(templates) = self.templates() {
            templates.resources().write(writer);
        }
        self.attributes.write("attributes", writer);
        self.layout.write(writer);
        if let Some(index) = &self.index {
            index.write(writer);
        }
        writer.vector("weights", &self.weights);
    }

    pub fn read(file: &ModelFile) -> Result<Self> {
        let Settings { labels, is_hmm, templates } = file.setting("tagger")?;
        let extractor = match templates {
            Some(options) => {
                let resources = Resources::read(file, &options)?;
                Extractor::Templates(Templates::new(options, resources)?.into())
            }
            None if is_hmm => Extractor::Hmm,
            None => Extractor::Given,
        };
        let weights: Buffer<f32> = file.array("weights")?;
        ensure!(
            weights.iter().fold(true, |all, weight| all & weight.is_finite()),
            "the file is damaged: a weight is not a number"
        );
        let layout = Layout::read(file, labels, weights.len())?;
        let index = file.has("index.slots").then(|| Index::read(file)).transpose()?;
        Ok(Self {
            extractor,
            attributes: Lexicon::read("attributes", file)?,
            layout,
            weights,
            index,
        })
    }
}
