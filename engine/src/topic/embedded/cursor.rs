//! Following the embedded log, whichever process writes it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::database::{Database, Fault};
use super::signal::Signal;
use crate::topic::{Block, Cursor, TopicError};

/// A writer may die between its commit and its signal.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct LogCursor {
    file: PathBuf,
    database: Database,
    due: u64,
    /// The version of the file in which nothing more was found.
    exhausted: Option<i64>,
    signal: Signal,
}

impl LogCursor {
    pub fn open(file: &Path, due: u64) -> Result<Self, TopicError> {
        let database = Database::open(file).map_err(|fault| fault.at(file))?;
        Ok(Self { file: file.into(), database, due, exhausted: None, signal: Signal::open(file) })
    }

    fn next(&mut self) -> Result<Option<Block>, Fault> {
        let version = self.database.version()?;
        if self.exhausted == Some(version) {
            return Ok(None);
        }
        let block = self.database.block_from(self.due)?;
        match &block {
            Some(block) => self.due = block.end(),
            None => self.exhausted = Some(version),
        }
        Ok(block)
    }
}

impl Cursor for LogCursor {
    fn poll(&mut self, wait: Duration) -> Result<Option<Block>, TopicError> {
        let started = Instant::now();
        loop {
            let seen = self.signal.read();
            let block = self.next().map_err(|fault| fault.at(&self.file))?;
            let left = wait.saturating_sub(started.elapsed());
            if block.is_some() || left.is_zero() {
                return Ok(block);
            }
            self.signal.wait(seen, left.min(LONGEST_WAIT));
        }
    }

    fn dropped_before(&self, _partition: u32) -> u64 {
        self.database.kept().map_or(u64::MAX, |kept| kept.start)
    }
}
