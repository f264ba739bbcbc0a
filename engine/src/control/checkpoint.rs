//! Copies the control topic to storage, and compacts its notes and its state there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::command::{Change, Command, STATE};
use super::commands::{Commands, read_state};
use crate::app::Plugin;
use crate::checkpoints::Checkpoint;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::history::segment::{SMALL_SEGMENT_BYTES, Segment, Writer};
use crate::topic::{Block, Position, Role};

/// A copy takes what it has read by then, and the next one goes on.
const COPY_TIME: Duration = Duration::from_secs(10);

/// Copies a broker's new commands to storage.
pub(crate) fn copy_commands(deployment: &Deployment) -> Result<()> {
    let (checkpoints, topic) = (&deployment.checkpoints, deployment.topic(Role::Control)?);
    let _writing = checkpoints.writing.lock();
    let (before, end) = (checkpoints.read()?, topic.bounds()?.end.get(0));
    if before.end() >= end {
        return Ok(());
    }
    let mut after = Checkpoint { copied: before.end(), ..before.clone() };
    let mut writer = Writer::new(&checkpoints.files);
    let small = after.commands.pop_if(|last| last.file.bytes < SMALL_SEGMENT_BYTES);
    if let Some(small) = &small {
        small.read(&checkpoints.files)?.try_for_each(|block| writer.push(block?))?;
    }
    topic.verify()?;
    let (mut cursor, started) = (topic.cursor(&Position::single(after.copied))?, Instant::now());
    while after.copied < end && started.elapsed() < COPY_TIME {
        if let Some(block) = cursor.poll(Duration::from_millis(100))? {
            after.copied = block.end();
            after.lineage.note(&block);
            writer.push(block)?;
        }
    }
    topic.verify()?;
    after.commands.extend(writer.finish()?);
    checkpoints.replace(&before, &after)?;
    Ok(small.map_or(Ok(()), |small| checkpoints.files.delete(&small.name))?)
}

/// Stores the notes and the state as they stand at `offset`, and lets go of the commands before it.
pub(crate) fn checkpoint(
    deployment: &Arc<Deployment>,
    plugin: &dyn Plugin,
    offset: u64,
) -> Result<()> {
    if !deployment.address(Role::Control).is_embedded() {
        copy_commands(deployment)?;
    }
    let (checkpoints, files) = (&deployment.checkpoints, &deployment.checkpoints.files);
    let _writing = checkpoints.writing.lock();
    let before = checkpoints.read()?;
    if before.offset < offset {
        let mut later = Writer::new(files);
        for segment in before.commands.iter().filter(|segment| segment.end > offset) {
            segment.read(files)?.try_for_each(|it| later.push(it?.clipped(offset..u64::MAX)))?;
        }
        let (segments, commands) = (write_notes(deployment, plugin)?, later.finish()?);
        let state = write_state(deployment, offset)?;
        let after = Checkpoint { offset, segments, state, commands, ..before.clone() };
        checkpoints.replace(&before, &after)?;
        crate::fail::point("notes-checkpointed");
        // The last notes stay, for a server that is reading them now.
        let kept = || before.segments.iter().chain(after.all_segments()).map(|it| &it.name);
        for name in files.list()?.iter().filter(|name| kept().all(|kept| kept != *name)) {
            files.delete(name)?;
        }
    }
    Ok(deployment.topic(Role::Control)?.trim(&Position::single(offset))?)
}

/// Stores the notes as they stand now. Reading some of their commands again has the same outcome.
fn write_notes(deployment: &Arc<Deployment>, plugin: &dyn Plugin) -> Result<Vec<Segment>> {
    // Kept as text, which takes a tenth of the memory.
    let mut notes = BTreeMap::<String, Option<String>>::new();
    let mut commands = Commands::new(deployment, true);
    let mut merge = |batch: Vec<(u64, Command)>| {
        for (_, command) in batch {
            let Command::Note(key, fields) = command else { continue };
            let note = notes.entry(key).or_default();
            let mut all = note.as_ref().and_then(|it| serde_json::from_str(it).ok());
            plugin.combine_notes(&mut all, fields);
            *note = all.map(|all| serde_json::Value::Object(all).to_string());
        }
    };
    commands.catch_up(&mut merge)?;
    let mut out = Records::new(deployment);
    for (key, note) in notes {
        let line = format!("[{},{}]", serde_json::json!(key), note.as_deref().unwrap_or("null"));
        out.push("SET", line.as_bytes())?;
    }
    out.finish()
}

fn write_state(deployment: &Arc<Deployment>, offset: u64) -> Result<Vec<Segment>> {
    let (state, mut out) = (read_state(deployment, offset)?, Records::new(deployment));
    let mut write = |change: Change| out.push(STATE, &change.to_json());
    write(Change::Clear)?;
    state.each_change(write)?;
    out.finish()
}

/// Writes records to new files of the checkpoint.
struct Records<'a>(Writer<'a>, Block);

impl<'a> Records<'a> {
    fn new(deployment: &'a Deployment) -> Self {
        Self(Writer::new(&deployment.checkpoints.files), Block::default())
    }

    fn push(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.1.push(key.as_bytes(), value);
        if self.1.size() >= Block::TARGET_BYTES {
            self.0.push(std::mem::take(&mut self.1))?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Segment>> {
        self.0.push(self.1)?;
        Ok(self.0.finish()?)
    }
}
