//! The update topic: its messages, and the reader that speed and serving share.
//!
//! Our own messages carry a header. Those without one are Oryx's.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::app::{Plugin, Tally};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
pub(crate) use crate::models::Base;
use crate::models::Opened;
use crate::process::with_retries;
use crate::storage::Store;
use crate::topic::{Block, Cursor, Position, Role};
use crate::{AppError, Artifacts, ForeignParts, Generation};

pub(crate) const MODEL: &str = "MODEL";
pub(crate) const MODEL_REF: &str = "MODEL-REF";
pub(crate) const UP: &str = "UP";
const CLAIM: &str = "CLAIM";
const COMMIT: &str = "COMMIT";
/// Holds the generation's id.
pub(crate) const BATCH_HEADER: &str = "gemsbok-generation";
/// Holds a [`FrameId`].
const FRAME_HEADER: &str = "gemsbok-frame";

/// The speed layer's claim, its run, and the frame's number in that run, from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FrameId(pub u64, pub u64, pub u64);

impl FrameId {
    pub fn next(self) -> Self {
        Self(self.0, self.1, self.2 + 1)
    }

    pub fn opens_run(self) -> bool {
        self.2 == 0
    }
}

/// Ends a frame, and says what the answers stand for once it is applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    #[serde(flatten)]
    pub base: Base,
    /// When the base generation was made. Version 0.1 does not say.
    pub created_ms: Option<i64>,
    pub frame: FrameId,
    pub messages: usize,
    /// Where the run's replay began.
    pub from: Position,
    pub position: Position,
    /// The run has taken account of the erasures before this offset of the control topic.
    pub erased: u64,
    /// The counts are totals; the records set aside are this frame's own.
    #[serde(flatten)]
    pub tally: Tally,
}

impl Commit {
    /// Whether its run began on the model of this base, time and position. The base alone does not
    /// settle that: new or restored storage uses numbers again, while the topic keeps its frames.
    pub fn began_on(&self, base: Base, created_ms: i64, position: &Position) -> bool {
        self.base == base
            && match (base, self.created_ms) {
                (Base::Foreign { .. }, _) => true,
                (Base::Generation { .. }, Some(own_ms)) => own_ms == created_ms,
                (Base::Generation { .. }, None) => self.from == *position,
            }
    }

    /// Some of the frame's blocks as they are appended.
    pub fn label(&self, blocks: Vec<Block>) -> Vec<Block> {
        let id = serde_json::json!(self.frame);
        blocks.into_iter().map(|block| block.with_header(FRAME_HEADER, &id)).collect()
    }

    /// The frame's last blocks as they are appended.
    pub fn seal(&self, mut blocks: Vec<Block>) -> Vec<Block> {
        let commit = serde_json::to_vec(self).expect("a commit is plain data");
        match blocks.last_mut() {
            Some(last) => last.push(COMMIT.as_bytes(), &commit),
            None => blocks.push(Block::of(COMMIT, commit)),
        }
        self.label(blocks)
    }
}

/// Takes over as the one running `layer`. The result is above every earlier claim, and above 0.
pub(crate) fn claim(deployment: &Deployment, layer: &str) -> Result<u64> {
    let end =
        with_retries(|| deployment.topic(Role::Update)?.append(vec![Block::of(CLAIM, layer)]))?;
    crate::fail::point("claimed");
    Ok(end.get(0))
}

/// Takes a frame, with the input and the erasures that it has come up to.
pub(crate) type TakeFrame<'a> = &'a mut (dyn FnMut((Position, u64), &[Block]) + Send);

/// Runs the app's speed dataflow on a generation, in this process and for as long as it is wanted.
/// The command line lends it to a server, since no layer imports another.
pub(crate) type FollowInput =
    fn(&Arc<Deployment>, &Arc<dyn Plugin>, &Opened, &AtomicBool, TakeFrame) -> Result<()>;

pub(crate) enum Update {
    /// A speed layer has started, with this claim.
    SpeedClaimed(u64),
    /// The register has changed.
    Announced,
    /// A whole frame of the speed layer with the highest claim.
    Frame(Commit, Vec<Block>),
    /// A block of a run's first frame, with its index, before the frame is whole. It comes again
    /// with the frame.
    FirstFramePart(FrameId, usize, Block),
    /// Oryx has sent a model, whose import now begins.
    Adopting,
    Adopted(Base, Generation),
    /// The payloads of `UP`s that Oryx wrote.
    Foreign(Vec<String>),
    /// All before this offset has been passed on. It also comes while nothing happens.
    Reached(u64),
}

/// Reads the topic from the offset that the register names, until `handle` fails. With
/// `commits_only`, frames come without their messages, and a busy topic is read in batches rather
/// than as each frame comes.
pub(crate) fn follow(
    deployment: &Deployment,
    plugin: &Arc<dyn Plugin>,
    commits_only: bool,
    handle: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<()> {
    let from = with_retries(|| deployment.models.releases())?.updates_from;
    let cursor = with_retries(|| {
        let topic = deployment.topic(Role::Update)?;
        // A start past the end means that the topic was made anew.
        topic.cursor(&Position::single(if from > topic.bounds()?.end.get(0) { 0 } else { from }))
    })?;
    let mut follower = Follower {
        cursor,
        commits_only,
        handle,
        offset: 0,
        last_block: Instant::now(),
        speed_claim: 0,
        open: Default::default(),
        foreign: Default::default(),
    };
    loop {
        let Some((offset, key, value)) = follower.foreign.pop_front() else {
            (follower.handle)(Update::Reached(follower.offset))?;
            follower.read()?;
            continue;
        };
        if key == UP {
            let later = std::iter::from_fn(|| follower.foreign.pop_front_if(|next| next.1 == UP));
            let payloads = std::iter::once(value).chain(later.map(|next| next.2)).collect();
            (follower.handle)(Update::Foreign(payloads))?;
            continue;
        }
        (follower.handle)(Update::Adopting)?;
        let model = if key == MODEL { Ok(value) } else { fetch(&deployment.store, &value) };
        let mut failure = None;
        let mut updates = std::iter::from_fn(|| {
            follower.next_foreign_up().map_err(|it| failure = Some(it)).ok()?
        });
        let import =
            |out: &mut Artifacts| plugin.import(&model?, ForeignParts::Updates(&mut updates), out);
        let imported = Artifacts::temporary(import);
        failure.map_or(Ok(()), Err)?;
        match imported {
            Ok(generation) => {
                (follower.handle)(Update::Adopted(Base::Foreign { offset }, generation))?
            }
            Err(error) => {
                tracing::warn!("skipped the model at offset {offset} of the update topic: {error}")
            }
        }
    }
}

#[derive(Default)]
struct OpenFrame {
    id: FrameId,
    blocks: Vec<Block>,
    records: usize,
}

struct Follower<'a> {
    cursor: Box<dyn Cursor>,
    commits_only: bool,
    handle: &'a mut dyn FnMut(Update) -> Result<()>,
    offset: u64,
    last_block: Instant,
    speed_claim: u64,
    /// The frames whose commit is due. At most two runs write at a time, and their numbers are consecutive.
    open: [OpenFrame; 2],
    /// Oryx's messages that wait for their turn: offset, key and value.
    foreign: std::collections::VecDeque<(u64, &'static str, String)>,
}

impl Follower<'_> {
    /// The next of the `UP`s that follow one of Oryx's models; `None` at the next model.
    fn next_foreign_up(&mut self) -> Result<Option<String>> {
        while self.foreign.is_empty() {
            (self.handle)(Update::Reached(self.offset))?;
            self.read()?;
        }
        Ok(self.foreign.pop_front_if(|next| next.1 == UP).map(|next| next.2))
    }

    fn read(&mut self) -> Result<()> {
        let wait = Duration::from_millis(match self.last_block.elapsed().as_millis() {
            0..100 if self.commits_only => 0,
            0..10_000 if !self.commits_only => 100,
            _ => 1000,
        });
        let Some(block) = with_retries(|| self.cursor.poll(wait))? else {
            std::thread::sleep(Duration::from_millis(if wait.is_zero() { 10 } else { 0 }));
            return Ok(());
        };
        (self.offset, self.last_block) = (block.end(), Instant::now());
        if block.header(FRAME_HEADER).is_some() {
            return self.extend_frame(block);
        }
        let is_ours = block.header(BATCH_HEADER).is_some();
        for (offset, (key, value)) in (block.offset..).zip(block.records()) {
            match [MODEL, MODEL_REF, UP, CLAIM].into_iter().find(|known| known.as_bytes() == key) {
                Some(CLAIM) if value == b"speed" => {
                    self.speed_claim = offset + 1;
                    (self.handle)(Update::SpeedClaimed(self.speed_claim))?;
                }
                Some(MODEL | MODEL_REF) if is_ours => (self.handle)(Update::Announced)?,
                Some(key) if key != CLAIM && !is_ours => {
                    self.foreign.push_back((
                        offset,
                        key,
                        String::from_utf8_lossy(value).into_owned(),
                    ));
                }
                Some(_) => {}
                None => tracing::warn!(
                    "skipped offset {offset} of the update topic: its key is unknown"
                ),
            }
        }
        Ok(())
    }

    fn extend_frame(&mut self, block: Block) -> Result<()> {
        let id = block.header(FRAME_HEADER).and_then(|id| serde_json::from_str::<FrameId>(id).ok());
        // A claim precedes its frames. One that seems not to counts the epochs of other storage.
        let claims = self.speed_claim..=block.offset;
        let Some(id) = id.filter(|id| claims.contains(&id.0)) else { return Ok(()) };
        self.speed_claim = id.0;
        let open = &mut self.open[(id.1 % 2) as usize];
        if open.id != id {
            *open = OpenFrame { id, ..OpenFrame::default() };
        }
        let commits = block.records().filter(|(key, _)| *key == COMMIT.as_bytes());
        let commit =
            commits.last().and_then(|(_, value)| serde_json::from_slice::<Commit>(value).ok());
        open.records += block.len();
        if !self.commits_only {
            if commit.is_none() && id.opens_run() {
                (self.handle)(Update::FirstFramePart(id, open.blocks.len(), block.clone()))?;
            }
            open.blocks.push(block);
        }
        let Some(commit) = commit else { return Ok(()) };
        let OpenFrame { blocks, records, .. } = std::mem::take(open);
        // A retried append may repeat messages, which is harmless; a trimmed topic may lack some.
        if records <= commit.messages {
            return Ok(());
        }
        (self.handle)(Update::Frame(commit, blocks))
    }
}

/// The messages of a frame, as keys and payloads.
pub(crate) fn messages(blocks: &[Block]) -> impl Iterator<Item = (&str, &str)> {
    let records = blocks.iter().flat_map(Block::records);
    let texts =
        records.filter_map(|(key, value)| str::from_utf8(key).ok().zip(str::from_utf8(value).ok()));
    texts.filter(|(key, _)| *key != COMMIT)
}

/// Reads the file that a `MODEL-REF` names.
fn fetch(like: &Store, location: &str) -> Result<String, AppError> {
    let read = || {
        let (folder, name) = location.trim().rsplit_once('/').unwrap_or((".", location));
        Ok::<_, Error>(like.elsewhere(&format!("{folder}/"))?.get(name)?)
    };
    String::from_utf8(read().map_err(AppError::new)?.into()).map_err(AppError::new)
}
