//! A blocking view of one folder of an object store.

mod client;
mod download;
mod meter;
#[cfg(test)]
mod tests;
mod upload;

use std::error::Error;
use std::fmt::Display;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use self::client::{Clients, RUNTIME};
pub(crate) use self::meter::bytes_moved;
pub(super) use self::upload::Upload;
use crate::error::StorageError;
use crate::limits::FORMAT;

/// A slow link may take longer over a larger body than a store may otherwise be silent.
const LARGE_BODY_BYTES: usize = 256 << 10;

/// A folder on a disk or in a bucket. A [`put`](Self::put) is atomic, and durable when it returns.
#[derive(Clone)]
pub(crate) struct Store {
    clients: Clients,
    root: Path,
    url: Url,
    options: Arc<[(String, String)]>,
}

/// Every JSON object in storage starts with the version of its format.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Store {
    /// Opens a path or URL; `options` go to the client of a remote store.
    pub fn open(location: &str, options: &[(String, String)]) -> Result<Self, StorageError> {
        let unusable = |cause: &dyn Display| StorageError::Location {
            location: location.into(),
            cause: cause.to_string(),
        };
        let url = match Url::parse(location) {
            Ok(url) => url,
            Err(_) => {
                let path = resolved(location).map_err(|error| unusable(&error))?;
                Url::from_directory_path(path).map_err(|()| unusable(&"it is not a path"))?
            }
        };
        let clients =
            Clients::new(&url, options).map_err(|error| unusable(&with_causes(&*error)))?;
        let root = Path::from_url_path(url.path()).map_err(|error| unusable(&error))?;
        Ok(Self { clients, root, url, options: options.into() })
    }

    /// Opens another path or URL with this store's options.
    pub fn elsewhere(&self, location: &str) -> Result<Self, StorageError> {
        Self::open(location, &self.options)
    }

    /// The store of a folder within this one.
    pub fn folder(&self, name: &str) -> Self {
        Self { root: self.path(name), url: self.url_of(name), ..self.clone() }
    }

    /// The folder's own name, without its path.
    pub fn name(&self) -> Option<String> {
        self.root.filename().map(String::from)
    }

    pub fn url_of(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{name}", self.url.path().trim_end_matches('/')));
        url
    }

    /// Where the folder is on this machine's disk, if it is.
    pub fn local_path(&self) -> Option<PathBuf> {
        self.url.to_file_path().ok().filter(|_| self.url.scheme() == "file")
    }

    pub fn put(&self, name: &str, bytes: Vec<u8>, mode: PutMode) -> Result<(), StorageError> {
        meter::count_written(bytes.len());
        let client = self.client_for(bytes.len());
        self.run(name, client.put_opts(&self.path(name), bytes.into(), mode.into())).map(drop)
    }

    pub fn get_json<T: DeserializeOwned>(&self, name: &str) -> Result<T, StorageError> {
        self.parse_json(name, &self.get(name)?)
    }

    pub(super) fn parse_json<T: DeserializeOwned>(
        &self,
        name: &str,
        bytes: &[u8],
    ) -> Result<T, StorageError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let Version { format } =
            serde_json::from_slice(bytes).map_err(|error| self.damaged(name, error))?;
        if format > FORMAT {
            return Err(StorageError::Newer { path: self.shown(name), found: format });
        }
        serde_json::from_slice(bytes).map_err(|error| self.damaged(name, error))
    }

    /// As [`Self::get_json`], for an object that need not exist.
    pub fn find_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StorageError> {
        match self.get_json(name) {
            Err(StorageError::Missing { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn put_json(
        &self,
        name: &str,
        content: &impl Serialize,
        mode: PutMode,
    ) -> Result<(), StorageError> {
        let json = serde_json::to_vec(&Versioned { format: FORMAT, content });
        self.put(name, json.map_err(|error| self.failed(name, error))?, mode)
    }

    /// The sorted names of all objects in this folder and below, relative to it.
    pub fn list(&self) -> Result<Vec<String>, StorageError> {
        let objects: Vec<_> =
            self.run("", self.clients.usual.list(Some(&self.root)).try_collect())?;
        let relative =
            |path: &Path| Some(path.prefix_match(&self.root)?.collect::<Path>().to_string());
        let mut names: Vec<String> =
            objects.iter().filter_map(|object| relative(&object.location)).collect();
        names.sort();
        Ok(names)
    }

    /// The names of the folders directly in this one.
    pub fn folders(&self) -> Result<Vec<String>, StorageError> {
        let listing = self.run("", self.clients.usual.list_with_delimiter(Some(&self.root)))?;
        Ok(listing.common_prefixes.iter().filter_map(Path::filename).map(String::from).collect())
    }

    /// Deletes an object, if it is there.
    pub fn delete(&self, name: &str) -> Result<(), StorageError> {
        match self.run(name, self.clients.usual.delete(&self.path(name))) {
            Err(StorageError::Missing { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    /// Deletes this folder with all in it.
    pub fn delete_all(&self) -> Result<(), StorageError> {
        // Listings hide the half-written files that a crash leaves on a disk.
        if let Some(path) = self.local_path() {
            return match std::fs::remove_dir_all(path) {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    Err(self.failed("", error))
                }
                _ => Ok(()),
            };
        }
        let objects = &self.clients.usual;
        let paths = objects.list(Some(&self.root)).map_ok(|object| object.location).boxed();
        let delete = async {
            let mut outcomes = objects.delete_stream(paths);
            while let Some(outcome) = outcomes.next().await {
                // A delete that the client sent twice finds nothing the second time.
                if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                    outcome?;
                }
            }
            // HDFS has real folders, which would stay listed. Elsewhere there is nothing to delete.
            _ = objects.delete(&self.root).await;
            Ok(())
        };
        self.run("", delete)
    }

    /// The bytes that may still be written, if the folder is on this machine's disk.
    pub fn free_bytes(&self) -> Option<u64> {
        let disk = self.local_path()?.ancestors().find_map(|it| rustix::fs::statvfs(it).ok())?;
        let blocks =
            if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        // Some file systems tell no size at all.
        (disk.f_blocks > 0).then(|| blocks.saturating_mul(disk.f_frsize))
    }

    pub fn damaged(&self, name: &str, cause: impl Display) -> StorageError {
        StorageError::Damaged { path: self.shown(name), cause: cause.to_string() }
    }

    pub fn failed(&self, name: &str, cause: impl Display) -> StorageError {
        StorageError::Failed { path: self.shown(name), cause: cause.to_string() }
    }

    pub fn shown(&self, name: &str) -> String {
        self.local_path()
            .map_or_else(|| self.url_of(name).into(), |path| path.join(name).display().to_string())
    }

    fn path(&self, name: &str) -> Path {
        self.root.parts().chain(Path::from(name).parts()).collect()
    }

    fn client_for(&self, bytes: usize) -> &Arc<dyn ObjectStore> {
        if bytes > LARGE_BODY_BYTES { &self.clients.upload } else { &self.clients.usual }
    }

    fn run<T>(
        &self,
        name: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, StorageError> {
        RUNTIME.block_on(request).map_err(|error| {
            let cause = with_causes(&error);
            match error {
                // A 404 for the bucket says nothing of the object.
                object_store::Error::NotFound { .. }
                    if !["NoSuchBucket", "ContainerNotFound", "NoSuchUpload"]
                        .iter()
                        .any(|code| cause.contains(code)) =>
                {
                    StorageError::Missing { path: self.shown(name) }
                }
                object_store::Error::AlreadyExists { .. } => {
                    StorageError::Taken { path: self.shown(name) }
                }
                _ => self.failed(name, cause),
            }
        })
    }
}

/// The client's own message stops short of what went wrong, such as a refused connection.
fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// An absolute path with no `..`, which a store's paths may not hold.
fn resolved(path: &str) -> std::io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            // After a link, `..` is the parent of its target.
            resolved = resolved.canonicalize().unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    Ok(resolved)
}
