//! What storage holds of the control topic: the notes, the state, and on Kafka a copy of the later
//! commands.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::history::segment::Segment;
use crate::storage::{Register, StorageError, Store};
use crate::topic::{Block, Lineage};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// All commands before this have been carried out.
    pub offset: u64,
    /// The notes as they stood there.
    pub segments: Vec<Segment>,
    /// Keys, presets, experiments and merges, as they stood there.
    #[serde(default)]
    pub state: Vec<Segment>,
    /// The commands from there to `copied`, so that they outlast a broker that loses its log.
    #[serde(default)]
    pub commands: Vec<Segment>,
    #[serde(default)]
    pub copied: u64,
    #[serde(default)]
    pub lineage: Lineage,
}

impl Checkpoint {
    /// The offset from which the topic itself is needed.
    pub fn end(&self) -> u64 {
        self.offset.max(self.copied)
    }

    pub fn all_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().chain(&self.state).chain(&self.commands)
    }
}

type Blocks = Box<dyn Iterator<Item = Result<Block, StorageError>>>;

/// The records that bring a reader to where storage ends.
pub(crate) struct Opened {
    pub end: u64,
    pub state: Blocks,
    /// The notes, and then the later commands.
    pub blocks: Blocks,
}

#[derive(Clone)]
pub(crate) struct Checkpoints {
    register: Register<Checkpoint>,
    pub files: Store,
    /// Held while files are written that are not yet listed.
    pub writing: Arc<Mutex<()>>,
}

impl Checkpoints {
    pub fn new(store: &Store) -> Self {
        let register = Register::new(store.folder("notes/index"));
        Self { register, files: store.folder("notes/files"), writing: Arc::default() }
    }

    pub fn read(&self) -> Result<Checkpoint> {
        Ok(self.register.read()?)
    }

    pub fn update(&self, change: impl FnMut(&mut Checkpoint) -> Result<()>) -> Result<()> {
        self.register.update(change).map(drop)
    }

    /// For a reader that has come as far as `offset`.
    pub fn open(&self, offset: u64, with_notes: bool, with_state: bool) -> Result<Opened> {
        let checkpoint = self.read()?;
        let notes = checkpoint.segments.iter().filter(|_| with_notes && checkpoint.offset > offset);
        let commands = checkpoint.commands.iter().filter(|segment| segment.end > offset);
        let open = |(segment, from): (&Segment, u64)| {
            let blocks = segment.read(&self.files)?;
            Ok(blocks.map(move |block| block.map(|block| block.clipped(from..u64::MAX))))
        };
        let files = notes.map(|it| (it, 0)).chain(commands.map(|it| (it, offset)));
        let state = checkpoint.state.iter().filter(|_| with_state && checkpoint.offset > offset);
        let joined = |files: Vec<_>| Box::new(files.into_iter().flatten()) as Blocks;
        let opened = state.map(|it| open((it, 0))).collect::<Result<_, _>>().and_then(|state| {
            let blocks = joined(files.map(open).collect::<Result<_, _>>()?);
            Ok(Opened { end: checkpoint.end(), state: joined(state), blocks })
        });
        match opened {
            Err(StorageError::Missing { .. }) if self.read()? != checkpoint => {
                Err(Error::Overtaken)
            }
            opened => Ok(opened?),
        }
    }

    pub fn replace(&self, before: &Checkpoint, after: &Checkpoint) -> Result<()> {
        self.update(|current| match std::mem::replace(current, after.clone()) == *before {
            true => Ok(()),
            false => Err(Error::Overtaken),
        })
    }
}
