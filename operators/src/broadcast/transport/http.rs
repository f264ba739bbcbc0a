//! A source writes its blocks to a local folder and serves them at its listed port. A block that
//! cannot be had that way is asked for on the side channel.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::block_client::BlockClient;
use super::block_server::{self, Access, BlockServer};
use crate::broadcast::BroadcastStats;
use crate::broadcast::assembly::Assembly;
use crate::broadcast::manager::{Manager, RunningTransport};
use crate::cluster::{Altered, MAX_STRANGERS, Mesh, TeamConfig, Watch};

const FOLDER_PREFIX: &str = "gemsbok-broadcast-";

type Wanted = (Arc<Assembly>, u32);

pub(super) struct Http {
    folder: PathBuf,
    /// Tells other processes that the folder is in use, however old it is.
    _lock: File,
    access: Access,
    watch: Arc<Watch>,
    server: BlockServer,
    hosts: Vec<String>,
    /// The queue of the thread that fetches from each process.
    fetchers: Mutex<Vec<Sender<Wanted>>>,
}

impl Http {
    pub fn start(
        config: &TeamConfig,
        listener: TcpListener,
        mesh: &Mesh,
        stats: BroadcastStats,
    ) -> io::Result<Self> {
        let parent = config.broadcast.folder.clone().unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&parent)?;
        remove_abandoned(&parent, config.broadcast.time_to_live)?;
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(parent)?.keep();
        let lock = File::open(&folder)?;
        lock.lock()?;
        let connections = MAX_STRANGERS + config.hosts.len();
        let (access, watch) = (Access::new(mesh), Arc::clone(&mesh.watch));
        let server =
            BlockServer::start(listener, connections, folder.clone(), access.clone(), stats)?;
        let (hosts, fetchers) = (config.hosts.clone(), Mutex::default());
        Ok(Self { folder, _lock: lock, access, watch, server, hosts, fetchers })
    }
}

impl RunningTransport for Http {
    fn attach(&self, manager: &Arc<Manager>) {
        for (process, host) in self.hosts.iter().cloned().enumerate() {
            let (queue, wanted) = channel::<Wanted>();
            let (manager, watch) = (Arc::clone(manager), Arc::clone(&self.watch));
            let client = BlockClient::new(host, self.access.clone());
            self.fetchers.lock().push(queue);
            thread::spawn(move || {
                for (copy, block) in wanted {
                    let get = || {
                        let mut body = client.get(copy.id, block)?;
                        manager.receive(process, false, &mut body)?;
                        io::copy(&mut body, &mut io::sink())
                    };
                    // The server closes a connection that was idle, hence the second try.
                    match get().or_else(|error| if is_altered(&error) { Err(error) } else { get() })
                    {
                        Ok(_) => {}
                        Err(error) if is_altered(&error) => watch.lost(process, &error),
                        Err(_) => manager.ask_source(&copy, block),
                    }
                }
            });
        }
    }

    fn fetch(&self, _manager: &Manager, copy: &Arc<Assembly>, blocks: Vec<u32>) {
        for block in blocks {
            let source = copy.blocks[block as usize].source;
            _ = self.fetchers.lock()[source].send((Arc::clone(copy), block));
        }
    }

    fn publish(&self, manager: &Manager, copy: &Assembly, blocks: Vec<u32>) {
        let write = |block| {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            copy.send(block, manager.settings.compress, &mut file)?;
            file.persist(self.folder.join(block_server::file_name(copy.id, block)))?;
            io::Result::Ok(())
        };
        if let Err(error) = blocks.into_iter().try_for_each(write) {
            tracing::warn!("cannot write blocks to {}: {error}", self.folder.display());
        }
    }

    fn forget(&self, variable: u64) {
        let prefix = format!("{variable}-");
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if file.file_name().to_string_lossy().starts_with(&prefix) {
                _ = fs::remove_file(file.path());
            }
        }
    }

    fn close(&self) {
        self.server.stop();
        self.fetchers.lock().clear();
        _ = fs::remove_dir_all(&self.folder);
    }
}

fn remove_abandoned(parent: &Path, time_to_live: Duration) -> io::Result<()> {
    for folder in fs::read_dir(parent)?.flatten() {
        let age = || folder.metadata().ok()?.modified().ok()?.elapsed().ok();
        if folder.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && age().is_some_and(|age| age > time_to_live)
            && File::open(folder.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(folder.path());
        }
    }
    Ok(())
}

fn is_altered(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Altered>())
}
