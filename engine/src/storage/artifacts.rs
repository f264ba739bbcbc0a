//! Writes the files of a new generation.

use serde::Serialize;

use super::generation::array_file;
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
        files.and_then(|files| Generation::open(&artifacts.folder, &files)).map_err(AppError::new)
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
        let pieces: Vec<&[u8]> = pieces.into_iter().map(bytemuck::cast_slice).collect();
        let bytes: usize = pieces.iter().map(|piece| piece.len()).sum();
        let tensor = serde_json::json!({ "dtype": T::DTYPE, "shape": [bytes / size_of::<T>()], "data_offsets": [0, bytes] });
        let description = serde_json::json!({ name: tensor }).to_string();
        // The format allows trailing spaces, which here put the numbers on a cache line.
        let padded = (description.len() + 8).next_multiple_of(64) - 8;
        let header =
            [&(padded as u64).to_le_bytes(), format!("{description:padded$}").as_bytes()].concat();
        self.store(&array_file(name), &[&[&header[..]], &pieces[..]].concat())
            .map_err(AppError::new)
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
