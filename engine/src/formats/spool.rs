//! Holds checked messages back, so that a refused upload leaves nothing behind.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;

use crate::InputError;
use crate::topic::Block;

/// Takes the messages of one upload. None reaches the topic until all were accepted.
pub struct Spool {
    folder: PathBuf,
    open: Block,
    /// Full blocks wait on disk, so that memory stays bounded.
    spilled: Option<BufWriter<File>>,
    spilled_blocks: usize,
    accepted: u64,
    skipped: Option<Skipped>,
    now_ms: i64,
}

/// Where bad rows go when they do not refuse the upload.
struct Skipped {
    count: u64,
    report: Box<dyn Write>,
}

impl Spool {
    pub(crate) fn new(folder: PathBuf) -> Self {
        let open = Block::default();
        Self {
            folder,
            open,
            spilled: None,
            spilled_blocks: 0,
            accepted: 0,
            skipped: None,
            now_ms: crate::clock::now_ms(),
        }
    }

    /// For files that count as one upload.
    pub(crate) fn set_now(&mut self, now_ms: i64) {
        self.now_ms = now_ms;
    }

    /// Makes bad rows go to `report`, each as line number, cause and text between tabs.
    pub(crate) fn skip_bad_rows(&mut self, report: Box<dyn Write>) {
        self.skipped = Some(Skipped { count: 0, report });
    }

    /// Adds a message for the input topic. [`App::parse`](crate::App::parse) must accept it.
    #[inline]
    pub fn accept(&mut self, message: &str) -> Result<(), InputError> {
        self.push(b"", message.as_bytes())
    }

    /// Reports a bad row: an error, unless the user asked for such rows to be skipped.
    pub fn refuse(&mut self, line: u64, text: &str, cause: impl Display) -> Result<(), InputError> {
        let Some(skipped) = &mut self.skipped else { return Err(InputError::at(line, cause)) };
        skipped.count += 1;
        writeln!(skipped.report, "{line}\t{cause}\t{text}").map_err(InputError::disk)
    }

    /// The time of the upload, for records that carry none.
    pub fn now_ms(&self) -> i64 {
        self.now_ms
    }

    #[inline]
    pub(crate) fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), InputError> {
        self.open.push(key, value);
        self.accepted += 1;
        if self.open.size() < Block::TARGET_BYTES { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> Result<(), InputError> {
        let file = match &mut self.spilled {
            Some(file) => file,
            none => none.insert(BufWriter::new(
                tempfile::tempfile_in(&self.folder).map_err(InputError::disk)?,
            )),
        };
        self.spilled_blocks += 1;
        bincode::serialize_into(file, &self.open).map_err(InputError::disk)?;
        self.open.clear();
        Ok(())
    }

    pub(crate) fn accepted(&self) -> u64 {
        self.accepted
    }

    pub(crate) fn skipped(&self) -> u64 {
        self.skipped.as_ref().map_or(0, |skipped| skipped.count)
    }

    /// The messages in order.
    pub(crate) fn into_blocks(
        self,
    ) -> Result<impl Iterator<Item = Result<Block, InputError>> + Send, InputError> {
        let mut file = None;
        if let Some(spilled) = self.spilled {
            let mut spilled = spilled.into_inner().map_err(InputError::disk)?;
            spilled.rewind().map_err(InputError::disk)?;
            file = Some(BufReader::new(spilled));
        }
        let spilled = (0..self.spilled_blocks).map_while(move |_| {
            Some(bincode::deserialize_from(file.as_mut()?).map_err(InputError::disk))
        });
        Ok(spilled.chain(Some(self.open).filter(|block| !block.is_empty()).map(Ok)))
    }
}

/// Takes changes to the app's [`Notes`](crate::Notes), all or nothing like a [`Spool`].
pub struct NoteSpool<'a>(pub(crate) &'a mut Spool);

impl NoteSpool<'_> {
    /// Sets the given fields of the note at `key`, and leaves its others as they are.
    pub fn patch(&mut self, key: &str, fields: crate::Note) -> Result<(), InputError> {
        self.push(key, Some(fields))
    }

    /// Removes the note at `key`.
    pub fn remove(&mut self, key: &str) -> Result<(), InputError> {
        self.push(key, None)
    }

    /// As [`Spool::refuse`].
    pub fn refuse(&mut self, line: u64, text: &str, cause: impl Display) -> Result<(), InputError> {
        self.0.refuse(line, text, cause)
    }

    fn push(&mut self, key: &str, fields: Option<crate::Note>) -> Result<(), InputError> {
        self.0.push(b"NOTE", serde_json::json!([key, fields]).to_string().as_bytes())
    }
}
