//! Composes vectors from the rows of a finished matrix.

use crate::runtime::memory::try_zeroed;
use crate::runtime::{Job, Ragged, Result, ensure};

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
