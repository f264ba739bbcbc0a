//! One process's copy of a variable, while its blocks come in and afterwards.
//!
//! A block is written only by the thread that moved it from missing to filling, and read only
//! once it is present. That is what makes the shared buffer sound.
#![allow(unsafe_code)]

use std::any::Any;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::dense::{Buffer, Dense};
use super::header::{Header, Kind};

/// One part of a variable, as its source announces it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(super) id: u64,
    pub(super) process: usize,
    pub(super) len: usize,
}

/// All that a process needs to fetch a variable: its parts, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket(pub Vec<Offer>);

impl Ticket {
    pub(super) fn id(&self) -> u64 {
        self.0[0].id
    }
}

pub(super) struct Block {
    pub part: usize,
    pub source: usize,
    range: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Missing,
    Filling,
    /// With the source's checksum, unless this is the source.
    Present(Option<u64>),
}

pub(super) struct Assembly {
    pub id: u64,
    pub blocks: Vec<Block>,
    pub started: Instant,
    /// The typed value, made once for all workers.
    pub value: OnceLock<Box<dyn Any + Send + Sync>>,
    buffer: Arc<Buffer>,
    /// Each block's state, and how many are not present.
    states: Mutex<(Vec<State>, usize)>,
}

impl Assembly {
    /// With `whole`, all blocks are present from the start.
    pub fn new(ticket: &Ticket, block_size: usize, whole: Option<Dense<u8>>) -> Self {
        let (mut blocks, mut end) = (Vec::new(), 0);
        for (part, offer) in ticket.0.iter().enumerate() {
            let start = end;
            end += offer.len;
            blocks.extend((start..end).step_by(block_size).map(|from| Block {
                part,
                source: offer.process,
                range: from..end.min(from + block_size),
            }));
        }
        let (buffer, state, missing) = match whole {
            Some(whole) => (whole.into_buffer(), State::Present(None), 0),
            None => (Arc::new(Buffer::zeroed(end)), State::Missing, blocks.len()),
        };
        let states = Mutex::new((vec![state; blocks.len()], missing));
        let (id, started) = (ticket.id(), Instant::now());
        Self { id, blocks, started, value: OnceLock::new(), buffer, states }
    }

    /// The numbers of the blocks that pass `test`.
    pub fn numbers(&self, test: impl Fn(&Block) -> bool) -> Vec<u32> {
        (0..).zip(&self.blocks).filter(|(_, block)| test(block)).map(|(number, _)| number).collect()
    }

    pub fn has(&self, block: u32) -> bool {
        matches!(self.states.lock().0.get(block as usize), Some(State::Present(_)))
    }

    pub fn whole(&self) -> Option<Dense<u8>> {
        // SAFETY: all blocks are present, and a present block is never written again.
        (self.states.lock().1 == 0).then(|| unsafe { Dense::sealed(Arc::clone(&self.buffer)) })
    }

    /// Copies in a part whose source is this process.
    pub fn contribute(&self, part: usize, mut bytes: &[u8]) {
        for block in self.numbers(|block| block.part == part) {
            let filled =
                self.fill(block, |place| bytes.read_exact(place).map(|()| State::Present(None)));
            filled.expect("a part is as long as its offer");
        }
    }

    /// Reads the block that `header` starts, unless it is not missing. Bytes may be left unread.
    pub fn receive(&self, header: Header, body: &mut impl Read) -> io::Result<()> {
        self.fill(header.block, |place| {
            let fits = if header.kind == Kind::Compressed {
                let mut packed = Vec::new();
                body.read_to_end(&mut packed)?;
                lz4_flex::decompress_into(&packed, place).is_ok_and(|len| len == place.len())
            } else {
                header.length as usize == place.len() && body.read_exact(place).map(|()| true)?
            };
            let is_sound = fits && xxh3_64(place) == header.checksum;
            Ok(if is_sound { State::Present(Some(header.checksum)) } else { State::Missing })
        })
    }

    /// Writes a present block with its header, and returns the bytes written after the header.
    pub fn send(&self, block: u32, compress: bool, out: &mut impl Write) -> io::Result<u64> {
        let State::Present(checksum) = self.states.lock().0[block as usize] else {
            unreachable!("only present blocks are sent");
        };
        // SAFETY: a present block is never written again.
        let plain = unsafe { self.buffer.range(self.blocks[block as usize].range.clone()) };
        let packed = compress.then(|| lz4_flex::compress(plain));
        let (kind, body) = match &packed {
            Some(packed) if packed.len() < plain.len() => (Kind::Compressed, &packed[..]),
            _ => (Kind::Plain, plain),
        };
        let checksum = checksum.unwrap_or_else(|| xxh3_64(plain));
        Header { kind, variable: self.id, block, length: body.len() as u32, checksum }
            .write(out)?;
        out.write_all(body)?;
        Ok(body.len() as u64)
    }

    fn fill(
        &self,
        block: u32,
        write: impl FnOnce(&mut [u8]) -> io::Result<State>,
    ) -> io::Result<()> {
        let block = block as usize;
        match self.states.lock().0.get_mut(block) {
            Some(state @ State::Missing) => *state = State::Filling,
            _ => return Ok(()),
        }
        // SAFETY: this thread alone set the block to filling, and nobody reads such a block.
        let written = write(unsafe { self.buffer.range_mut(self.blocks[block].range.clone()) });
        let mut states = self.states.lock();
        states.0[block] = *written.as_ref().unwrap_or(&State::Missing);
        states.1 -= usize::from(states.0[block] != State::Missing);
        written.map(drop)
    }
}
