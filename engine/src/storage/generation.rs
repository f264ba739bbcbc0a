//! Reads a generation: an immutable folder of files, checked and mapped.

use std::collections::BTreeMap;
use std::io::{BufReader, copy};
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;
use operators::broadcast::{Dense, Payload};
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{StorageError, Store, mapped};
use crate::AppError;

/// A file's bytes, aligned to 64: a mapping, or a copy that came from another process.
pub(crate) type SharedBytes = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

/// What a manifest says of each file, by name.
pub(crate) type Files = BTreeMap<String, FileEntry>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileEntry {
    pub bytes: u64,
    pub xxh3: String,
}

impl FileEntry {
    /// Of a file that holds `pieces` end to end.
    pub fn of(pieces: &[&[u8]]) -> Self {
        let mut hasher = Xxh3::new();
        pieces.iter().for_each(|piece| hasher.update(piece));
        Self::new(pieces.iter().map(|piece| piece.len() as u64).sum(), &hasher)
    }

    fn new(bytes: u64, hasher: &Xxh3) -> Self {
        Self { bytes, xxh3: format!("{:016x}", hasher.digest()) }
    }

    /// Opens a stored file and checks it against this entry.
    pub fn open(&self, store: &Store, name: &str) -> Result<std::fs::File, StorageError> {
        let file = store.open_file(name)?;
        // Reading, rather than hashing a mapping, keeps pages that are never used out of memory.
        let mut hasher = Xxh3::new();
        let bytes = copy(&mut BufReader::with_capacity(1 << 18, &file), &mut hasher);
        let found = Self::new(bytes.map_err(|error| store.failed(name, error))?, &hasher);
        match found {
            _ if found == *self => Ok(file),
            Self { bytes, .. } if bytes == self.bytes => {
                Err(store.damaged(name, "its checksum is wrong"))
            }
            Self { bytes, .. } => {
                Err(store.damaged(name, format_args!("it has {bytes} bytes, not {}", self.bytes)))
            }
        }
    }
}

/// The files that one build wrote through [`Artifacts`](crate::Artifacts). Cheap to clone.
#[derive(Clone)]
pub struct Generation {
    pub(crate) files: BTreeMap<String, SharedBytes>,
}

impl Generation {
    pub(crate) fn open(folder: &Store, files: &Files) -> Result<Self, StorageError> {
        let open = |(name, entry): (&String, &FileEntry)| {
            let mapping = mapped::map(&entry.open(folder, name)?)
                .map_err(|error| folder.failed(name, error))?;
            Ok((name.clone(), Arc::new(mapping) as SharedBytes))
        };
        Ok(Self { files: files.iter().map(open).collect::<Result<_, _>>()? })
    }

    /// Whether a file or an array of this name was written.
    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name) || self.files.contains_key(&array_file(name))
    }

    /// A file's bytes.
    pub fn file(&self, name: &str) -> Result<&[u8], AppError> {
        self.shared(name).map(|bytes| &***bytes)
    }

    /// A value that [`Artifacts::json`](crate::Artifacts::json) wrote.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, AppError> {
        serde_json::from_slice(self.file(name)?).map_err(|error| unreadable(name, error))
    }

    /// The numbers that [`Artifacts::array`](crate::Artifacts::array) wrote, with no copy.
    pub fn array<T: Element>(&self, name: &str) -> Result<Array<T>, AppError> {
        let bytes = self.shared(&array_file(name))?.clone();
        let (header, metadata) =
            SafeTensors::read_metadata(&bytes).map_err(|error| unreadable(name, error))?;
        let tensor = metadata.info(name).filter(|tensor| tensor.dtype == T::DTYPE);
        let (start, end) = tensor
            .ok_or_else(|| unreadable(name, "it holds numbers of another type"))?
            .data_offsets;
        let range = 8 + header + start..8 + header + end;
        bytemuck::try_cast_slice::<u8, T>(&bytes[range.clone()])
            .map_err(|error| unreadable(name, error))?;
        Ok(Array { bytes, range, element: PhantomData })
    }

    fn shared(&self, name: &str) -> Result<&SharedBytes, AppError> {
        self.files.get(name).ok_or_else(|| unreadable(name, "there is no such file"))
    }
}

/// Between processes a generation is its files, each on a 64-byte boundary, and then their names
/// and places, and last the length of that list.
impl Payload for Generation {
    fn to_bytes(&self) -> Dense<u8> {
        let mut end = 0_usize;
        let places = self.files.iter().map(|(name, bytes)| {
            let start = end.next_multiple_of(64);
            end = start + bytes.len();
            (name, start..end)
        });
        let places: Vec<_> = places.collect();
        let mut list = bincode::serialize(&places).expect("names are plain data");
        list.extend(list.len().to_le_bytes());
        Dense::build(end + list.len(), |all| {
            places
                .into_iter()
                .for_each(|(name, place)| all[place].copy_from_slice(&self.files[name]));
            all[end..].copy_from_slice(&list);
        })
    }

    fn from_bytes(all: Dense<u8>) -> Self {
        let (rest, length) = all.split_last_chunk().expect("the list's length comes last");
        let list = &rest[rest.len() - usize::from_le_bytes(*length)..];
        let places: Vec<(String, Range<usize>)> =
            bincode::deserialize(list).expect("peers run the same version");
        let file = |(name, place)| (name, Arc::new(Part(all.clone(), place)) as SharedBytes);
        Self { files: places.into_iter().map(file).collect() }
    }
}

struct Part(Dense<u8>, Range<usize>);

impl Deref for Part {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

pub(super) fn array_file(name: &str) -> String {
    format!("{name}.safetensors")
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> AppError {
    AppError::new(format_args!("cannot read {name} of the generation: {cause}"))
}

/// A mapped slice of numbers, aligned to 64 bytes. Cheap to clone; keeps its file alive.
///
/// Dereferencing is a virtual call, so take the slice once outside a hot loop.
#[derive(Clone)]
pub struct Array<T> {
    bytes: SharedBytes,
    range: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Element> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.range.clone()])
    }
}

/// The types of number that an [`Array`] can hold: the fixed-width integers, `f32` and `f64`.
pub trait Element: Pod + sealed::Typed {}

mod sealed {
    pub trait Typed {
        const DTYPE: safetensors::Dtype;
    }
}

macro_rules! elements {
    ($($number:ty => $dtype:ident),*) => {$(
        impl sealed::Typed for $number {
            const DTYPE: Dtype = Dtype::$dtype;
        }
        impl Element for $number {}
    )*};
}
elements!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64, f32 => F32, f64 => F64);
