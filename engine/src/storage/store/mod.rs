//! A blocking view of one folder of an object store.

mod client;
mod upload;

use std::fmt::Display;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use self::client::client;
pub(super) use self::upload::Upload;
use super::{FORMAT, StorageError};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime =
        Builder::new_multi_thread().worker_threads(1).thread_name("storage").enable_all().build();
    runtime.expect("the system allows one more thread")
});

/// A folder on a disk or in a bucket. A [`put`](Self::put) is atomic, and durable when it returns.
#[derive(Clone)]
pub(crate) struct Store {
    objects: Arc<dyn ObjectStore>,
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
                let path = std::path::absolute(location).map_err(|error| unusable(&error))?;
                Url::from_directory_path(path).map_err(|()| unusable(&"it is not a path"))?
            }
        };
        let objects = client(&url, options).map_err(|error| unusable(&error))?;
        let root = Path::from_url_path(url.path()).map_err(|error| unusable(&error))?;
        Ok(Self { objects, root, url, options: options.into() })
    }

    /// Opens another path or URL with this store's options.
    pub fn elsewhere(&self, location: &str) -> Result<Self, StorageError> {
        Self::open(location, &self.options)
    }

    /// The store of a folder within this one.
    pub fn folder(&self, name: &str) -> Self {
        Self { root: self.path(name), url: self.url_of(name), ..self.clone() }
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

    pub fn get(&self, name: &str) -> Result<Bytes, StorageError> {
        self.run(name, async { self.objects.get(&self.path(name)).await?.bytes().await })
    }

    /// The object as an open file: itself on a local disk, otherwise a nameless copy.
    pub fn open_file(&self, name: &str) -> Result<File, StorageError> {
        let object = self.run(name, self.objects.get(&self.path(name)))?;
        let mut chunks = match object.payload {
            GetResultPayload::File(file, _) => return Ok(file),
            GetResultPayload::Stream(chunks) => chunks,
        };
        let mut file = tempfile::tempfile().map_err(|error| self.failed(name, error))?;
        while let Some(chunk) = self.run(name, chunks.try_next())? {
            file.write_all(&chunk).map_err(|error| self.failed(name, error))?;
        }
        file.rewind().map_err(|error| self.failed(name, error))?;
        Ok(file)
    }

    pub fn put(&self, name: &str, bytes: Vec<u8>, mode: PutMode) -> Result<(), StorageError> {
        self.run(name, self.objects.put_opts(&self.path(name), bytes.into(), mode.into())).map(drop)
    }

    pub fn get_json<T: DeserializeOwned>(&self, name: &str) -> Result<T, StorageError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let bytes = self.get(name)?;
        let Version { format } =
            serde_json::from_slice(&bytes).map_err(|error| self.damaged(name, error))?;
        if format > FORMAT {
            return Err(StorageError::Newer { path: self.shown(name), found: format });
        }
        serde_json::from_slice(&bytes).map_err(|error| self.damaged(name, error))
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
        let objects: Vec<_> = self.run("", self.objects.list(Some(&self.root)).try_collect())?;
        let relative =
            |path: &Path| Some(path.prefix_match(&self.root)?.collect::<Path>().to_string());
        let mut names: Vec<String> =
            objects.iter().filter_map(|object| relative(&object.location)).collect();
        names.sort();
        Ok(names)
    }

    /// The names of the folders directly in this one.
    pub fn folders(&self) -> Result<Vec<String>, StorageError> {
        let listing = self.run("", self.objects.list_with_delimiter(Some(&self.root)))?;
        Ok(listing.common_prefixes.iter().filter_map(Path::filename).map(String::from).collect())
    }

    /// Deletes an object, if it is there.
    pub fn delete(&self, name: &str) -> Result<(), StorageError> {
        match self.run(name, self.objects.delete(&self.path(name))) {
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
        let paths = self.objects.list(Some(&self.root)).map_ok(|object| object.location).boxed();
        self.run("", async { self.objects.delete_stream(paths).try_collect::<Vec<_>>().await })
            .map(drop)
    }

    pub fn damaged(&self, name: &str, cause: impl Display) -> StorageError {
        StorageError::Damaged { path: self.shown(name), cause: cause.to_string() }
    }

    pub fn failed(&self, name: &str, cause: impl Display) -> StorageError {
        StorageError::Failed { path: self.shown(name), cause: cause.to_string() }
    }

    fn shown(&self, name: &str) -> String {
        self.local_path()
            .map_or_else(|| self.url_of(name).into(), |path| path.join(name).display().to_string())
    }

    fn path(&self, name: &str) -> Path {
        self.root.parts().chain(Path::from(name).parts()).collect()
    }

    fn run<T>(
        &self,
        name: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, StorageError> {
        RUNTIME.block_on(request).map_err(|error| match error {
            object_store::Error::NotFound { .. } => {
                StorageError::Missing { path: self.shown(name) }
            }
            object_store::Error::AlreadyExists { .. } => {
                StorageError::Taken { path: self.shown(name) }
            }
            other => self.failed(name, other),
        })
    }
}
