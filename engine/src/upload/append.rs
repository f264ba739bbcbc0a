//! Moves a checked upload from its spool to a topic.

use xxhash_rust::xxh3::xxh3_64;

use super::Spool;
use crate::app::Plugin;
use crate::error::Result;
use crate::topic::{Block, Position, Topic, WriteMark};

/// Blocks in one commit.
const CHUNK: usize = 8;

impl WriteMark {
    /// The start of the write whose content has this hash.
    pub fn of(digest: blake3::Hash, time_ms: Option<i64>) -> Self {
        Self { id: digest.to_hex()[..32].to_owned(), index: 0, time_ms }
    }
}

/// Appends the messages, and returns the position after them. A crash or an error can leave a
/// prefix; with a `mark`, doing the same write again completes it.
pub(crate) fn append(
    topic: &dyn Topic,
    plugin: &dyn Plugin,
    spool: Spool,
    mark: Option<WriteMark>,
) -> Result<Position> {
    let partitions = topic.partitions()?;
    let mut counts = vec![0; partitions as usize];
    let (mut end, mut chunk) = (Position::default(), Vec::new());
    let mut blocks = spool.into_blocks()?.peekable();
    while let Some(block) = blocks.next() {
        for mut block in spread(block?, plugin, partitions) {
            let count = &mut counts[block.partition as usize];
            block.write = mark.clone().map(|mark| WriteMark { index: *count, ..mark });
            *count += block.len() as u64;
            chunk.push(block);
        }
        if chunk.len() >= CHUNK * partitions as usize || blocks.peek().is_none() {
            crate::fail::point("before-append");
            end.advance_to(&topic.append(std::mem::take(&mut chunk))?);
            crate::fail::point("after-append");
        }
    }
    Ok(end)
}

/// One subject's messages go to one partition, and a retry sends each where it went before.
fn spread(block: Block, plugin: &dyn Plugin, partitions: u32) -> Vec<Block> {
    if partitions == 1 {
        return vec![block];
    }
    let mut blocks: Vec<_> = (0..partitions).map(|partition| Block::at(partition, 0)).collect();
    for message in block.values() {
        let subject = str::from_utf8(message).ok().and_then(|message| plugin.subject(message));
        let key = subject.as_deref().map(str::as_bytes);
        let partition = xxh3_64(key.unwrap_or(message)) % u64::from(partitions);
        blocks[partition as usize].push(key.unwrap_or_default(), message);
    }
    blocks
}
