//! A list of values for each of some consecutive users.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;

use crate::array::{RowsBuilder, Words};

/// The rows of one worker's users, or in a generation those of one process. Clones share them.
#[derive(Clone)]
pub struct UserRows {
    first: u32,
    /// Where each row ends, among the words of all users.
    ends: Arc<dyn Deref<Target = [u64]> + Send + Sync>,
    /// The words of the earlier users.
    skipped: u64,
    words: Words,
}

impl UserRows {
    /// The rows from the user `first` on. `words` reaches to the last of the `ends`.
    pub fn new(
        first: u32,
        ends: impl Deref<Target = [u64]> + Send + Sync + 'static,
        words: Words,
    ) -> Self {
        let skipped = ends.last().map_or(0, |end| end - words.len() as u64);
        Self { first, ends: Arc::new(ends), skipped, words }
    }

    pub(crate) fn of<T: Pod>(first: u32, rows: RowsBuilder<T>) -> Self {
        let ends = rows.lengths.iter().scan(0, |end, &length| {
            *end += u64::from(length) * size_of::<T>() as u64 / 4;
            Some(*end)
        });
        Self::new(first, Vec::from_iter(ends), Arc::new(bytemuck::cast_vec::<T, u32>(rows.values)))
    }

    /// The numbers of the users.
    pub(crate) fn users(&self) -> Range<u32> {
        self.first..self.first + self.ends.len() as u32
    }

    /// The number of words in each row.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.users().map(|user| self.span(user).len())
    }

    /// Empty for any other user.
    #[inline]
    pub(crate) fn row<T: Pod>(&self, user: u32) -> &[T] {
        bytemuck::cast_slice(&self.words[self.span(user)])
    }

    #[inline]
    fn span(&self, user: u32) -> Range<usize> {
        let (ends, at) = (&**self.ends, user.wrapping_sub(self.first) as usize);
        let start = || at.checked_sub(1).map_or(0, |before| (ends[before] - self.skipped) as usize);
        ends.get(at).map_or(0..0, |&end| start()..(end - self.skipped) as usize)
    }

    /// The row of a user among `parts` that follow each other.
    #[inline]
    pub(crate) fn find<T: Pod>(parts: &[Self], user: u32) -> &[T] {
        let after = parts.partition_point(|part| part.first <= user);
        parts[..after].last().map_or(&[], |part| part.row(user))
    }
}

/// All rows, end to end.
impl AsRef<[u32]> for UserRows {
    fn as_ref(&self) -> &[u32] {
        &self.words
    }
}
