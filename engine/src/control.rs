//! The control topic: build requests, erasures and notes. Oryx's layers would choke on these in
//! the input. Notes are checkpointed apart from generations, which they outlive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Note;
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::history::segment::{Segment, Writer};
use crate::storage::{Register, Store};
use crate::topic::{Block, Cursor, Position, Role, TopicError};

pub(crate) const BUILD: &str = "BUILD";
pub(crate) const ERASE: &str = "ERASE";
/// How often a Kafka deployment that lacks the topic looks for it.
const MISSING_RETRY: Duration = Duration::from_secs(10);

pub(crate) enum Command {
    Build,
    Erase(Erasure),
    /// Merges fields into a note, or with `None` removes it.
    Note(String, Option<Note>),
}

/// A request to forget all that a subject did before a position of the input.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub subject: String,
    pub before: Position,
}

/// The notes as they stood at an offset, before which all other commands have been carried out.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub offset: u64,
    pub segments: Vec<Segment>,
}

pub(crate) fn checkpoints(deployment: &Deployment) -> (Register<Checkpoint>, Store) {
    (Register::new(deployment.store.folder("notes/index")), deployment.store.folder("notes/files"))
}

/// Follows the control topic from its checkpoint.
pub(crate) struct Commands {
    deployment: Arc<Deployment>,
    with_notes: bool,
    /// Everything before this offset was yielded.
    pub offset: u64,
    cursor: Option<Box<dyn Cursor>>,
    next_try: Instant,
}

impl Commands {
    pub fn new(deployment: &Arc<Deployment>, with_notes: bool) -> Self {
        Self {
            deployment: deployment.clone(),
            with_notes,
            offset: 0,
            cursor: None,
            next_try: Instant::now(),
        }
    }

    /// Reads to where the topic ends now.
    pub fn catch_up(&mut self, handle: &mut dyn FnMut(Vec<(u64, Command)>)) -> Result<()> {
        let end = match self.deployment.topic(Role::Control) {
            Err(TopicError::Missing { .. }) => 0,
            topic => topic?.bounds()?.end.get(0),
        };
        self.poll(Duration::ZERO, handle)?;
        while self.offset < end {
            self.poll(Duration::from_millis(100), handle)?;
        }
        Ok(())
    }

    /// Passes on the next commands with their offsets, if any come within `wait`.
    pub fn poll(
        &mut self,
        wait: Duration,
        handle: &mut dyn FnMut(Vec<(u64, Command)>),
    ) -> Result<()> {
        if self.cursor.is_none() && self.next_try <= Instant::now() {
            self.load_checkpoint(handle)?;
            match self.deployment.topic(Role::Control) {
                Err(TopicError::Missing { .. }) => self.next_try = Instant::now() + MISSING_RETRY,
                topic => self.cursor = Some(topic?.cursor(&Position::single(self.offset))?),
            }
        }
        let Some(mut cursor) = self.cursor.take() else {
            std::thread::sleep(wait);
            return Ok(());
        };
        if let Some(block) = cursor.poll(wait)? {
            if block.offset > self.offset && self.load_checkpoint(handle)? {
                return Ok(());
            }
            handle(self.parse(&block));
            self.offset = block.end();
        }
        self.cursor = Some(cursor);
        Ok(())
    }

    /// Whether the checkpoint was ahead. Its notes replace whatever an older state held.
    fn load_checkpoint(&mut self, handle: &mut dyn FnMut(Vec<(u64, Command)>)) -> Result<bool> {
        let (register, files) = checkpoints(&self.deployment);
        let checkpoint = register.read()?;
        if checkpoint.offset <= self.offset {
            return Ok(false);
        }
        let segments = checkpoint.segments.iter().filter(|_| self.with_notes);
        for blocks in segments.map(|segment| segment.read(&files)).collect::<Result<Vec<_>, _>>()? {
            for block in blocks {
                handle(self.parse(&block?));
            }
        }
        self.offset = checkpoint.offset;
        Ok(true)
    }

    fn parse(&self, block: &Block) -> Vec<(u64, Command)> {
        let mut commands = Vec::new();
        for (offset, (key, value)) in (block.offset..).zip(block.records()) {
            let mut add = |command| commands.push((offset, command));
            let parsed = match std::str::from_utf8(key).unwrap_or_default() {
                BUILD => {
                    add(Command::Build);
                    Ok(())
                }
                ERASE => serde_json::from_slice(value).map(|erasure| add(Command::Erase(erasure))),
                kind @ ("NOTE" | "SET") if self.with_notes => {
                    serde_json::from_slice(value).map(|(key, fields): (String, _)| {
                        if kind == "SET" {
                            add(Command::Note(key.clone(), None));
                        }
                        add(Command::Note(key, fields));
                    })
                }
                _ => Ok(()),
            };
            parsed.unwrap_or_else(|error| tracing::warn!("skipped command {offset}: {error}"));
        }
        commands
    }
}

/// Stores the notes as they stand at `offset`, and lets go of the topic before it.
pub(crate) fn checkpoint(deployment: &Arc<Deployment>, offset: u64) -> Result<()> {
    let (register, files) = checkpoints(deployment);
    let before = register.read()?;
    if before.offset < offset {
        // Kept as text, which takes a tenth of the memory.
        let mut notes = BTreeMap::<String, Option<String>>::new();
        let mut commands = Commands::new(deployment, true);
        let mut merge = |batch: Vec<(u64, Command)>| {
            for (_, command) in batch {
                let Command::Note(key, fields) = command else { continue };
                let note = notes.entry(key).or_default();
                *note = fields.map(|fields| {
                    let mut all: Note = note
                        .as_ref()
                        .and_then(|it| serde_json::from_str(it).ok())
                        .unwrap_or_default();
                    all.extend(fields);
                    serde_json::Value::Object(all).to_string()
                });
            }
        };
        // Notes past `offset` do no harm: reading them again has the same outcome.
        commands.catch_up(&mut merge)?;
        let (mut writer, mut block) = (Writer::new(&files), Block::default());
        for (key, note) in notes {
            let line =
                format!("[{},{}]", serde_json::json!(key), note.as_deref().unwrap_or("null"));
            block.push(b"SET", line.as_bytes());
            if block.size() >= Block::TARGET_BYTES {
                writer.push(std::mem::take(&mut block))?;
            }
        }
        writer.push(block)?;
        let after = Checkpoint { offset, segments: writer.finish()? };
        register.update(|current| {
            *current = after.clone();
            Ok::<_, Error>(())
        })?;
        crate::fail::point("notes-checkpointed");
        // The last checkpoint stays, for a server that is reading it now.
        let kept = || before.segments.iter().chain(&after.segments).map(|segment| &segment.name);
        for name in files.list()?.iter().filter(|name| kept().all(|kept| kept != *name)) {
            files.delete(name)?;
        }
    }
    Ok(deployment.topic(Role::Control)?.trim(&Position::single(offset))?)
}

/// The erasures that are not yet purged, by subject, each with its offset in the control topic.
#[derive(Clone)]
pub(crate) struct Erasures {
    plugin: Arc<dyn Plugin>,
    pending: BTreeMap<String, (u64, Position)>,
}

impl Erasures {
    pub fn new(plugin: &Arc<dyn Plugin>) -> Self {
        Self { plugin: plugin.clone(), pending: BTreeMap::new() }
    }

    pub fn add(&mut self, offset: u64, erasure: Erasure) {
        self.pending.insert(erasure.subject, (offset, erasure.before));
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Those that were requested within `offsets`.
    pub fn within(&self, offsets: impl std::ops::RangeBounds<u64>) -> Self {
        let mut within = self.clone();
        within.pending.retain(|_, (offset, _)| offsets.contains(offset));
        within
    }

    pub fn subjects(&self) -> Vec<String> {
        self.pending.keys().cloned().collect()
    }

    /// The position of the input before which `message` is erased, if it is.
    pub fn horizon(&self, message: &[u8]) -> Option<&Position> {
        let message = String::from_utf8_lossy(message);
        self.pending.get(&*self.plugin.subject(&message)?).map(|(_, before)| before)
    }

    /// `block` without the erased records. Imported history precedes every erasure.
    pub fn sift(&self, block: Block, is_imported: bool) -> Vec<Block> {
        if self.is_empty() {
            return vec![block];
        }
        block.filtered(|offset, message| {
            self.horizon(message)
                .is_none_or(|before| !is_imported && offset >= before.get(block.partition))
        })
    }
}
