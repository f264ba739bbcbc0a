//! Dense rows of numbers: points, centres and sums.

use serde::{Deserialize, Serialize};

/// Rows of equal, non-zero width, stored one after another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DenseRows {
    width: usize,
    values: Vec<f64>,
}

impl DenseRows {
    /// The rows that `values` holds one after another.
    ///
    /// # Panics
    /// If `width` is zero or does not divide the number of values.
    pub fn new(width: usize, values: Vec<f64>) -> Self {
        assert!(width > 0 && values.len().is_multiple_of(width), "rows must be whole");
        DenseRows { width, values }
    }

    /// A copy of `rows`, each of which has `width` numbers.
    pub fn collect<'a>(width: usize, rows: impl IntoIterator<Item = &'a [f64]>) -> Self {
        DenseRows::new(width, rows.into_iter().flatten().copied().collect())
    }

    /// `len` rows of zeros.
    pub fn zeros(width: usize, len: usize) -> Self {
        DenseRows::new(width, vec![0.0; width * len])
    }

    /// The numbers in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.values.len() / self.width
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The row at `index`.
    #[inline]
    pub fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.width..][..self.width]
    }

    /// The row at `index`, to change.
    #[inline]
    pub(super) fn row_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.values[index * self.width..][..self.width]
    }

    /// The rows in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[f64]> + Clone {
        self.values.chunks_exact(self.width)
    }

    /// The rows in order, to change.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [f64]> {
        self.values.chunks_exact_mut(self.width)
    }

    /// All numbers, row after row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Appends the rows of `other`.
    pub fn append(&mut self, other: &DenseRows) {
        assert_eq!(self.width, other.width);
        self.values.extend_from_slice(&other.values);
    }
}

/// Adds `factor` times `point - origin` to `sum`. Summing offsets from a nearby origin keeps the
/// digits that a large common part would push out.
#[inline(always)]
pub(super) fn add_offset(sum: &mut [f64], factor: f64, point: &[f64], origin: &[f64]) {
    for ((sum, value), origin) in sum.iter_mut().zip(point).zip(origin) {
        *sum += factor * (value - origin);
    }
}
