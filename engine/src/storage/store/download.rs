//! Reads objects. A download goes on for as long as bytes come, and resumes where it broke off.

use std::fs::File;
use std::io::{Seek, Write};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::{GetOptions, GetRange, GetResult, GetResultPayload, ObjectStoreExt};

use super::{Store, meter};
use crate::storage::StorageError;

/// A download fails after so many requests in a row that brought no byte.
const FRUITLESS_REQUESTS: u32 = 2;

impl Store {
    pub fn get(&self, name: &str) -> Result<Bytes, StorageError> {
        let object = self.request(name)?;
        if matches!(object.payload, GetResultPayload::File(..)) {
            return self.run(name, object.bytes());
        }
        let mut bytes = Vec::new();
        self.download(name, object, &mut bytes).map(|()| bytes.into())
    }

    /// The object as an open file: itself on a local disk, otherwise a nameless copy.
    pub fn open_file(&self, name: &str) -> Result<File, StorageError> {
        let object = self.request(name)?;
        if let GetResultPayload::File(file, _) = object.payload {
            return Ok(file);
        }
        let mut file = tempfile::tempfile().map_err(|error| self.failed(name, error))?;
        self.download(name, object, &mut file)?;
        file.rewind().map_err(|error| self.failed(name, error))?;
        Ok(file)
    }

    fn request(&self, name: &str) -> Result<GetResult, StorageError> {
        let object = self.run(name, self.clients.usual.get(&self.path(name)))?;
        meter::count_read(object.meta.size);
        Ok(object)
    }

    /// The client resumes by itself too, but only in a request's first seconds.
    fn download(
        &self,
        name: &str,
        object: GetResult,
        out: &mut dyn Write,
    ) -> Result<(), StorageError> {
        let (meta, mut chunks) = (object.meta.clone(), object.into_stream());
        let (mut received, mut fruitless) = (0, 0);
        loop {
            let cause = match self.run(name, chunks.try_next()) {
                Ok(Some(chunk)) => {
                    out.write_all(&chunk).map_err(|error| self.failed(name, error))?;
                    (received, fruitless) = (received + chunk.len() as u64, 0);
                    continue;
                }
                _ if received >= meta.size => return Ok(()),
                Ok(None) => {
                    self.failed(name, format_args!("it ended at byte {received} of {}", meta.size))
                }
                Err(cause) => cause,
            };
            fruitless += 1;
            if fruitless > FRUITLESS_REQUESTS {
                return Err(cause);
            }
            let range = Some(GetRange::Bounded(received..meta.size));
            let options = GetOptions { range, ..GetOptions::default() };
            let rest = self.run(name, self.clients.usual.get_opts(&self.path(name), options))?;
            if rest.meta.e_tag != meta.e_tag {
                return Err(self.failed(name, "it was replaced while it was being read"));
            }
            chunks = rest.into_stream();
        }
    }
}
