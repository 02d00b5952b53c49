//! The vector scanner and the scalar matcher, against a backtracking regex engine.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::classes::Classes;
use super::family::KNOWN;
use super::*;
use crate::runtime::simd::Level;

static REGEXES: LazyLock<Vec<Vec<fancy_regex::Regex>>> = LazyLock::new(|| {
    let compile = |spelling: &&str| fancy_regex::Regex::new(spelling).unwrap();
    KNOWN.iter().map(|known| known.spellings.iter().map(compile).collect()).collect()
});

fn vector_ends(level: Level, family: &Family, text: &str) -> Vec<usize> {
    // What lies past the end of the range must not matter.
    let padded = format!("{text}{}", "s\n '".repeat(16));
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
        }
        if vector::OTHER_TRIPLES.iter().any(|own| fits(own)) {
            assert_eq!(Classes::get().of(char.into()), 0, "{char:?}");
        }
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    let common = [
        " ", " ", "\n", "\r\n", "\t", "a", "Z", "7", ".", "/", "'", "'s", "'LL", "'re", "'ſ", "é",
        "Ж", "的", "の", "—", "。", "，", "😀",
    ];
    let rare = ["\u{a0}", "\u{3000}", "\u{301}", "中", "ʰ", "٣", "ǅ", "\0", "𝐀", "\u{1c}"];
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
    fn every_scanner_splits_as_its_regex_does(text in awkward_text()) {
        for (known, regexes) in KNOWN.iter().zip(&*REGEXES) {
            let next = |&at: &usize| (at < text.len()).then(|| scalar::piece_end(&known.family, Classes::get(), &text, at));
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
