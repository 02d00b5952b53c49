//! The ways to look at a cell.

/// Starts the value of a place outside the sentence. It never occurs in UTF-8.
pub const OUTSIDE: u8 = 0xfe;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Word,
    Lower,
    /// The first or last characters, in lower case.
    Prefix(usize),
    Suffix(usize),
    /// "Xx-d" for "Apollo-11".
    Shape,
    /// "Xxxxx-dd": runs are cut to four.
    LongShape,
    /// The place in a phrase of the gazetteer with this index.
    Gazetteer(usize),
    Vector,
}

impl View {
    pub const NAMES: &str =
        "word, lower, prefixN, suffixN, shape, longshape, vector, gazetteer:NAME";

    pub fn named(name: &str, gazetteers: &[String]) -> Option<Self> {
        let length = |kind| name.strip_prefix(kind)?.parse().ok().filter(|&length| length > 0);
        match name {
            "word" => Some(Self::Word),
            "lower" => Some(Self::Lower),
            "shape" => Some(Self::Shape),
            "longshape" => Some(Self::LongShape),
            "vector" => Some(Self::Vector),
            _ => (length("prefix").map(Self::Prefix).or(length("suffix").map(Self::Suffix)))
                .or_else(|| {
                    let name = name.strip_prefix("gazetteer:")?;
                    gazetteers.iter().position(|known| known == name).map(Self::Gazetteer)
                }),
        }
    }

    /// The view of a cell, given with its lower case. There is none of an affix that is too long.
    #[inline]
    pub fn of<'a>(self, cell: &'a str, lower: &'a str, scratch: &'a mut String) -> Option<&'a str> {
        match self {
            Self::Word | Self::Gazetteer(_) | Self::Vector => Some(cell),
            Self::Lower => Some(lower),
            Self::Prefix(length) | Self::Suffix(length) if lower.len() < length => None,
            Self::Prefix(length) if lower.as_bytes()[..length].is_ascii() => Some(&lower[..length]),
            Self::Suffix(length) if lower.as_bytes()[lower.len() - length..].is_ascii() => {
                Some(&lower[lower.len() - length..])
            }
            Self::Prefix(length) => {
                let (at, last) = lower.char_indices().nth(length - 1)?;
                Some(&lower[..at + last.len_utf8()])
            }
            Self::Suffix(length) => Some(&lower[lower.char_indices().nth_back(length - 1)?.0..]),
            Self::Shape => Some(shape(cell, 1, scratch)),
            Self::LongShape => Some(shape(cell, 4, scratch)),
        }
    }
}

fn shape<'a>(cell: &str, longest_run: usize, out: &'a mut String) -> &'a str {
    out.clear();
    let (mut previous, mut run) = (None, 0);
    for char in cell.chars() {
        let class = match char {
            _ if char.is_uppercase() => 'X',
            _ if char.is_alphabetic() => 'x',
            _ if char.is_numeric() => 'd',
            _ => char,
        };
        run = if previous.replace(class) == Some(class) { run + 1 } else { 1 };
        if run <= longest_run {
            out.push(class);
        }
    }
    out
}

pub fn push_lower(text: &str, out: &mut String) {
    if text.is_ascii() {
        let start = out.len();
        out.push_str(text);
        out[start..].make_ascii_lowercase();
    } else {
        out.push_str(&text.to_lowercase());
    }
}
