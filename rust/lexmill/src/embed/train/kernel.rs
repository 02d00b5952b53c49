//! The step of SGD that every objective shares: a few input rows against four output rows.
//!
//! With X the inputs and Y the outputs, the scores are XYᵀ, and for a matrix G of gradients the
//! update is X += GY and Y += GᵀX. All three products run in registers, straight on the rows.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::embed::hogwild::Row;
use crate::runtime::simd::{MAX_LANES, exp, ln_1p, load, registers, store, vectors};

/// Output rows in a step.
pub const TILE: usize = 4;
/// Input rows in a step.
pub const MAX_INPUTS: usize = 16;

/// One value for each input and output.
pub type Grid = [[f32; TILE]; MAX_INPUTS];

/// Fills the grid's first rows with dot products. It may fill up to three rows more.
#[inline(never)]
#[simd]
pub fn score<S: Simd>(simd: S, inputs: &[Row], outputs: &[Row; TILE], scores: &mut Grid) {
    // Enough sums to hide the latency of a product, and few enough to stay in registers.
    match registers::<S>() {
        32 => score_rows::<S, 4>(simd, inputs, outputs, scores),
        _ => score_rows::<S, 2>(simd, inputs, outputs, scores),
    }
}

#[inline(always)]
fn score_rows<S: Simd, const N: usize>(
    simd: S,
    inputs: &[Row],
    outputs: &[Row; TILE],
    scores: &mut Grid,
) {
    let width = outputs[0].len();
    let outputs: [Row; TILE] = std::array::from_fn(|row| outputs[row].part(0, width));
    for (group, scores) in inputs.chunks(N).zip(scores.as_chunks_mut::<N>().0) {
        let rows: [Row; N] =
            std::array::from_fn(|row| group[row.min(group.len() - 1)].part(0, width));
        let mut sums = [[S::f32s::splat(simd, 0.0); TILE]; N];
        for at in vectors::<S>(width) {
            for row in 0..N {
                let input = rows[row].load(simd, at);
                for output in 0..TILE {
                    sums[row][output] =
                        input.mul_add(outputs[output].load(simd, at), sums[row][output]);
                }
            }
        }
        for at in vectors::<S>(N * TILE) {
            store::<S>(totals(simd, &sums[at / TILE..]), scores.as_flattened_mut(), at);
        }
    }
}

/// The total of each vector in the first rows, a row to each block of four lanes.
#[inline(always)]
fn totals<S: Simd>(simd: S, rows: &[[S::f32s; TILE]]) -> S::f32s {
    let mut sums = [S::f32s::splat(simd, 0.0); MAX_LANES / TILE];
    for (sum, &[a, b, c, d]) in sums.iter_mut().zip(&rows[..S::f32s::LEN / TILE]) {
        *sum = fold::<S, 2>(simd, fold::<S, 1>(simd, a, b), fold::<S, 1>(simd, c, d));
    }
    let [a, b, c, d] = sums;
    match S::f32s::LEN / TILE {
        1 => a,
        2 => fold::<S, 4>(simd, a, b),
        _ => fold::<S, 8>(simd, fold::<S, 4>(simd, a, b), fold::<S, 4>(simd, c, d)),
    }
}

/// Adds lanes `i` and `i ^ BIT`: those of `a` in the lower of the two, and of `b` in the higher.
/// That takes one shuffle, where `deinterleave` takes four on AVX2.
#[inline(always)]
fn fold<S: Simd, const BIT: usize>(simd: S, a: S::f32s, b: S::f32s) -> S::f32s {
    let is_lower = S::u32s::from_fn(simd, |lane| (lane & BIT) as u32).simd_eq(0);
    let partners = S::u8s::from_fn(simd, |byte| (byte ^ (4 * BIT)) as u8);
    is_lower.select(a, b) + is_lower.select(b, a).swizzle_dyn(partners)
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

/// The rows that an update touches beside its inputs.
pub struct Tile<'a> {
    pub outputs: [Row<'a>; TILE],
    /// Take the outputs' changes, and are usually the outputs themselves.
    pub sinks: [Row<'a>; TILE],
    /// Those of a later step. They are fetched line by line, so that memory keeps pace unnoticed.
    pub upcoming: [Row<'a>; TILE],
}

impl<'a> From<[Row<'a>; TILE]> for Tile<'a> {
    fn from(outputs: [Row<'a>; TILE]) -> Self {
        Self { outputs, sinks: outputs, upcoming: outputs }
    }
}

/// Rows are added to, never overwritten, so a row that appears twice gets both updates.
#[inline(never)]
#[simd]
pub fn update<S: Simd>(simd: S, inputs: &[Row], tile: &Tile, steps: &Grid) {
    let (lanes, width) = (S::f32s::LEN, tile.outputs[0].len());
    let mut at = 0;
    // Two vectors at a time need 20 registers.
    while registers::<S>() >= 20 && at + 2 * lanes <= width {
        update_columns::<S, 2>(simd, inputs, tile, steps, at);
        at += 2 * lanes;
    }
    while at < width {
        update_columns::<S, 1>(simd, inputs, tile, steps, at);
        at += lanes;
    }
}

#[inline(always)]
fn update_columns<S: Simd, const N: usize>(
    simd: S,
    inputs: &[Row],
    Tile { outputs, sinks, upcoming }: &Tile,
    steps: &Grid,
    at: usize,
) {
    let lanes = S::f32s::LEN;
    if at.is_multiple_of(MAX_LANES) {
        upcoming.iter().for_each(|row| row.prefetch_part(at, N * lanes));
    }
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
        update(simd, inputs, &Tile::from(*outputs), &grid);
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
