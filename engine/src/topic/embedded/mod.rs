//! The embedded log: a topic of one partition in one SQLite file, a block to a row.

mod cursor;
mod database;
mod group;
mod row;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use self::cursor::LogCursor;
use self::database::{Database, Fault};
use self::group::Group;
use self::row::Row;
use super::{Block, Bounds, Cursor, Position, Topic, TopicError};

pub(super) struct Log {
    file: PathBuf,
    max_message_bytes: usize,
    writer: Mutex<Database>,
    /// Apart from the writer, so that asking for the bounds never waits for the disk.
    reader: Mutex<Database>,
    appends: Group<Vec<Row>, Result<u64, TopicError>>,
}

impl Log {
    pub fn open(file: &Path, max_message_bytes: usize) -> Result<Self, TopicError> {
        let open = || Database::open(file).map(Mutex::new).map_err(|fault| fault.at(file));
        let (writer, reader) = (open()?, open()?);
        Ok(Self { file: file.into(), max_message_bytes, writer, reader, appends: Group::new() })
    }

    fn error(&self, fault: Fault) -> TopicError {
        fault.at(&self.file)
    }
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
        let rows = Row::encode_all(blocks.into_iter().filter(|block| !block.is_empty()).collect());
        if rows.is_empty() {
            return Ok(Position::default());
        }
        let end = self.appends.submit(rows, |appends| match self.writer.lock().append(&appends) {
            Ok(ends) => ends.into_iter().map(Ok).collect(),
            Err(fault) => vec![Err(self.error(fault)); appends.len()],
        });
        end.map(Position::single)
    }

    fn bounds(&self) -> Result<Bounds, TopicError> {
        let kept = self.reader.lock().kept().map_err(|fault| self.error(fault))?;
        Ok(Bounds { start: Position::single(kept.start), end: Position::single(kept.end) })
    }

    fn cursor(&self, from: &Position) -> Result<Box<dyn Cursor>, TopicError> {
        Ok(Box::new(LogCursor::open(&self.file, from.get(0))?))
    }

    fn trim(&self, position: &Position) -> Result<(), TopicError> {
        Database::open(&self.file)
            .and_then(|mut database| database.trim(position.get(0)))
            .map_err(|fault| self.error(fault))
    }

    fn max_message_bytes(&self) -> usize {
        self.max_message_bytes
    }
}
