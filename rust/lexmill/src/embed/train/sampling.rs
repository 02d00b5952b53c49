//! The random choices of training: which words are kept, and which serve as noise.

use rand::Rng;

use crate::runtime::memory::prefetch;
use crate::runtime::{Result, ensure};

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

/// P(word) ∝ countᵉ, by Walker's alias method: one load and no branch a draw.
pub struct Noise {
    /// For each word, the share of its column that it keeps, out of 2³², and who gets the rest.
    columns: Vec<[u32; 2]>,
    pub probabilities: Vec<f64>,
}

impl Noise {
    pub fn new(counts: &[u64], exponent: f64) -> Result<Self> {
        let weights = counts
            .iter()
            .map(|&count| if count == 0 { 0.0 } else { (count as f64).powf(exponent) });
        let total: f64 = weights.clone().sum();
        ensure!(
            total.is_normal(),
            "ns_exponent={exponent} gives no usable noise distribution; choose one nearer to 0.75"
        );
        let probabilities: Vec<f64> = weights.map(|weight| weight / total).collect();
        let mut heights: Vec<f64> = probabilities.iter().map(|p| p * counts.len() as f64).collect();
        let mut columns: Vec<[u32; 2]> = (0..counts.len() as u32).map(|word| [0, word]).collect();
        let (mut short, mut tall): (Vec<_>, Vec<_>) =
            (0..counts.len()).partition(|&word| heights[word] < 1.0);
        while let (Some(word), Some(&donor)) = (short.pop(), tall.last()) {
            columns[word] = [(heights[word] * f64::from(u32::MAX)) as u32, donor as u32];
            heights[donor] -= 1.0 - heights[word];
            short.extend(tall.pop_if(|_| heights[donor] < 1.0));
        }
        Ok(Self { columns, probabilities })
    }

    pub fn draw(&self, count: usize, rng: &mut impl Rng, words: &mut Vec<u32>) {
        /// The rows of the model push the columns out of the caches, so this many are fetched together.
        const BATCH: usize = 128;
        let (columns, mut points) = (&self.columns[..], [(0, 0); BATCH]);
        for done in (0..count).step_by(BATCH) {
            let points = &mut points[..BATCH.min(count - done)];
            for (word, height) in points.iter_mut() {
                let point = u128::from(rng.next_u64()) * columns.len() as u128;
                (*word, *height) = ((point >> 64) as u32, (point >> 32) as u32);
                prefetch(columns.as_ptr().wrapping_add(*word as usize));
            }
            words.extend(points.iter().map(|&(word, height)| {
                let [kept, alias] = columns[word as usize];
                std::hint::select_unpredictable(height < kept, word, alias)
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_follows_the_smoothed_counts() {
        let mut words = Vec::new();
        Noise::new(&[81, 16, 0, 1], 0.75).unwrap().draw(
            360_000,
            &mut crate::runtime::seeded_rng(0, 0),
            &mut words,
        );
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
