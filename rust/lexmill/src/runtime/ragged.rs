//! Rows of unequal length in one flat array.

use std::ops::{Index, Range};

#[derive(Clone, Debug, PartialEq)]
pub struct Ragged<T> {
    /// Values past the last offset belong to a row that is still open.
    pub values: Vec<T>,
    /// Row `i` is `values[offsets[i]..offsets[i + 1]]`.
    pub offsets: Vec<usize>,
}

impl<T> Default for Ragged<T> {
    fn default() -> Self {
        // With room for one row, which is all that many hold.
        let mut offsets = Vec::with_capacity(2);
        offsets.push(0);
        Self { values: Vec::new(), offsets }
    }
}

impl<T> Ragged<T> {
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Closes the open row.
    #[inline]
    pub fn end_row(&mut self) {
        self.offsets.push(self.values.len());
    }

    #[inline]
    pub fn open_row(&mut self) -> &mut [T] {
        &mut self.values[self.offsets[self.offsets.len() - 1]..]
    }

    pub fn push_row(&mut self, row: impl IntoIterator<Item = T>) {
        self.values.extend(row);
        self.end_row();
    }

    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row]..self.offsets[row + 1]
    }

    #[inline]
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.offsets.array_windows().map(|&[start, end]| start..end)
    }

    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        self.ranges().map(|range| &self.values[range])
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.offsets.truncate(1);
    }

    /// Sorts (row, value) pairs into `rows` rows, keeping their order within each.
    pub fn grouped(rows: usize, entries: impl Iterator<Item = (usize, T)> + Clone) -> Self
    where
        T: Copy + Default,
    {
        // While filling, offset i + 1 is where row i has got to.
        let mut offsets = vec![0; rows + 2];
        entries.clone().for_each(|(row, _)| offsets[row + 2] += 1);
        (2..offsets.len()).for_each(|index| offsets[index] += offsets[index - 1]);
        let mut values = vec![T::default(); offsets.pop().unwrap_or(0)];
        entries.for_each(|(row, value)| {
            values[offsets[row + 1]] = value;
            offsets[row + 1] += 1;
        });
        Self { values, offsets }
    }

    /// Adds the rows of `other`, whose first row continues the open one.
    pub fn append(&mut self, other: &Self)
    where
        T: Copy,
    {
        let base = self.values.len();
        self.values.extend_from_slice(&other.values);
        self.offsets.extend(other.offsets[1..].iter().map(|offset| base + offset));
    }
}

impl<T> Index<usize> for Ragged<T> {
    type Output = [T];

    #[inline]
    fn index(&self, row: usize) -> &[T] {
        &self.values[self.range(row)]
    }
}

impl<T, Row: IntoIterator<Item = T>> FromIterator<Row> for Ragged<T> {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut ragged = Self::default();
        rows.into_iter().for_each(|row| ragged.push_row(row));
        ragged
    }
}
