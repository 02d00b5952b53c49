//! Keeps the highest of many scores.

/// A candidate's row, and its score.
pub type Match = (usize, f32);

/// The best `k` of matches that come in order of row. Among equals, the first wins.
pub(super) struct Best {
    found: Vec<Match>,
    k: usize,
    /// Only a higher score can be among the best. Until there are `k` it is NaN, which bars none.
    pub bar: f32,
}

impl Best {
    pub fn new(k: usize) -> Self {
        Self { found: Vec::new(), k, bar: f32::NAN }
    }

    #[inline]
    pub fn offer(&mut self, row: usize, score: f32) {
        if score > self.bar || self.bar.is_nan() {
            self.found.push((row, score.max(f32::NEG_INFINITY)));
            if self.found.len() >= 2 * self.k {
                self.keep_best();
                self.bar = self.found[self.k - 1].1;
            }
        }
    }

    /// Takes in the best among later rows.
    pub fn absorb(&mut self, later: Self) {
        self.found.extend(later.found);
    }

    fn keep_best(&mut self) {
        self.found.sort_by(|a, b| b.1.total_cmp(&a.1));
        self.found.truncate(self.k);
    }

    pub fn finish(mut self) -> Vec<Match> {
        self.keep_best();
        self.found
    }
}

/// The `k` largest of `scores` times `scales`, the best first. `k` must be at least 1.
pub fn top_k(scores: &[f32], scales: &[f32], k: usize) -> Vec<Match> {
    const BLOCK: usize = 64;
    let mut best = Best::new(k);
    for (block, (scores, scales)) in scores.chunks(BLOCK).zip(scales.chunks(BLOCK)).enumerate() {
        let values = scores.iter().zip(scales).map(|(score, scale)| score * scale);
        // Nearly every block passes this test, which the compiler turns into vector code.
        if !values.clone().fold(true, |all, value| all & (value <= best.bar)) {
            (block * BLOCK..).zip(values).for_each(|(row, value)| best.offer(row, value));
        }
    }
    best.finish()
}
