//! The SIMD level, chosen at run time, and the vector maths that kernels share.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd::{Fallback, u8x32};
use fearless_simd_macros::simd;

use super::{Result, invalid};

/// Rows of floats are padded to a multiple of this, the widest vector of any level.
pub const MAX_LANES: usize = 16;

/// An instruction set, with the proof that this CPU has it.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Scalar(Fallback),
}

static AVAILABLE: LazyLock<Vec<Level>> = LazyLock::new(|| {
    let levels = [
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::new().as_avx512().map(Level::Avx512),
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::new().as_avx2().map(Level::Avx2),
        #[cfg(target_arch = "aarch64")]
        fearless_simd::Level::new().as_neon().map(Level::Neon),
        Some(Level::Scalar(Fallback::new())),
    ];
    levels.into_iter().flatten().collect()
});
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

impl Level {
    /// The levels that this CPU has, best first.
    pub fn available() -> &'static [Level] {
        &AVAILABLE
    }

    #[inline]
    pub fn current() -> Level {
        AVAILABLE[CHOSEN.load(Relaxed)]
    }

    /// Makes the whole process use the level of this name.
    pub fn force(name: &str) -> Result<()> {
        let names: Vec<_> = AVAILABLE.iter().map(|level| level.name()).collect();
        let index = names.iter().position(|known| *known == name).ok_or_else(|| {
            invalid!("this CPU has no SIMD level {name:?}; it has {}", names.join(", "))
        })?;
        CHOSEN.store(index, Relaxed);
        Ok(())
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Scalar(_) => "scalar",
        }
    }
}

/// Evaluates an expression with `simd` bound to the token of a level, by default the current one.
/// The expression should call a `#[simd]` function.
macro_rules! dispatch {
    ($simd:ident => $call:expr) => {
        $crate::runtime::simd::dispatch!($crate::runtime::simd::Level::current(), $simd => $call)
    };
    ($level:expr, $simd:ident => $call:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::runtime::simd::Level::Avx512($simd) => $call,
            #[cfg(target_arch = "x86_64")]
            $crate::runtime::simd::Level::Avx2($simd) => $call,
            #[cfg(target_arch = "aarch64")]
            $crate::runtime::simd::Level::Neon($simd) => $call,
            $crate::runtime::simd::Level::Scalar($simd) => $call,
        }
    };
}
pub(crate) use dispatch;

/// The number of vector registers, which bounds how many sums a kernel can keep in them.
#[inline(always)]
pub const fn registers<S: Simd>() -> usize {
    if S::f32s::LEN == MAX_LANES || cfg!(target_arch = "aarch64") { 32 } else { 16 }
}

/// Whether `compress` is one instruction. Elsewhere it takes about a hundred.
#[inline(always)]
pub const fn has_compress<S: Simd>() -> bool {
    S::f32s::LEN == MAX_LANES
}

/// The vector that starts at `values[at]`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

#[inline(always)]
pub fn store<S: Simd>(vector: S::f32s, values: &mut [f32], at: usize) {
    vector.store_slice(&mut values[at..at + S::f32s::LEN]);
}

/// Where the vectors of a row of `len` values start.
#[inline(always)]
pub fn vectors<S: Simd>(len: usize) -> impl Iterator<Item = usize> + Clone {
    (0..len / S::f32s::LEN).map(|index| index * S::f32s::LEN)
}

/// The place of the first byte that is `floor` or more.
#[inline]
pub fn find_at_least(bytes: &[u8], floor: u8) -> Option<usize> {
    #[simd]
    fn find<S: Simd>(simd: S, bytes: &[u8], floor: u8) -> Option<usize> {
        let (blocks, rest) = bytes.as_chunks::<32>();
        for (index, &block) in blocks.iter().enumerate() {
            if let found @ 1.. = u8x32::load_array(simd, block).simd_ge(floor).to_bitmask() {
                return Some(32 * index + found.trailing_zeros() as usize);
            }
        }
        Some(32 * blocks.len() + rest.iter().position(|&byte| byte >= floor)?)
    }
    dispatch!(simd => find(simd, bytes, floor))
}

/// The polynomial with these coefficients, highest power first.
#[inline(always)]
fn horner<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// eˣ for |x| ≤ 87, to a relative 3e-7: eˣ = 2ⁿ·eʳ with n = round(x / ln 2).
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding 1.5·2²³ rounds to an integer, which is then in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // ln 2 in two parts, the first so short that its product with n is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    let taylor = horner(simd, r, [1. / 720., 1. / 120., 1. / 24., 1. / 6., 0.5, 1., 1.]);
    S::f32s::from_bits(taylor.to_bits() + (shifted.to_bits() << 23))
}

#[inline(always)]
pub fn maximum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut largest = load(simd, values, 0);
    for at in vectors::<S>(values.len()).skip(1) {
        largest = largest.max(load(simd, values, at));
    }
    largest.reduce_max()
}

/// Replaces each x by e^max(x - largest, floor). Returns the largest x and the sum of the results.
#[inline(always)]
pub fn exponentiate<S: Simd>(simd: S, values: &mut [f32], floor: f32) -> (f32, f32) {
    let (largest, mut total) = (maximum(simd, values), S::f32s::splat(simd, 0.0));
    for at in vectors::<S>(values.len()) {
        let power = exp(simd, (load(simd, values, at) - largest).max(floor));
        store::<S>(power, values, at);
        total += power;
    }
    (largest, total.reduce_sum())
}

/// ln(1 + x) for 0 ≤ x ≤ 1, to 2e-6, as 2·artanh(x / (2 + x)).
#[inline(always)]
pub fn ln_1p<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let z = x / (x + 2.0);
    z * horner(simd, z * z, [2. / 9., 2. / 7., 2. / 5., 2. / 3., 2.])
}

/// `out` = Σ weight·row. `out` is a whole number of vectors, and no row is shorter.
#[inline(always)]
pub fn weighted_sum<'a, S: Simd>(
    simd: S,
    out: &mut [f32],
    rows: impl Iterator<Item = (f32, &'a [f32])> + Clone,
) {
    fold_rows::<S, false>(simd, out, rows);
}

/// `out` = max(offset + row), the max-plus twin of [`weighted_sum`].
#[inline(always)]
pub fn offset_max<'a, S: Simd>(
    simd: S,
    out: &mut [f32],
    rows: impl Iterator<Item = (f32, &'a [f32])> + Clone,
) {
    fold_rows::<S, true>(simd, out, rows);
}

/// Goes through the rows once for every eight vectors of `out`, which stay in registers meanwhile.
#[inline(always)]
fn fold_rows<'a, S: Simd, const MAX: bool>(
    simd: S,
    out: &mut [f32],
    rows: impl Iterator<Item = (f32, &'a [f32])> + Clone,
) {
    let mut at = 0;
    while at < out.len() {
        at += match (out.len() - at) / S::f32s::LEN {
            1 => fold_columns::<S, MAX, 1>(simd, out, at, rows.clone()),
            2 => fold_columns::<S, MAX, 2>(simd, out, at, rows.clone()),
            3 => fold_columns::<S, MAX, 3>(simd, out, at, rows.clone()),
            4 | 5 => fold_columns::<S, MAX, 4>(simd, out, at, rows.clone()),
            6 => fold_columns::<S, MAX, 6>(simd, out, at, rows.clone()),
            7 => fold_columns::<S, MAX, 7>(simd, out, at, rows.clone()),
            _ => fold_columns::<S, MAX, 8>(simd, out, at, rows.clone()),
        };
    }
}

#[inline(always)]
fn fold_columns<'a, S: Simd, const MAX: bool, const N: usize>(
    simd: S,
    out: &mut [f32],
    at: usize,
    rows: impl Iterator<Item = (f32, &'a [f32])>,
) -> usize {
    let lanes = S::f32s::LEN;
    let mut totals = [S::f32s::splat(simd, if MAX { f32::NEG_INFINITY } else { 0.0 }); N];
    for (scalar, row) in rows {
        let row = &row[at..at + N * lanes];
        for (index, total) in totals.iter_mut().enumerate() {
            let values = load(simd, row, index * lanes);
            *total = if MAX { total.max(values + scalar) } else { values.mul_add(scalar, *total) };
        }
    }
    let out = &mut out[at..at + N * lanes];
    for (index, total) in totals.into_iter().enumerate() {
        store::<S>(total, out, index * lanes);
    }
    N * lanes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exp_and_ln_1p<S: Simd>(simd: S, x: f32) -> (f32, f32) {
        let x = S::f32s::splat(simd, x);
        (exp(simd, x)[0], ln_1p(simd, x)[0])
    }

    #[test]
    fn vector_maths_matches_the_standard_library() {
        for &level in Level::available() {
            for step in -8700..=8700 {
                let x = step as f32 / 100.0;
                let (exp, ln_1p) = dispatch!(level, simd => exp_and_ln_1p(simd, x));
                assert!((f64::from(exp) / f64::from(x).exp() - 1.0).abs() < 3e-7, "{level:?} {x}");
                assert!(!(0.0..=1.0).contains(&x) || (ln_1p - x.ln_1p()).abs() < 2e-6);
            }
        }
    }
}
