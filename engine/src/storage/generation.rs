//! Reads a generation: an immutable folder of files, checked and mapped.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::sync::Arc;

use operators::broadcast::{Dense, Payload};
use serde::de::DeserializeOwned;

use super::array::{SharedBytes, Tensor, array_file, header};
use super::sharded::{ShardedArray, parse_shard_file};
use super::{Array, Element, Files, Placement, StorageError, Store, mapped};
use crate::AppError;

/// The files that one build wrote through [`Artifacts`](crate::Artifacts) and
/// [`Shards`](crate::Shards). Cheap to clone.
#[derive(Clone)]
pub struct Generation {
    files: BTreeMap<String, SharedBytes>,
    sharded: Arc<BTreeMap<String, ShardedArray>>,
    /// The name of its folder among the generations, if it has one.
    pub(crate) folder: Option<String>,
    /// This process's number among those that divide the generation, and how many they are.
    pub(crate) place: (usize, usize),
}

impl Generation {
    /// Checks and maps all files but shards, which wait for their first use.
    pub(crate) fn open(folder: &Store, listed: &Files) -> Result<Self, StorageError> {
        let (mut files, mut shards) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (name, entry) in listed {
            if let Some((array, numbers)) = parse_shard_file(name) {
                shards.entry(array).or_default().push((numbers, entry.clone()));
                continue;
            }
            let mapping = mapped::map(&entry.open(folder, name)?)
                .map_err(|error| folder.failed(name, error))?;
            files.insert(name.clone(), Arc::new(mapping) as SharedBytes);
        }
        let array =
            |(name, shards): (&str, _)| Ok((name.into(), ShardedArray::new(name, folder, shards)?));
        let sharded = Arc::new(shards.into_iter().map(array).collect::<Result<_, StorageError>>()?);
        Ok(Self { files, sharded, folder: folder.name(), place: (0, 1) })
    }

    /// Checks and maps all shards now.
    pub(crate) fn open_shards(&self) -> Result<(), StorageError> {
        self.sharded.values().try_for_each(|array| array.open(0..array.len()).map(drop))
    }

    /// Whether a file or an array of this name was written.
    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
            || self.files.contains_key(&array_file(name))
            || self.sharded.contains_key(name)
    }

    /// A file's bytes.
    pub fn file(&self, name: &str) -> Result<&[u8], AppError> {
        self.shared(name).map(|bytes| &***bytes)
    }

    /// A value that [`Artifacts::json`](crate::Artifacts::json) wrote.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, AppError> {
        serde_json::from_slice(self.file(name)?).map_err(|error| unreadable(name, error))
    }

    /// The numbers that [`Artifacts::array`](crate::Artifacts::array) or
    /// [`Shards::array`](crate::Shards::array) wrote, with no copy.
    pub fn array<T: Element>(&self, name: &str) -> Result<Array<T>, AppError> {
        self.slice(name, 0..self.len(name)?)
    }

    /// Some places of an array. Only the shards that hold them are fetched.
    pub fn slice<T: Element>(
        &self,
        name: &str,
        places: Range<usize>,
    ) -> Result<Array<T>, AppError> {
        let tensor = match self.sharded.get(name) {
            Some(array) => array.open(places).map_err(AppError::new)?,
            None => self
                .whole(name)?
                .slice(places)
                .ok_or_else(|| unreadable(name, "it is too short"))?,
        };
        Array::new(tensor).map_err(|cause| unreadable(name, cause))
    }

    /// Divides the places of an array among the processes that have opened this generation from
    /// shared storage. Everywhere else, all places are this process's.
    pub fn placement(&self, name: &str) -> Result<Placement, AppError> {
        let shards = self.sharded.get(name).map_or_else(Vec::new, ShardedArray::starts);
        Ok(Placement::new(&shards, self.len(name)?, self.place))
    }

    fn len(&self, name: &str) -> Result<usize, AppError> {
        self.sharded.get(name).map_or_else(|| Ok(self.whole(name)?.len()), |array| Ok(array.len()))
    }

    fn whole(&self, name: &str) -> Result<Tensor, AppError> {
        Tensor::read(self.shared(&array_file(name))?.clone(), name)
            .map_err(|it| unreadable(name, it))
    }

    fn shared(&self, name: &str) -> Result<&SharedBytes, AppError> {
        self.files.get(name).ok_or_else(|| unreadable(name, "there is no such file"))
    }
}

/// Between processes a generation is its files, each on a 64-byte boundary, and then their names
/// and places, and last the length of that list. A sharded array becomes one file, and one that
/// cannot be read is left out.
impl Payload for Generation {
    fn to_bytes(&self) -> Dense<u8> {
        let joined = Vec::from_iter(self.sharded.iter().filter_map(|(name, array)| {
            let tensor = array.open(0..array.len()).ok()?;
            Some((
                array_file(name),
                header(name, tensor.dtype, tensor.range.len(), (64, 0)),
                tensor,
            ))
        }));
        let joined =
            joined.iter().map(|(name, head, it)| (name, &head[..], &it.bytes[it.range.clone()]));
        let files =
            self.files.iter().map(|(name, bytes)| (name, &[][..], &bytes[..])).chain(joined);
        let mut end = 0_usize;
        let places = files.clone().map(|(name, head, rest)| {
            let start = end.next_multiple_of(64);
            end = start + head.len() + rest.len();
            (name, start..end)
        });
        let places: Vec<_> = places.collect();
        let mut list = bincode::serialize(&places).expect("names are plain data");
        list.extend(list.len().to_le_bytes());
        Dense::build(end + list.len(), |all| {
            for ((_, place), (_, head, rest)) in places.into_iter().zip(files) {
                let (front, back) = all[place].split_at_mut(head.len());
                front.copy_from_slice(head);
                back.copy_from_slice(rest);
            }
            all[end..].copy_from_slice(&list);
        })
    }

    fn from_bytes(all: Dense<u8>) -> Self {
        let (rest, length) = all.split_last_chunk().expect("the list's length comes last");
        let list = &rest[rest.len() - usize::from_le_bytes(*length)..];
        let places: Vec<(String, Range<usize>)> =
            bincode::deserialize(list).expect("peers run the same version");
        let file = |(name, place)| (name, Arc::new(Part(all.clone(), place)) as SharedBytes);
        let files = places.into_iter().map(file).collect();
        Self { files, sharded: Arc::default(), folder: None, place: (0, 1) }
    }
}

struct Part(Dense<u8>, Range<usize>);

impl Deref for Part {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> AppError {
    AppError::new(format_args!("cannot read {name} of the generation: {cause}"))
}
