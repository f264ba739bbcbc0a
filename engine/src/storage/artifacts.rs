//! Writes the files of a new generation.

use std::io::Read;

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use super::generation::array_file;
use super::{Element, FileEntry, Files, Generation, StorageError, Store};
use crate::AppError;

/// Takes the files of a new generation. Each is stored at once, so the caller may free it.
///
/// A file named `model.pmml`, or else `model.json`, is what the update topic announces as `MODEL`.
pub struct Artifacts {
    pub(crate) folder: Store,
    pub(crate) files: Files,
    pub(crate) warnings: Vec<String>,
}

impl Artifacts {
    pub(crate) fn new(folder: Store) -> Self {
        Self { folder, files: Files::new(), warnings: Vec::new() }
    }

    /// Makes a generation that lives only as long as it is used.
    pub fn temporary(
        write: impl FnOnce(&mut Self) -> Result<(), AppError>,
    ) -> Result<Generation, AppError> {
        let folder = tempfile::tempdir()?;
        let store = Store::open(&folder.path().to_string_lossy(), &[]).map_err(AppError::new)?;
        let mut artifacts = Self::new(store);
        write(&mut artifacts)?;
        Generation::open(&artifacts.folder, &artifacts.files).map_err(AppError::new)
    }

    /// Stores a file.
    pub fn file(&mut self, name: &str, bytes: &[u8]) -> Result<(), AppError> {
        self.store(name, &[], bytes).map_err(AppError::new)
    }

    /// Stores a value as a JSON file.
    pub fn json(&mut self, name: &str, value: &impl Serialize) -> Result<(), AppError> {
        self.file(name, &serde_json::to_vec(value).map_err(AppError::new)?)
    }

    /// Stores numbers as `<name>.safetensors`, ready to be mapped. NaN and infinity are the
    /// caller's to refuse: only it knows where they mean that training failed.
    pub fn array<T: Element>(&mut self, name: &str, numbers: &[T]) -> Result<(), AppError> {
        let data: &[u8] = bytemuck::cast_slice(numbers);
        let tensor = serde_json::json!({ "dtype": T::DTYPE, "shape": [numbers.len()], "data_offsets": [0, data.len()] });
        let description = serde_json::json!({ name: tensor }).to_string();
        // The format allows trailing spaces, which here put the numbers on a cache line.
        let padded = (description.len() + 8).next_multiple_of(64) - 8;
        let header =
            [&(padded as u64).to_le_bytes(), format!("{description:padded$}").as_bytes()].concat();
        self.store(&array_file(name), &header, data).map_err(AppError::new)
    }

    /// Tells the user something about the model, in the log and in the manifest.
    pub fn warn(&mut self, warning: impl ToString) {
        tracing::warn!("{}", self.warnings.push_mut(warning.to_string()));
    }

    fn store(&mut self, name: &str, header: &[u8], data: &[u8]) -> Result<(), StorageError> {
        let mut hasher = Xxh3::new();
        hasher.update(header);
        hasher.update(data);
        self.folder.put_from(name, header.chain(data))?;
        self.files
            .insert(name.to_owned(), FileEntry::of((header.len() + data.len()) as u64, &hasher));
        Ok(())
    }
}
