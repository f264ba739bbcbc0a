//! Large objects, which go into a store part by part.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use object_store::buffered::BufWriter;
use object_store::{ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;

use super::client::RUNTIME;
use super::{Store, meter, with_causes};
use crate::storage::StorageError;

/// S3 wants parts of at least 5 MiB, and some stores want them all of one size.
const PART_BYTES: usize = 8 << 20;

/// An object on its way into a [`Store`].
pub(crate) struct Upload(JoinHandle<Result<(), StorageError>>);

impl Upload {
    pub fn finish(self) -> Result<(), StorageError> {
        RUNTIME.block_on(self.0).expect("storing does not panic")
    }
}

impl Store {
    /// Stores an object of any size under a name that nothing else has.
    pub fn put_new(&self, name: &str, bytes: Vec<u8>) -> Result<(), StorageError> {
        match self.local_path() {
            Some(_) => self.put(name, bytes, PutMode::Overwrite),
            None => self.start_put(name, &[&bytes])?.finish(),
        }
    }

    /// Stores `pieces` end to end. It returns once it has copied them, with few parts in memory at
    /// a time, and the caller may work on while the object is made durable. Until then a reader
    /// may find a part of it.
    pub fn start_put(&self, name: &str, pieces: &[&[u8]]) -> Result<Upload, StorageError> {
        let size = pieces.iter().map(|piece| piece.len()).sum::<usize>();
        meter::count_written(size);
        if let Some(folder) = self.local_path().filter(|_| size > PART_BYTES) {
            self.put(name, Vec::new(), PutMode::Overwrite)?;
            return self.fill(name, &folder.join(name), pieces);
        }
        let client = self.client_for(size).clone();
        let writer = BufWriter::with_capacity(client, self.path(name), PART_BYTES);
        let mut writer = writer.with_max_concurrency(2);
        for piece in pieces.iter().flat_map(|piece| piece.chunks(PART_BYTES / 8)) {
            if let Err(error) = RUNTIME.block_on(writer.write_all(piece)) {
                // A bucket keeps, and charges for, the parts of an upload that is never ended.
                _ = RUNTIME.block_on(writer.abort());
                return Err(self.failed(name, with_causes(&error)));
            }
        }
        let (store, name) = (self.clone(), name.to_owned());
        Ok(Upload(RUNTIME.spawn(async move {
            let Err(error) = writer.shutdown().await else { return Ok(()) };
            // Sent again after a lost answer, an upload's last request fails though all is stored.
            match store.clients.usual.head(&store.path(&name)).await {
                Ok(stored) if stored.size == size as u64 && store.local_path().is_none() => Ok(()),
                _ => Err(store.failed(&name, with_causes(&error))),
            }
        })))
    }

    /// Syncs a large file part by part. In one go it would fill the disk's queue, and the input
    /// topic's small syncs would wait behind all of it.
    fn fill(
        &self,
        name: &str,
        path: &std::path::Path,
        pieces: &[&[u8]],
    ) -> Result<Upload, StorageError> {
        let file =
            File::options().append(true).open(path).map_err(|error| self.failed(name, error))?;
        let (file, mut syncing) = (Arc::new(file), Upload(RUNTIME.spawn(async { Ok(()) })));
        let mut parts = pieces.iter().flat_map(|piece| piece.chunks(PART_BYTES)).peekable();
        let mut unsynced = 0;
        while let Some(part) = parts.next() {
            (&*file).write_all(part).map_err(|error| self.failed(name, error))?;
            unsynced += part.len();
            if unsynced >= PART_BYTES || parts.peek().is_none() {
                syncing.finish()?;
                let (file, store, name) = (file.clone(), self.clone(), name.to_owned());
                let sync = move || file.sync_data().map_err(|error| store.failed(&name, error));
                (syncing, unsynced) = (Upload(RUNTIME.spawn_blocking(sync)), 0);
            }
        }
        Ok(syncing)
    }
}
