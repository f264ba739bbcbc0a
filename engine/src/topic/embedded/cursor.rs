//! Following the embedded log, whichever process writes it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::database::{Database, Fault};
use crate::topic::{Block, Cursor, TopicError};

pub(super) struct LogCursor {
    file: PathBuf,
    database: Database,
    due: u64,
    /// The version of the file in which nothing more was found.
    exhausted: Option<i64>,
    last_block: Instant,
}

impl LogCursor {
    pub fn open(file: &Path, due: u64) -> Result<Self, TopicError> {
        let database = Database::open(file).map_err(|fault| fault.at(file))?;
        Ok(Self { file: file.into(), database, due, exhausted: None, last_block: Instant::now() })
    }

    fn next(&mut self) -> Result<Option<Block>, Fault> {
        let version = self.database.version()?;
        if self.exhausted == Some(version) {
            return Ok(None);
        }
        let block = self.database.block_from(self.due)?;
        match &block {
            Some(block) => (self.due, self.last_block) = (block.end(), Instant::now()),
            None => self.exhausted = Some(version),
        }
        Ok(block)
    }

    /// SQLite cannot wake another process, so the cursor looks: less often as the log stays quiet.
    fn pause(&self) -> Duration {
        let quiet = self.last_block.elapsed();
        Duration::from_micros(match quiet.as_millis() {
            0..50 => 250,
            50..10_000 => 1_000,
            _ => 4_000,
        })
    }
}

impl Cursor for LogCursor {
    fn poll(&mut self, wait: Duration) -> Result<Option<Block>, TopicError> {
        let started = Instant::now();
        loop {
            let block = self.next().map_err(|fault| fault.at(&self.file))?;
            let left = wait.saturating_sub(started.elapsed());
            if block.is_some() || left.is_zero() {
                return Ok(block);
            }
            std::thread::sleep(self.pause().min(left));
        }
    }
}
