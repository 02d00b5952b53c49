//! The vector scanner and the scalar matcher, against a backtracking regex engine.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::classes::Classes;
use super::family::{CLIP_PATTERNS, DEEPSEEK_PATTERNS, KNOWN};
use super::*;
use crate::runtime::simd::Level;

static REGEXES: LazyLock<Vec<Vec<fancy_regex::Regex>>> = LazyLock::new(|| {
    let compile = |spelling: &&str| fancy_regex::Regex::new(spelling).unwrap();
    KNOWN.iter().map(|known| known.spellings.iter().map(compile).collect()).collect()
});

/// Each family that does several steps at once, with those steps.
static SEQUENCES: LazyLock<[(Family, Vec<Splitter>); 4]> = LazyLock::new(|| {
    let step = |regex: &str, behavior| {
        let pattern = Pattern::new(&PatternSpec::Regex(regex.into())).unwrap();
        Splitter::Pattern { pattern, behavior, invert: behavior == Behavior::Removed }
    };
    let gpt2 = || step(KNOWN[0].spellings[0], Behavior::Isolated);
    [
        (family::GPT2_AFTER_DIGITS, vec![Splitter::Digits(Behavior::Isolated), gpt2()]),
        (family::DEEPSEEK, DEEPSEEK_PATTERNS.map(|regex| step(regex, Behavior::Isolated)).into()),
        (family::CLIP, vec![step(CLIP_PATTERNS[0], Behavior::Removed), gpt2()]),
        (family::WORDS, vec![step(r"\S+", Behavior::Removed)]),
    ]
});

fn vector_ends(level: Level, family: &Family, text: &str) -> Vec<usize> {
    // What lies past the end of the range must not matter.
    let padded = format!("{text}{}", "s\n '".repeat(17));
    let mut ends: Vec<usize> = Vec::new();
    while ends.last().unwrap_or(&0) < &text.len() {
        let mut bounds = Bounds::default();
        bounds.positions[0] = *ends.last().unwrap_or(&0) as u32;
        dispatch!(level, simd => vector::scan(simd, family, &padded, text.len(), &mut bounds));
        ends.extend(bounds.positions[1..=bounds.pieces].iter().map(|&end| end as usize));
    }
    ends
}

#[test]
fn the_ranges_of_bytes_have_the_classes_that_they_claim() {
    for char in '\u{80}'..=char::MAX {
        let mut bytes = [0; 4];
        char.encode_utf8(&mut bytes);
        let fits = |ranges: &[(u8, u8)]| {
            ranges.iter().zip(bytes).all(|(&(first, last), byte)| (first..=last).contains(&byte))
        };
        if vector::LETTER_LEADS.chunks(1).any(fits)
            || vector::LETTER_PAIRS.iter().any(|own| fits(own))
            || vector::LETTER_TRIPLES.iter().any(|own| fits(own))
        {
            assert!(Classes::get().of(char.into()) & classes::LETTER != 0, "{char:?}");
            let caseless = classes::UPPER | classes::LOWER;
            assert!(char.len_utf8() == 2 || Classes::get().of(char.into()) & caseless == caseless);
        }
        if vector::OTHER_TRIPLES.iter().any(|own| fits(own)) {
            assert_eq!(Classes::get().of(char.into()), classes::SYMBOL, "{char:?}");
        }
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    let common = [
        " ", " ", "\n", "\r\n", "\t", "a", "Z", "7", ".", "/", "'", "'s", "'LL", "'re", "'ſ", "é",
        "Ж", "的", "の", "—", "。", "，", "😀",
    ];
    let rare = [
        "\u{a0}",
        "\u{3000}",
        "\u{301}",
        "中",
        "ʰ",
        "٣",
        "ǅ",
        "\0",
        "𝐀",
        "\u{1c}",
        "・",
        "\u{3099}",
        "\u{3040}",
        "龦",
        "龥",
        "\u{11de0}",
        "\u{200b}",
        "\x7f",
        "<|endoftext|>",
    ];
    let part = prop_oneof![
        60 => prop::sample::select(common.to_vec()).prop_map(String::from),
        3 => prop::sample::select(rare.to_vec()).prop_map(String::from),
        2 => (prop::sample::select(common.to_vec()), 2..70usize).prop_map(|(part, n)| part.repeat(n)),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(part, 0..200).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_scanner_of_several_steps_splits_as_they_do_in_turn(text in awkward_text()) {
        for (family, steps) in &*SEQUENCES {
            let mut expected = Vec::new();
            split(steps, &text, 0..text.len(), &mut Bounds::default(), &mut |bounds| expected.extend(pieces(bounds))).unwrap();
            for &level in Level::available() {
                let bounds: Vec<u32> = [0].into_iter().chain(vector_ends(level, family, &text)).map(|at| at as u32).collect();
                let is_kept = |piece: &Range<usize>| family.keeps_white_space() || !text[piece.clone()].trim().is_empty();
                prop_assert_eq!(&pieces(&bounds).filter(is_kept).collect::<Vec<_>>(), &expected, "{:?} {:?}", family, level);
            }
        }
    }

    #[test]
    fn every_scanner_splits_as_its_regex_does(text in awkward_text()) {
        for (known, regexes) in KNOWN.iter().zip(&*REGEXES) {
            let next = |&at: &usize| (at < text.len()).then(|| scalar::piece_end(known.family, Classes::get(), &text, at));
            let ends: Vec<usize> = std::iter::successors(Some(0), next).skip(1).collect();
            for regex in regexes {
                let expected: Vec<usize> = regex.find_iter(text.as_str()).map(|found| found.unwrap().end()).collect();
                prop_assert_eq!(&ends, &expected, "{}", known.name);
            }
            for &level in Level::available() {
                prop_assert_eq!(&vector_ends(level, &known.family, &text), &ends, "{} {:?}", known.name, level);
            }
        }
    }
}
