//! The step of SGD that every objective shares: a few input rows against four output rows.
//!
//! With X the inputs and Y the outputs, the scores are XYᵀ, and for a matrix G of gradients the
//! update is X += GY and Y += GᵀX. All three products run in registers, straight on the rows.

use fearless_simd::prelude::*;

use crate::embed::hogwild::Row;
use crate::runtime::simd::{MAX_LANES, exp, ln_1p, load, store, vectors};

/// Output rows in a step.
pub const TILE: usize = 4;
/// Input rows in a step.
pub const MAX_INPUTS: usize = 16;

/// One value for each input and output.
pub type Grid = [[f32; TILE]; MAX_INPUTS];

/// Fills the grid's first rows with dot products. It may fill up to three rows more.
#[inline(always)]
pub fn score<S: Simd>(simd: S, inputs: &[Row], outputs: &[Row; TILE], scores: &mut Grid) {
    let (lanes, width) = (S::f32s::LEN, outputs[0].len());
    let outputs = outputs.map(|row| row.part(0, width));
    // As many sums as a vector has lanes, so that one transposing reduction finishes them all.
    for (index, group) in inputs.chunks(lanes / TILE).enumerate() {
        let rows: [Row; MAX_LANES / TILE] =
            std::array::from_fn(|row| group[row.min(group.len() - 1)].part(0, width));
        let mut sums = [S::f32s::splat(simd, 0.0); MAX_LANES];
        for at in vectors::<S>(width) {
            for row in 0..lanes / TILE {
                let input = rows[row].load(simd, at);
                for (sum, output) in sums[row * TILE..].iter_mut().zip(outputs) {
                    *sum = input.mul_add(output.load(simd, at), *sum);
                }
            }
        }
        for halves in [8, 4, 2, 1] {
            for sum in 0..if halves < lanes { halves } else { 0 } {
                let (even, odd) = sums[2 * sum].deinterleave(sums[2 * sum + 1]);
                sums[sum] = even + odd;
            }
        }
        store::<S>(sums[0], scores.as_flattened_mut(), index * lanes);
    }
}

/// What the logistic objectives need to know about four outputs.
#[derive(Clone, Copy)]
pub struct Labels {
    /// 1 for a word that was seen, -1 for noise.
    pub signs: [f32; TILE],
    /// Added to the scores.
    pub offsets: [f32; TILE],
}

/// Turns scores into steps, in place, and returns the loss by lane.
///
/// With m = sign·(score + offset), the loss is weight·ln(1 + e⁻ᵐ), and the step is
/// rate·weight·sign·σ(-m). Rows of `weights` past `inputs` must be zero.
#[inline(always)]
pub fn logistic<S: Simd>(
    simd: S,
    inputs: usize,
    scores: &mut Grid,
    weights: &Grid,
    labels: Labels,
    rate: f32,
) -> S::f32s {
    let repeat = |values: [f32; TILE]| S::f32s::block_splat(values.simd_into(simd));
    let (signs, offsets) = (repeat(labels.signs), repeat(labels.offsets));
    let (one, mut loss) = (S::f32s::splat(simd, 1.0), S::f32s::splat(simd, 0.0));
    for at in vectors::<S>((inputs * TILE).next_multiple_of(S::f32s::LEN)) {
        let margin = (load(simd, scores.as_flattened(), at) + offsets) * signs;
        let weight = load(simd, weights.as_flattened(), at);
        let small = exp(simd, -margin.abs().min(30.0));
        let error = margin.simd_lt(0.0).select(one, small) / (small + 1.0);
        store::<S>(error * (weight * signs * rate), scores.as_flattened_mut(), at);
        loss = weight.mul_add((-margin).max(0.0) + ln_1p(simd, small), loss);
    }
    loss
}

/// The outputs' changes go to `sinks`, which are usually the outputs themselves. Rows are added
/// to, never overwritten, so a row that appears twice gets both updates.
#[inline(always)]
pub fn update<S: Simd>(simd: S, inputs: &[Row], [outputs, sinks]: [&[Row; TILE]; 2], steps: &Grid) {
    let (lanes, width) = (S::f32s::LEN, outputs[0].len());
    let mut at = 0;
    // Two vectors at a time need 20 registers, which AVX-512 has.
    while lanes == MAX_LANES && at + 2 * lanes <= width {
        update_columns::<S, 2>(simd, inputs, [outputs, sinks], steps, at);
        at += 2 * lanes;
    }
    while at < width {
        update_columns::<S, 1>(simd, inputs, [outputs, sinks], steps, at);
        at += lanes;
    }
}

#[inline(always)]
fn update_columns<S: Simd, const N: usize>(
    simd: S,
    inputs: &[Row],
    [outputs, sinks]: [&[Row; TILE]; 2],
    steps: &Grid,
    at: usize,
) {
    let lanes = S::f32s::LEN;
    let mut changes = [[S::f32s::splat(simd, 0.0); N]; TILE];
    let mut old = changes;
    for (vectors, output) in old.iter_mut().zip(outputs) {
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = output.part(at, N * lanes).load(simd, index * lanes);
        }
    }
    for (input, steps) in inputs.iter().zip(steps) {
        let input = input.part(at, N * lanes);
        for index in 0..N {
            let before = input.load(simd, index * lanes);
            let mut after = before;
            for output in 0..TILE {
                after = old[output][index].mul_add(steps[output], after);
                changes[output][index] = before.mul_add(steps[output], changes[output][index]);
            }
            input.store::<S>(after, index * lanes);
        }
    }
    for (changes, output) in changes.iter().zip(sinks) {
        let output = output.part(at, N * lanes);
        for (index, &change) in changes.iter().enumerate() {
            output.store::<S>(output.load(simd, index * lanes) + change, index * lanes);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::runtime::simd::{Level, dispatch};

    const RATE: f64 = 0.1;
    const LABELS: Labels = Labels { signs: [1.0, 1.0, -1.0, -1.0], offsets: [0.0, 0.5, -1.0, 0.0] };

    /// Rows are the four outputs, then the inputs.
    fn vector_step<S: Simd>(simd: S, rows: &mut [Vec<f32>], weights: &Grid) -> f32 {
        let rows: Vec<Row> = rows.iter_mut().map(|row| Row::new(row)).collect();
        let ((outputs, inputs), mut grid) = (rows.split_first_chunk().unwrap(), Grid::default());
        score(simd, inputs, outputs, &mut grid);
        let loss = logistic(simd, inputs.len(), &mut grid, weights, LABELS, RATE as f32);
        update(simd, inputs, [outputs; 2], &grid);
        loss.reduce_sum()
    }

    /// The loss, and the rows after a step of plain gradient descent.
    fn scalar_step(rows: &[Vec<f64>], weights: &Grid) -> (f64, Vec<Vec<f64>>) {
        let (mut loss, mut after) = (0.0, rows.to_vec());
        for (input, output) in
            (TILE..rows.len()).flat_map(|input| (0..TILE).map(move |output| (input, output)))
        {
            let dot: f64 = rows[input].iter().zip(&rows[output]).map(|(x, y)| x * y).sum();
            let probability = 1.0 / (1.0 + (-dot - f64::from(LABELS.offsets[output])).exp());
            let (label, weight) = (
                f64::from(LABELS.signs[output].max(0.0)),
                f64::from(weights[input - TILE][output]),
            );
            loss -= weight * (label * probability.ln() + (1.0 - label) * (1.0 - probability).ln());
            for column in 0..rows[0].len() {
                after[input][column] +=
                    RATE * weight * (label - probability) * rows[output][column];
                after[output][column] +=
                    RATE * weight * (label - probability) * rows[input][column];
            }
        }
        (loss, after)
    }

    #[test]
    fn the_step_matches_a_scalar_step_and_finite_differences() {
        let mut rng = SmallRng::seed_from_u64(3);
        for (inputs, width) in
            (1..=MAX_INPUTS).flat_map(|inputs| [16, 32, 112].map(|width| (inputs, width)))
        {
            let start: Vec<Vec<f32>> = (0..TILE + inputs)
                .map(|_| (0..width).map(|_| rng.random_range(-0.8..0.8)).collect())
                .collect();
            let mut weights = Grid::default();
            weights[..inputs].as_flattened_mut().fill_with(|| rng.random_range(0..4) as f32);
            let exact: Vec<Vec<f64>> =
                start.iter().map(|row| row.iter().map(|&x| x.into()).collect()).collect();
            let (expected_loss, expected) = scalar_step(&exact, &weights);
            for &level in Level::available() {
                let mut rows = start.clone();
                let loss = dispatch!(level, simd => vector_step(simd, &mut rows, &weights));
                assert!(
                    (f64::from(loss) - expected_loss).abs() < 1e-4 * (1.0 + expected_loss),
                    "{level:?}"
                );
                assert!(
                    rows.concat()
                        .iter()
                        .zip(expected.concat())
                        .all(|(&x, y)| (f64::from(x) - y).abs() < 1e-5)
                );

                let (row, column) = (rng.random_range(0..rows.len()), rng.random_range(0..width));
                let loss_at = |shift: f64| {
                    let mut moved = exact.clone();
                    moved[row][column] += shift;
                    scalar_step(&moved, &weights).0
                };
                let slope = (loss_at(1e-5) - loss_at(-1e-5)) / 2e-5;
                assert!(
                    (f64::from(start[row][column] - rows[row][column]) / RATE - slope).abs() < 1e-3
                );
            }
        }
    }
}
