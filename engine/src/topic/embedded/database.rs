//! One connection to a log's file, and all of its SQL.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};

use super::row::Row;
use crate::topic::{Block, TopicError};

const FORMAT_VERSION: i64 = 1;

/// `log.start` is the first kept offset. It carries the offsets on when no block is left.
const SCHEMA: &str = "
    CREATE TABLE log (start INTEGER NOT NULL) STRICT;
    INSERT INTO log VALUES (0);
    CREATE TABLE blocks (
        stop INTEGER PRIMARY KEY,
        records INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        body BLOB NOT NULL
    ) STRICT;";

/// Trimming goes in steps of this size, so that it needs little room and writers get their turns.
const TRIM_STEP_BYTES: i64 = 1 << 20;
const PAGE_BYTES: i64 = 8192;

const LOCK_PAUSE: Duration = Duration::from_micros(500);
/// How long a statement waits for another connection's lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

thread_local! {
    /// SQLite's busy handler takes no argument, so its deadline is the thread's.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    static WAITING_SINCE: Cell<Instant> = Cell::new(Instant::now());
}

/// Whether to try for a lock again.
fn await_lock(tries: i32) -> bool {
    if tries == 0 {
        WAITING_SINCE.set(Instant::now());
    }
    std::thread::sleep(LOCK_PAUSE);
    Instant::now() < DEADLINE.get().unwrap_or(WAITING_SINCE.get() + LOCK_PATIENCE)
}

/// Runs `work`, in which no wait for a lock outlasts `deadline`.
pub(super) fn with_deadline<T>(deadline: Instant, work: impl FnOnce() -> T) -> T {
    DEADLINE.set(Some(deadline));
    let outcome = work();
    DEADLINE.set(None);
    outcome
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has format {0}, and this release reads format {FORMAT_VERSION}; upgrade gemsbok")]
    Newer(i64),
    #[error("the records just before offset {0} are damaged; restore the folder from a backup")]
    Damaged(u64),
    #[error("another program keeps reading it, so trimmed records cannot be overwritten yet")]
    Pinned,
    #[error("another process holds its lock; a layer may be paused or stuck")]
    Locked,
}

impl Fault {
    pub fn at(self, file: &Path) -> TopicError {
        if let Self::Sqlite(error) = &self
            && error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
        {
            return Self::Locked.at(file);
        }
        let lasting = match &self {
            Self::Sqlite(error) => !matches!(
                error.sqlite_error_code(),
                Some(
                    ErrorCode::DiskFull
                        | ErrorCode::SystemIoFailure
                        | ErrorCode::CannotOpen
                        | ErrorCode::FileLockingProtocolFailed
                        | ErrorCode::OutOfMemory
                )
            ),
            Self::Io(error) => error.kind() != io::ErrorKind::StorageFull,
            Self::Newer(_) | Self::Damaged(_) => true,
            Self::Pinned | Self::Locked => false,
        };
        let (topic, cause) = (file.display().to_string(), self.to_string());
        if lasting {
            TopicError::Unusable { topic, cause }
        } else {
            TopicError::Unavailable { topic, cause }
        }
    }
}

/// The pages that the journal may hold before a commit also moves them into the file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Journal {
    /// Small, since the writer stalls while it moves them: about 2 ms for each megabyte.
    Short = 128,
    Long = 64_000,
}

/// With the length of journal that is set, if one is.
pub(super) struct Database(Connection, Option<Journal>);

impl Database {
    /// Creates the file if it is missing.
    pub fn open(file: &Path) -> Result<Self, Fault> {
        let folder = file.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut connection = Connection::open(file)?;
        connection.busy_handler(Some(await_lock))?;
        let (turn, mut tries) = (File::open(folder)?, 0);
        let mut format = pragma(&connection, "PRAGMA user_version")?;
        if format == 0 {
            // SQLite does not wait for its turn when it changes the journal mode.
            while let Err(refusal) = turn.try_lock() {
                match refusal {
                    fs::TryLockError::Error(error) => return Err(error.into()),
                    _ if await_lock(tries) => tries += 1,
                    _ => return Err(Fault::Locked),
                }
            }
            format = pragma(&connection, "PRAGMA user_version")?;
        }
        if format > FORMAT_VERSION {
            return Err(Fault::Newer(format));
        }
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
             PRAGMA journal_size_limit = 33554432;",
        )?;
        if format == 0 {
            connection.execute_batch(&format!(
                "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL"
            ))?;
        }
        // Another process may be reading the version, or writing in place.
        while let Err(error) = connection.execute_batch("PRAGMA journal_mode = WAL") {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !await_lock(tries) {
                return Err(error.into());
            }
            tries += 1;
        }
        if format == 0 {
            connection.execute_batch(&format!(
                "BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            ))?;
            // SQLite syncs the folder, but not the folder's own name.
            File::open(folder.join(".."))?.sync_all()?;
        }
        Ok(Self(connection, None))
    }

    /// Stands in for a connection that must be closed for a while.
    pub fn closed() -> Result<Self, Fault> {
        Ok(Self(Connection::open_in_memory()?, None))
    }

    /// Has commits go straight into the file, with a rollback journal, unless another connection is open.
    pub fn write_in_place(&self) {
        _ = with_deadline(Instant::now(), || {
            self.0.execute_batch("PRAGMA journal_mode = TRUNCATE")
        });
    }

    pub fn copy(&self, to: &Path) -> Result<u64, Fault> {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        self.0.execute("VACUUM INTO ?", [to.to_string_lossy()])?;
        Ok(Self::open(to)?.kept()?.start)
    }

    /// A number that changes whenever another connection commits.
    pub fn version(&self) -> Result<i64, Fault> {
        pragma(&self.0, "PRAGMA data_version")
    }

    pub fn kept(&self) -> Result<Range<u64>, Fault> {
        kept(&self.0)
    }

    /// Commits all rows at once, and returns the offset after them.
    pub fn append(&mut self, rows: &[Row], journal: Journal) -> Result<u64, Fault> {
        if Some(journal) != self.1 {
            self.0.pragma_update(None, "wal_autocheckpoint", journal as i64)?;
            self.1 = Some(journal);
        }
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut end = kept(&transaction)?.end;
        for row in rows {
            end += row.records;
            store(&transaction, end, row)?;
        }
        transaction.commit()?;
        Ok(end)
    }

    /// Has a log that ends before `offset` go on from there, and returns where it ended.
    pub fn skip_to(&mut self, offset: u64) -> Result<Option<u64>, Fault> {
        if self.kept()?.end >= offset {
            return Ok(None);
        }
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let end = kept(&transaction)?.end;
        if end < offset {
            // An empty row carries the end, and the rows before it stay for whoever lacks them.
            store(&transaction, offset, &Row::encode(Block::default()))?;
        }
        transaction.commit()?;
        Ok((end < offset).then_some(end))
    }

    /// Moves what it can of the journal into the file, and holds nobody up.
    pub fn checkpoint(&self) -> Result<(), Fault> {
        pragma(&self.0, "PRAGMA wal_checkpoint(PASSIVE)").map(drop)
    }

    /// The first kept records at or after `offset`; an empty block if they were all trimmed.
    pub fn block_from(&self, offset: u64) -> Result<Option<Block>, Fault> {
        let snapshot = self.0.unchecked_transaction()?;
        if let Some(block) = block_after(&snapshot, offset)? {
            return Ok(Some(block.clipped(offset..u64::MAX)));
        }
        let start = kept(&snapshot)?.start;
        Ok((start > offset).then(|| Block::at(0, start)))
    }

    /// Overwrites the records before `offset` and gives their room back. The journal may still
    /// hold a copy.
    pub fn trim(&mut self, offset: u64) -> Result<(), Fault> {
        while self.delete_some_before(offset)? {
            self.checkpoint()?;
            give_way();
        }
        let step = format!("PRAGMA incremental_vacuum({})", TRIM_STEP_BYTES / PAGE_BYTES);
        while pragma(&self.0, "PRAGMA freelist_count")? > 0 {
            // The statement frees a page for each row that is taken from it.
            self.0.prepare(&step)?.query_map([], |_| Ok(()))?.collect::<Result<(), _>>()?;
            self.checkpoint()?;
            give_way();
        }
        Ok(())
    }

    /// Returns whether there was anything to delete.
    fn delete_some_before(&mut self, offset: u64) -> Result<bool, Fault> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let kept = kept(&transaction)?;
        if offset.min(kept.end) <= kept.start {
            return Ok(false);
        }
        let start = step_end(&transaction, offset)?.min(offset);
        transaction.execute("DELETE FROM blocks WHERE stop <= ?", [start.cast_signed()])?;
        if let Some(block) = block_after(&transaction, start)?.filter(|next| next.offset < start) {
            store(&transaction, block.end(), &Row::encode(block.clipped(start..u64::MAX)))?;
        }
        transaction.execute("UPDATE log SET start = ?", [start.cast_signed()])?;
        transaction.commit()?;
        Ok(true)
    }

    pub fn empty_journal(&self) -> Result<(), Fault> {
        // SQLite waits for readers and writers, but not for another connection's checkpoint.
        let started = Instant::now();
        while pragma(&self.0, "PRAGMA wal_checkpoint(TRUNCATE)")? != 0 {
            if started.elapsed() > LOCK_PATIENCE {
                return Err(Fault::Pinned);
            }
            std::thread::sleep(LOCK_PAUSE);
        }
        Ok(())
    }
}

/// SQLite keeps no queue for its lock, so a waiting writer needs a gap that is longer than its pause.
fn give_way() {
    std::thread::sleep(4 * LOCK_PAUSE);
}

fn pragma(connection: &Connection, statement: &str) -> Result<i64, Fault> {
    Ok(connection.prepare_cached(statement)?.query_row([], |row| row.get(0))?)
}

fn offset_in(row: &rusqlite::Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn kept(connection: &Connection) -> Result<Range<u64>, Fault> {
    let mut query = connection
        .prepare_cached("SELECT start, coalesce((SELECT max(stop) FROM blocks), start) FROM log")?;
    Ok(query.query_row([], |row| Ok(offset_in(row, 0)?..offset_in(row, 1)?))?)
}

fn store(connection: &Connection, end: u64, row: &Row) -> Result<(), Fault> {
    let values = (end.cast_signed(), row.records.cast_signed(), row.checksum, &row.body);
    connection.prepare_cached("REPLACE INTO blocks VALUES (?, ?, ?, ?)")?.execute(values)?;
    Ok(())
}

/// The first block that ends after `offset`.
fn block_after(connection: &Connection, offset: u64) -> Result<Option<Block>, Fault> {
    let mut query = connection.prepare_cached(
        "SELECT stop, records, checksum, body FROM blocks WHERE stop > ? ORDER BY stop LIMIT 1",
    )?;
    let found = query.query_row([i64::try_from(offset).unwrap_or(i64::MAX)], |row| {
        let stored = Row { records: offset_in(row, 1)?, checksum: row.get(2)?, body: row.get(3)? };
        Ok((offset_in(row, 0)?, stored))
    });
    found.optional()?.map(|(end, row)| row.decode(end).ok_or(Fault::Damaged(end))).transpose()
}

/// The end of the first blocks that make up one step of trimming towards `offset`.
fn step_end(connection: &Connection, offset: u64) -> Result<u64, Fault> {
    let mut query = connection.prepare("SELECT stop, length(body) FROM blocks ORDER BY stop")?;
    let mut rows = query.query([])?;
    let (mut end, mut bytes) = (0, 0);
    while end < offset
        && bytes < TRIM_STEP_BYTES
        && let Some(row) = rows.next()?
    {
        end = offset_in(row, 0)?;
        bytes += row.get::<_, i64>(1)?;
    }
    Ok(end)
}
