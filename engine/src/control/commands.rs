//! Reads and writes the control topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::command::{BUILD, CHANGE, Change, Command, ERASE, STATE};
use super::state::State;
use crate::Note;
use crate::checkpoints::Opened;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::topic::{Block, Cursor, Position, Role, TopicError, epoch_of};

/// How often a Kafka deployment that lacks the topic looks for it.
pub(crate) const MISSING_RETRY: Duration = Duration::from_secs(10);

/// Appends changes, and returns the offset after them; 0 if there are none.
pub(crate) fn store(deployment: &Deployment, changes: &[Change]) -> Result<u64> {
    if changes.is_empty() {
        return Ok(0);
    }
    let mut block = Block::default();
    changes.iter().for_each(|change| block.push(CHANGE.as_bytes(), &change.to_json()));
    Ok(deployment.topic(Role::Control)?.append(block.split(Block::TARGET_BYTES))?.get(0))
}

/// The state that the commands before `end` have made.
pub(crate) fn read_state(deployment: &Arc<Deployment>, end: u64) -> Result<State> {
    let state = State::default();
    Commands::new(deployment, false).with_state().catch_up(&mut |mut commands| {
        commands.retain(|(offset, _)| *offset < end);
        state.apply(&commands);
    })?;
    Ok(state)
}

/// Passes on every change that the notes now consist of.
pub(crate) fn read_notes(
    deployment: &Arc<Deployment>,
    patch: &mut dyn FnMut(&str, Option<&Note>),
) -> Result<()> {
    Commands::new(deployment, true).catch_up(&mut |commands| {
        for (_, command) in commands {
            if let Command::Note(key, fields) = command {
                patch(&key, fields.as_ref());
            }
        }
    })
}

/// Follows the control topic from its checkpoint.
pub(crate) struct Commands {
    deployment: Arc<Deployment>,
    with_notes: bool,
    with_state: bool,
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
            with_state: false,
            offset: 0,
            cursor: None,
            next_try: Instant::now(),
        }
    }

    /// Also yields the changes to the [`State`]. Those of a checkpoint come together, at offset 0.
    pub fn with_state(self) -> Self {
        Self { with_state: true, ..self }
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
            self.load_checkpoint(false, handle)?;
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
            // Until a rewind was noticed, new commands may have come under the offsets of old ones.
            let is_rewound = epoch_of(block.offset) > epoch_of(self.offset);
            if block.offset > self.offset && self.load_checkpoint(is_rewound, handle)? {
                return Ok(());
            }
            handle(self.parse(&block));
            self.offset = block.end();
        }
        self.cursor = Some(cursor);
        Ok(())
    }

    /// Whether the checkpoint was ahead. Its notes replace whatever an older state held. With
    /// `repeats`, its commands are passed on also where that has been done before.
    fn load_checkpoint(
        &mut self,
        repeats: bool,
        handle: &mut dyn FnMut(Vec<(u64, Command)>),
    ) -> Result<bool> {
        let checkpoints = &self.deployment.checkpoints;
        let from = if repeats { 0 } else { self.offset };
        let Opened { end, state, blocks } =
            checkpoints.open(from, self.with_notes, self.with_state)?;
        let mut changes = Vec::new();
        for block in state {
            changes.extend(self.parse(&block?));
        }
        if !changes.is_empty() {
            handle(changes);
        }
        for block in blocks {
            handle(self.parse(&block?));
        }
        let is_ahead = end > self.offset;
        self.offset = self.offset.max(end);
        Ok(is_ahead)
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
                kind @ (CHANGE | STATE) if self.with_state => {
                    let offset = if kind == STATE { 0 } else { offset };
                    serde_json::from_slice(value)
                        .map(|it| commands.push((offset, Command::Change(it))))
                }
                _ => Ok(()),
            };
            parsed.unwrap_or_else(|error| tracing::warn!("skipped command {offset}: {error}"));
        }
        commands
    }
}
