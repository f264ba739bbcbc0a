//! Read-only arrays and tables, which may be computed, broadcast or mapped from a generation.

use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::{Pod, cast_slice};
use serde::{Deserialize, Serialize};

/// The form in which every array is stored and sent.
pub type Words = Arc<dyn Deref<Target = [u32]> + Send + Sync>;

/// Is shown each array of a value by name, to store it or to put a stored one in its place.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&str, &mut Words);

/// Values that are whole words and aligned like them. Clones share the memory.
#[derive(Clone)]
pub(crate) struct Array<T> {
    pub words: Words,
    element: PhantomData<fn() -> T>,
}

impl<T> Array<T> {
    pub fn new(words: Words) -> Self {
        Self { words, element: PhantomData }
    }
}

impl<T> Default for Array<T> {
    fn default() -> Self {
        Self::new(Arc::new(Vec::new()))
    }
}

impl<T: Pod> From<Vec<T>> for Array<T> {
    fn from(values: Vec<T>) -> Self {
        Self::new(Arc::new(bytemuck::cast_vec::<T, u32>(values)))
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        cast_slice(&self.words[..])
    }
}

/// A list of values for each number. Numbers past the last have empty lists.
#[derive(Clone)]
pub(crate) struct Rows<T> {
    ends: Array<u32>,
    values: Array<T>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { ends: Array::default(), values: Array::default() }
    }
}

impl<T: Pod> Rows<T> {
    pub fn new(lengths: &[u32], values: Array<T>) -> Self {
        let ends = lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Self { ends: Vec::from_iter(ends).into(), values }
    }

    /// All rows, end to end.
    pub fn into_values(self) -> Array<T> {
        self.values
    }

    #[inline]
    pub fn row(&self, number: u32) -> &[T] {
        &self.values[self.span(number as usize)]
    }

    #[inline]
    fn span(&self, number: usize) -> Range<usize> {
        let ends = &*self.ends;
        let start = || number.checked_sub(1).map_or(0, |before| ends[before] as usize);
        ends.get(number).map_or(0..0, |&end| start()..end as usize)
    }

    pub fn visit(&mut self, name: &str, visit: Visit) {
        visit(&format!("{name}_ends"), &mut self.ends.words);
        visit(name, &mut self.values.words);
    }
}

impl<T: Pod> From<RowsBuilder<T>> for Rows<T> {
    fn from(rows: RowsBuilder<T>) -> Self {
        Self::new(&rows.lengths, rows.values.into())
    }
}

/// Consecutive rows, as one worker makes them.
#[derive(Clone, Serialize, Deserialize)]
pub struct RowsBuilder<T> {
    pub(crate) lengths: Vec<u32>,
    pub(crate) values: Vec<T>,
}

impl<T> Default for RowsBuilder<T> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<T> RowsBuilder<T> {
    /// No rows yet, and room for so many values.
    pub fn with_capacity(values: usize) -> Self {
        Self { lengths: Vec::new(), values: Vec::with_capacity(values) }
    }

    pub(crate) fn concat(pieces: Vec<Self>) -> Self {
        let mut all = Self::with_capacity(pieces.iter().map(|it| it.values.len()).sum());
        for piece in pieces {
            all.lengths.extend(piece.lengths);
            all.values.extend(piece.values);
        }
        all
    }

    /// Adds the next row.
    pub fn push(&mut self, row: impl IntoIterator<Item = T>) {
        let start = self.values.len();
        self.values.extend(row);
        self.lengths.push((self.values.len() - start) as u32);
    }
}
