//! The parts of querying finished vectors that BLAS does not cover.

use crate::runtime::memory::try_zeroed;
use crate::runtime::{Job, Ragged, Result, ensure};

/// For each row of `scores`, times `scales`, the columns and values of the `k` largest, best first.
/// Equal values go by column. `k` must be between 1 and the number of columns.
pub fn top_k(scores: &[f32], scales: &[f32], k: usize, job: &Job) -> Result<Vec<(usize, f32)>> {
    const BLOCK: usize = 64;
    let keep_best = |found: &mut Vec<(usize, f32)>| {
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found.truncate(k);
    };
    let best_of = |row: &[f32]| {
        let (mut found, mut threshold) = (Vec::new(), None);
        for (block, (scores, scales)) in row.chunks(BLOCK).zip(scales.chunks(BLOCK)).enumerate() {
            let values = scores.iter().zip(scales).map(|(score, scale)| score * scale);
            // Nearly every block fails this test, which the compiler turns into vector code.
            if threshold
                .is_none_or(|least| values.clone().fold(false, |any, value| any | (value > least)))
            {
                let values = values.map(|value| value.max(f32::NEG_INFINITY));
                found.extend(
                    (block * BLOCK..)
                        .zip(values)
                        .filter(|&(_, value)| threshold.is_none_or(|least| value > least)),
                );
                if found.len() >= 2 * k {
                    keep_best(&mut found);
                    threshold = Some(found[k - 1].1);
                }
            }
        }
        keep_best(&mut found);
        found
    };
    let shares = scores.chunks(8 * scales.len());
    Ok(job
        .map(shares, |rows| Ok(rows.chunks(scales.len()).flat_map(best_of).collect::<Vec<_>>()))?
        .concat())
}

/// For each row of `members`, the sum of those rows of `matrix`.
pub fn sum_rows(
    members: &Ragged<u32>,
    matrix: &[f32],
    columns: usize,
    job: &Job,
) -> Result<Vec<f32>> {
    const ROWS_PER_SHARE: usize = 256;
    let rows = matrix.len() / columns.max(1);
    ensure!(
        columns > 0 && members.values.iter().all(|&row| (row as usize) < rows),
        "a row is out of range"
    );
    let mut sums = try_zeroed(members.len() * columns)?;
    job.map(sums.chunks_mut(ROWS_PER_SHARE * columns).enumerate(), |(share, sums)| {
        for (index, sum) in (share * ROWS_PER_SHARE..).zip(sums.chunks_mut(columns)) {
            for row in members[index].iter().map(|&row| row as usize) {
                sum.iter_mut().zip(&matrix[row * columns..]).for_each(|(sum, value)| *sum += value);
            }
        }
        Ok(())
    })?;
    Ok(sums)
}
