//! Writes the files of a new generation.

use std::ops::Range;

use bytemuck::cast_slice;
use serde::Serialize;

use super::array::{array_file, header};
use super::mapped::PAGE;
use super::sharded::shard_file;
use super::store::Upload;
use super::{Element, FileEntry, Files, Generation, StorageError, Store};
use crate::AppError;

/// Takes the files of a new generation. Each is copied at once, so the caller may free it.
///
/// A file named `model.pmml`, or else `model.json`, is what the update topic announces as `MODEL`.
pub struct Artifacts {
    pub(crate) folder: Store,
    files: Files,
    uploads: Vec<Upload>,
    pub(crate) warnings: Vec<String>,
}

impl Artifacts {
    pub(crate) fn new(folder: Store) -> Self {
        Self { folder, files: Files::new(), uploads: Vec::new(), warnings: Vec::new() }
    }

    /// Waits until every file is durable, or has failed.
    pub(crate) fn finish(&mut self) -> Result<Files, StorageError> {
        let outcomes = Vec::from_iter(self.uploads.drain(..).map(Upload::finish));
        outcomes.into_iter().collect::<Result<(), _>>().map(|()| self.files.clone())
    }

    pub(crate) fn discard(mut self) -> Result<(), StorageError> {
        _ = self.finish();
        self.folder.delete_all()
    }

    /// Makes a generation that lives only as long as it is used.
    pub(crate) fn temporary(
        write: impl FnOnce(&mut Self) -> Result<(), AppError>,
    ) -> Result<Generation, AppError> {
        let folder = tempfile::tempdir()?;
        let store = Store::open(&folder.path().to_string_lossy(), &[]).map_err(AppError::new)?;
        let mut artifacts = Self::new(store);
        let (written, files) = (write(&mut artifacts), artifacts.finish());
        written?;
        let opened = files.and_then(|files| Generation::open(&artifacts.folder, &files));
        let mut generation = opened.map_err(AppError::new)?;
        generation.folder = None;
        Ok(generation)
    }

    /// Stores a file.
    pub fn file(&mut self, name: &str, bytes: &[u8]) -> Result<(), AppError> {
        self.store(name, &[bytes]).map_err(AppError::new)
    }

    /// Stores a value as a JSON file.
    pub fn json(&mut self, name: &str, value: &impl Serialize) -> Result<(), AppError> {
        self.file(name, &serde_json::to_vec(value).map_err(AppError::new)?)
    }

    /// Stores numbers as `<name>.safetensors`, ready to be mapped. NaN and infinity are the
    /// caller's to refuse: only it knows where they mean that training failed.
    pub fn array<T: Element>(&mut self, name: &str, numbers: &[T]) -> Result<(), AppError> {
        self.joined_array(name, [numbers])
    }

    /// As [`Self::array`] of all `pieces` end to end, such as those of the workers.
    pub fn joined_array<'a, T: Element>(
        &mut self,
        name: &str,
        pieces: impl IntoIterator<Item = &'a [T]>,
    ) -> Result<(), AppError> {
        let pieces: Vec<&[u8]> = pieces.into_iter().map(cast_slice).collect();
        self.array_of_bytes::<T>(name, &pieces)
    }

    pub(super) fn array_of_bytes<T: Element>(
        &mut self,
        name: &str,
        pieces: &[&[u8]],
    ) -> Result<(), AppError> {
        let header = header(name, T::DTYPE, pieces.iter().map(|it| it.len()).sum(), (64, 0));
        self.store(&array_file(name), &[&[&header[..]], pieces].concat()).map_err(AppError::new)
    }

    /// Stores these `places` of an array. The numbers lie within their pages as in the whole array,
    /// so that a reader can map the shards end to end.
    pub(super) fn shard<T: Element>(
        &mut self,
        name: &str,
        places: Range<usize>,
        pieces: &[&[T]],
    ) -> Result<(), AppError> {
        let [offset, bytes] = [places.start, places.len()].map(|it| it * size_of::<T>());
        // A small shard is copied, which costs less than its padding would.
        let alignment = if bytes < 4 * PAGE { (64, 0) } else { (PAGE, offset) };
        let header = header(name, T::DTYPE, bytes, alignment);
        let pieces = [&header[..]].into_iter().chain(pieces.iter().map(|it| cast_slice(it)));
        self.store(&shard_file(name, &places), &Vec::from_iter(pieces)).map_err(AppError::new)?;
        crate::fail::point("shard-written");
        Ok(())
    }

    /// Lists the files that another process has stored in the same folder.
    pub(crate) fn adopt(&mut self, files: Files) {
        self.files.extend(files);
    }

    /// Tells the user something about the model, in the log and in the manifest.
    pub fn warn(&mut self, warning: impl ToString) {
        tracing::warn!("{}", self.warnings.push_mut(warning.to_string()));
    }

    fn store(&mut self, name: &str, pieces: &[&[u8]]) -> Result<(), StorageError> {
        self.uploads.push(self.folder.start_put(name, pieces)?);
        self.files.insert(name.to_owned(), FileEntry::of(pieces));
        Ok(())
    }
}
