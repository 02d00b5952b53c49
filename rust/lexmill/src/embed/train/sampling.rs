//! The random choices of training: which words are kept, and which serve as noise.

use rand::Rng;
use rand_distr::Distribution;
use rand_distr::weighted::WeightedAliasIndex;

use crate::runtime::{Result, invalid};

/// The default rate of subsampling.
const DEFAULT_SAMPLE: f64 = 1e-4;
/// By default a word this rare is never thinned, so a small corpus keeps enough to learn from.
const DEFAULT_SPARED_COUNT: f64 = 1000.0;

/// For each word, the largest random `u32` at which an occurrence is kept.
///
/// As in word2vec, a word of frequency f is kept with probability √(t/f) + t/f.
pub fn keep_thresholds(counts: &[u64], sample: Option<f64>) -> Vec<u32> {
    let total = counts.iter().sum::<u64>() as f64;
    let threshold = match sample {
        None => (DEFAULT_SAMPLE * total).max(DEFAULT_SPARED_COUNT),
        Some(0.0) => f64::INFINITY,
        Some(rate) => rate * total,
    };
    let keep = |&count: &u64| {
        let ratio = threshold / count as f64;
        ((ratio.sqrt() + ratio) * f64::from(u32::MAX)) as u32
    };
    counts.iter().map(keep).collect()
}

/// P(word) ∝ countᵉ
pub struct Noise {
    table: WeightedAliasIndex<f32>,
    pub probabilities: Vec<f64>,
}

impl Noise {
    pub fn new(counts: &[u64], exponent: f64) -> Result<Self> {
        let weights = counts
            .iter()
            .map(|&count| if count == 0 { 0.0 } else { (count as f64).powf(exponent) });
        let total: f64 = weights.clone().sum();
        let probabilities: Vec<f64> = weights.map(|weight| weight / total).collect();
        let table = WeightedAliasIndex::new(probabilities.iter().map(|&p| p as f32).collect())
            .map_err(|_| invalid!("ns_exponent={exponent} gives no usable noise distribution; choose one nearer to 0.75"))?;
        Ok(Self { table, probabilities })
    }

    pub fn draw(&self, count: usize, rng: &mut impl Rng, words: &mut Vec<u32>) {
        words.extend((0..count).map(|_| self.table.sample(rng) as u32));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::seeded_rng;

    #[test]
    fn noise_follows_the_smoothed_counts() {
        let mut words = Vec::new();
        Noise::new(&[81, 16, 0, 1], 0.75).unwrap().draw(360_000, &mut seeded_rng(0, 0), &mut words);
        for (word, expected) in (0..).zip([270_000, 80_000, 0, 10_000]) {
            assert!(
                words.iter().filter(|&&drawn| drawn == word).count().abs_diff(expected)
                    <= expected / 30
            );
        }
    }

    #[test]
    fn subsampling_follows_the_formula() {
        let thresholds = keep_thresholds(&[990_000, 10_000, 0], Some(0.0099));
        assert!((f64::from(thresholds[0]) / f64::from(u32::MAX) - 0.11).abs() < 1e-6);
        assert_eq!(thresholds[1..], [u32::MAX; 2]);
    }
}
