//! The embedded log: a topic of one partition in one SQLite file, a block to a row.

mod cursor;
mod database;
mod row;
mod signal;

use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use self::cursor::LogCursor;
use self::database::{Database, Fault, Journal, with_deadline};
use self::row::Row;
use self::signal::Signal;
use super::{Block, Bounds, Cursor, Position, Topic, TopicError, WRITE_PATIENCE};
use crate::clock::now_ms;

pub(super) struct Log {
    file: PathBuf,
    max_message_bytes: usize,
    writer: Mutex<Database>,
    /// Apart from the writer, so that asking for the bounds never waits for the disk.
    reader: Mutex<Database>,
    signal: Signal,
}

impl Log {
    pub fn open(file: &Path, max_message_bytes: usize) -> Result<Self, TopicError> {
        let open = || Database::open(file).map(Mutex::new).map_err(|fault| fault.at(file));
        let (writer, reader) = (open()?, open()?);
        Ok(Self {
            file: file.into(),
            max_message_bytes,
            writer,
            reader,
            signal: Signal::open(file),
        })
    }

    fn commit(&self, rows: &[Row], journal: Journal) -> Result<Position, TopicError> {
        if rows.is_empty() {
            return Ok(Position::default());
        }
        let deadline = Instant::now() + WRITE_PATIENCE;
        let writer = self.writer.try_lock_until(deadline).ok_or(Fault::Locked);
        let end = writer.and_then(|mut it| with_deadline(deadline, || it.append(rows, journal)));
        let end = end.map_err(|fault| self.error(fault))?;
        self.signal.notify(end);
        Ok(Position::single(end))
    }

    fn error(&self, fault: Fault) -> TopicError {
        fault.at(&self.file)
    }
}

/// Records that bring no time of arrival get the present one, as from a Kafka producer.
fn encode(blocks: Vec<Block>) -> Vec<Row> {
    let dated = |block: Block| match block.arrival(0) {
        (None, _) => block.arrived_at(Some(now_ms())),
        _ => block,
    };
    Row::encode_all(blocks.into_iter().map(dated).collect())
}

/// Copies the log in `file` as it is at one moment, and returns the copy's first offset.
pub(super) fn copy(file: &Path, to: &Path) -> Result<u64, TopicError> {
    Database::open(file).and_then(|database| database.copy(to)).map_err(|fault| fault.at(file))
}

impl Topic for Log {
    fn partitions(&self) -> Result<u32, TopicError> {
        Ok(1)
    }

    fn append(&self, blocks: Vec<Block>) -> Result<Position, TopicError> {
        self.commit(&encode(blocks), Journal::Short)
    }

    /// One chunk is compressed while the one before it goes to the disk. Rows are durable in the
    /// journal, so the caller does not wait for their second write, into the file itself.
    fn append_bulk(
        &self,
        chunks: &mut dyn Iterator<Item = Vec<Block>>,
    ) -> Result<Position, TopicError> {
        let (sender, encoded) = sync_channel::<Vec<Row>>(0);
        let commit_all = move || {
            let commit = |mut end: Position, rows: Vec<Row>| {
                end.advance_to(&self.commit(&rows, Journal::Long)?);
                Ok(end)
            };
            encoded.iter().try_fold(Position::default(), commit)
        };
        let end = thread::scope(|scope| {
            let committer = scope.spawn(commit_all);
            // A failed commit closes the channel.
            _ = chunks.map(encode).try_for_each(move |rows| sender.send(rows));
            committer.join().expect("committing does not panic")
        });
        if let Ok(database) = Database::open(&self.file) {
            // What this leaves undone, the next short append does.
            _ = thread::Builder::new()
                .name("checkpoint".into())
                .spawn(move || database.checkpoint());
        }
        end
    }

    /// Without the write-ahead log, each row is written once and not twice. SQLite leaves that mode
    /// only for a file's one connection, and the next one to open the file goes back to it.
    fn append_alone(
        &self,
        chunks: &mut dyn Iterator<Item = Vec<Block>>,
    ) -> Result<Position, TopicError> {
        let mut reader = self.reader.lock();
        *reader = Database::closed().map_err(|fault| self.error(fault))?;
        self.writer.lock().write_in_place();
        let end = self.append_bulk(chunks);
        let reopened = Database::open(&self.file).map(|database| *reader = database);
        end.and_then(|end| reopened.map(|()| end).map_err(|fault| self.error(fault)))
    }

    fn bounds(&self) -> Result<Bounds, TopicError> {
        let kept = self.reader.lock().kept().map_err(|fault| self.error(fault))?;
        Ok(Bounds { start: Position::single(kept.start), end: Position::single(kept.end) })
    }

    fn cursor(&self, from: &Position) -> Result<Box<dyn Cursor>, TopicError> {
        Ok(Box::new(LogCursor::open(&self.file, from.get(0))?))
    }

    fn trim(&self, position: &Position) -> Result<(), TopicError> {
        let Bounds { start, end } = self.bounds()?;
        if start.covers(&position.meet(&end)) {
            return Ok(());
        }
        Database::open(&self.file)
            .and_then(|mut database| database.trim(position.get(0)))
            .map_err(|fault| self.error(fault))
    }

    fn skip_to(&self, offset: u64) -> Result<Option<u64>, TopicError> {
        self.writer.lock().skip_to(offset).map_err(|fault| self.error(fault))
    }

    fn scrub(&self) -> Result<(), TopicError> {
        Database::open(&self.file)
            .and_then(|database| database.empty_journal())
            .map_err(|fault| self.error(fault))
    }

    fn max_message_bytes(&self) -> usize {
        self.max_message_bytes
    }
}
