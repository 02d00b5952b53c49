//! Post-processors: the special tokens around a text or a pair, and the trimming of offsets.

use std::collections::HashMap;

use serde::Deserialize;

use crate::runtime::{Result, ensure, invalid};

#[derive(Deserialize)]
#[serde(tag = "type")]
pub enum PostProcessorSpec {
    Sequence {
        processors: Vec<PostProcessorSpec>,
    },
    ByteLevel {
        trim_offsets: bool,
        add_prefix_space: bool,
    },
    RobertaProcessing {
        cls: (String, u32),
        sep: (String, u32),
        trim_offsets: bool,
        add_prefix_space: bool,
    },
    BertProcessing {
        cls: (String, u32),
        sep: (String, u32),
    },
    TemplateProcessing {
        single: Vec<SlotSpec>,
        pair: Vec<SlotSpec>,
        special_tokens: HashMap<String, SpecialSpec>,
    },
}

#[derive(Deserialize)]
pub enum SlotSpec {
    Sequence { id: String, type_id: u32 },
    SpecialToken { id: String, type_id: u32 },
}

#[derive(Deserialize)]
pub struct SpecialSpec {
    ids: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Token(u32),
    /// The first text, 0, or the second, 1.
    Text(usize),
}

/// Something to write, and its type id.
pub type Slot = (Content, u32);

pub struct Template {
    pub single: Vec<Slot>,
    pub pair: Vec<Slot>,
    /// One for each step that trims spaces off offsets: whether it spares a prefix space.
    pub trims: Vec<bool>,
}

impl Template {
    pub fn new(spec: Option<PostProcessorSpec>) -> Result<Self> {
        let (first, second) = ((Content::Text(0), 0), (Content::Text(1), 1));
        let mut template =
            Self { single: vec![first], pair: vec![first, second], trims: Vec::new() };
        spec.map_or(Ok(()), |spec| template.add(spec))?;
        let texts = template.single.iter().filter(|slot| matches!(slot.0, Content::Text(_)));
        ensure!(
            texts.map(|slot| slot.0).eq([first.0]),
            "a post-processor that does not hold the text exactly once is not supported"
        );
        Ok(template)
    }

    fn add(&mut self, spec: PostProcessorSpec) -> Result<()> {
        use Content::{Text, Token};
        ensure!(
            self.single.len() == 1,
            "a post-processor after one that adds tokens is not supported"
        );
        match spec {
            PostProcessorSpec::Sequence { processors } => {
                processors.into_iter().try_for_each(|step| self.add(step))?
            }
            PostProcessorSpec::ByteLevel { trim_offsets, add_prefix_space } => {
                self.trims.extend(trim_offsets.then_some(add_prefix_space))
            }
            PostProcessorSpec::RobertaProcessing {
                cls: (_, cls),
                sep: (_, sep),
                trim_offsets,
                add_prefix_space,
            } => {
                self.trims.extend(trim_offsets.then_some(add_prefix_space));
                self.pair = [Token(cls), Text(0), Token(sep), Token(sep), Text(1), Token(sep)]
                    .map(|content| (content, 0))
                    .into();
                self.single = self.pair[..3].into();
            }
            PostProcessorSpec::BertProcessing { cls: (_, cls), sep: (_, sep) } => {
                self.pair = vec![
                    (Token(cls), 0),
                    (Text(0), 0),
                    (Token(sep), 0),
                    (Text(1), 1),
                    (Token(sep), 1),
                ];
                self.single = self.pair[..3].into();
            }
            PostProcessorSpec::TemplateProcessing { single, pair, special_tokens } => {
                (self.single, self.pair) =
                    (slots(single, &special_tokens)?, slots(pair, &special_tokens)?);
            }
        }
        Ok(())
    }

    /// The tokens that go before a single text, and those that go after it.
    #[inline]
    pub fn around(&self) -> [impl Iterator<Item = u32>; 2] {
        let text = self
            .single
            .iter()
            .position(|slot| slot.0 == Content::Text(0))
            .expect("checked when built");
        <[_; 2]>::from(self.single.split_at(text)).map(tokens)
    }
}

pub fn tokens(slots: &[Slot]) -> impl Iterator<Item = u32> {
    slots.iter().filter_map(|slot| if let Content::Token(id) = slot.0 { Some(id) } else { None })
}

fn slots(specs: Vec<SlotSpec>, specials: &HashMap<String, SpecialSpec>) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    for spec in specs {
        match spec {
            SlotSpec::Sequence { id, type_id } => {
                slots.push((Content::Text(usize::from(id != "A")), type_id))
            }
            SlotSpec::SpecialToken { id, type_id } => {
                let special = specials
                    .get(&id)
                    .ok_or_else(|| invalid!("the post-processor does not define {id:?}"))?;
                slots.extend(special.ids.iter().map(|&id| (Content::Token(id), type_id)));
            }
        }
    }
    Ok(slots)
}
