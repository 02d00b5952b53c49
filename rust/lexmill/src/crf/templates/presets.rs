//! Ready sets of templates. Column 1, where they use it, is the part of speech.

const POS: &str = "
    bias word[0] lower[0] lower[-1] lower[1] lower[-2] lower[2]
    prefix1[0] prefix2[0] prefix3[0] prefix4[0]
    suffix1[0] suffix2[0] suffix3[0] suffix4[0] suffix5[0] suffix3[-1] suffix3[1] suffix2[1]
    shape[0] longshape[0] shape[-1]|shape[0] shape[0]|shape[1]
    lower[-1]|lower[0] lower[0]|lower[1]";

const NER: &str = "
    bias word[0] lower[0] lower[-1] lower[1] lower[-2] lower[2]
    prefix2[0] prefix3[0] prefix4[0] suffix2[0] suffix3[0] suffix4[0]
    shape[0] longshape[0] shape[-1] shape[1] shape[-1]|shape[0]|shape[1]
    lower[-1]|shape[0] shape[0]|lower[1] lower[-1]|lower[0] lower[0]|lower[1]";

const NER_WITH_TAGS: &str = "word[0,1] word[-1,1] word[1,1]";

const CHUNK: &str = "
    bias lower[0] lower[-1] lower[1] lower[-2] lower[2] suffix2[0] suffix3[0] shape[0]
    lower[-1]|lower[0] lower[0]|lower[1]
    word[0,1] word[-1,1] word[1,1] word[-2,1] word[2,1]
    word[-2,1]|word[-1,1] word[-1,1]|word[0,1] word[0,1]|word[1,1] word[1,1]|word[2,1]
    word[-2,1]|word[-1,1]|word[0,1] word[-1,1]|word[0,1]|word[1,1] word[0,1]|word[1,1]|word[2,1]
    lower[0]|word[0,1] lower[0]|word[1,1] word[-1,1]|lower[0] lower[-1]|word[0,1] word[0,1]|lower[1]";

/// The templates of "pos", "ner" or "chunk", for training data with this many columns.
pub fn preset(name: &str, columns: usize) -> Option<Vec<String>> {
    let groups: &[&str] = match name {
        "pos" => &[POS],
        "ner" if columns > 1 => &[NER, NER_WITH_TAGS],
        "ner" => &[NER],
        "chunk" => &[CHUNK],
        _ => return None,
    };
    Some(groups.iter().flat_map(|group| group.split_whitespace()).map(String::from).collect())
}
