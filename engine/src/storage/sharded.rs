//! An array that several processes stored, each its shard in a file of its own.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::array::Tensor;
use super::{FileEntry, StorageError, Store, mapped};

/// The file of the shard that holds these places of an array.
pub(super) fn shard_file(array: &str, numbers: &Range<usize>) -> String {
    format!("{array}.shard-{}-{}.safetensors", numbers.start, numbers.end)
}

/// The reverse of [`shard_file`].
pub(super) fn parse_shard_file(file: &str) -> Option<(&str, Range<usize>)> {
    let (array, numbers) = file.strip_suffix(".safetensors")?.rsplit_once(".shard-")?;
    let (start, end) = numbers.split_once('-')?;
    Some((array, start.parse().ok()?..end.parse().ok()?))
}

/// Its shards are checked and mapped when they are first asked for.
pub(super) struct ShardedArray {
    name: String,
    folder: Store,
    /// In order, each with the places that it holds.
    shards: Vec<(Range<usize>, FileEntry)>,
    /// What was joined so far, by the numbers of the shards.
    joined: Mutex<Vec<(Range<usize>, Tensor)>>,
}

impl ShardedArray {
    pub fn new(
        name: &str,
        folder: &Store,
        mut shards: Vec<(Range<usize>, FileEntry)>,
    ) -> Result<Self, StorageError> {
        shards.sort_by_key(|(numbers, _)| numbers.start);
        let next =
            |end, (numbers, _): &(Range<_>, _)| (numbers.start == end).then_some(numbers.end);
        match shards.iter().try_fold(0, next) {
            Some(_) => Ok(Self {
                name: name.into(),
                folder: folder.clone(),
                shards,
                joined: Mutex::default(),
            }),
            None => Err(folder.damaged(name, "the manifest lacks one of its shards")),
        }
    }

    pub fn len(&self) -> usize {
        self.shards.last().map_or(0, |(numbers, _)| numbers.end)
    }

    /// The place at which each shard begins.
    pub fn starts(&self) -> Vec<usize> {
        self.shards.iter().map(|(numbers, _)| numbers.start).collect()
    }

    /// The numbers at these places, from only the shards that hold them.
    pub fn open(&self, numbers: Range<usize>) -> Result<Tensor, StorageError> {
        let first = self.shards.partition_point(|it| it.0.start <= numbers.start) - 1;
        let end = self.shards.partition_point(|it| it.0.start < numbers.end).max(first + 1);
        let mut joined = self.joined.lock();
        let known = joined.iter().find(|(shards, _)| shards.start <= first && end <= shards.end);
        let (shards, tensor) = match known {
            Some(known) => known.clone(),
            None => joined.push_mut((first..end, self.join(first..end)?)).clone(),
        };
        let start = self.shards[shards.start].0.start;
        tensor.slice(numbers.start - start..numbers.end.saturating_sub(start)).ok_or_else(|| {
            self.folder.damaged(&self.name, format_args!("it lacks the places {numbers:?}"))
        })
    }

    fn join(&self, shards: Range<usize>) -> Result<Tensor, StorageError> {
        let opened = self.shards[shards.clone()].iter().map(|(it, entry)| self.check(it, entry));
        let opened: Vec<(File, Tensor)> = opened.collect::<Result<_, _>>()?;
        let (dtype, width) = (opened[0].1.dtype, opened[0].1.width());
        if opened.iter().any(|(_, tensor)| tensor.dtype != dtype) {
            return Err(self.folder.damaged(&self.name, "its shards hold different types"));
        }
        let parts = Vec::from_iter(opened.into_iter().map(|(file, tensor)| (file, tensor.range)));
        let start = self.shards[shards.start].0.start * width % mapped::PAGE;
        let whole = mapped::join(start, &parts).map_err(|it| self.folder.failed(&self.name, it))?;
        Ok(Tensor { range: start..whole.len(), bytes: Arc::new(whole), dtype })
    }

    fn check(
        &self,
        numbers: &Range<usize>,
        entry: &FileEntry,
    ) -> Result<(File, Tensor), StorageError> {
        let name = shard_file(&self.name, numbers);
        let file = entry.open(&self.folder, &name)?;
        let bytes = mapped::map(&file).map_err(|error| self.folder.failed(&name, error))?;
        match Tensor::read(Arc::new(bytes), &self.name) {
            Ok(tensor) if tensor.len() == numbers.len() => Ok((file, tensor)),
            Ok(_) => Err(self.folder.damaged(&name, "its length is not that of its name")),
            Err(cause) => Err(self.folder.damaged(&name, cause)),
        }
    }
}
