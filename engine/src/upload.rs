//! Moves a checked upload from its spool to a topic.

use std::iter::{from_fn, once};

use crate::Spool;
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::topic::{Block, Partitioner, Position, Role, Topic, TopicError, WriteTag};

/// The bytes in one commit.
const CHUNK_BYTES: usize = 8 * Block::TARGET_BYTES;

impl WriteTag {
    /// The start of the write whose content has this hash.
    pub fn of(digest: blake3::Hash, time_ms: Option<i64>) -> Self {
        Self { id: digest.to_hex()[..32].to_owned(), index: 0, time_ms }
    }

    /// That of a user's file, which is known for good. With other rows skipped, the same text is
    /// another write.
    pub fn of_file(digest: blake3::Hash, records: u64) -> Self {
        Self::of(blake3::keyed_hash(digest.as_bytes(), &records.to_le_bytes()), None)
    }
}

type AppendChunks =
    fn(&dyn Topic, &mut dyn Iterator<Item = Vec<Block>>) -> Result<Position, TopicError>;

/// A checked upload, and the tag by which a repeat of it would be known.
pub(crate) type Write = (Spool, Option<WriteTag>);

/// Appends the writes' messages in order, and returns the position after them. A crash or an error
/// can leave a prefix; with a tag, doing the same write again completes it.
pub(crate) fn append(
    deployment: &Deployment,
    role: Role,
    plugin: &dyn Plugin,
    writes: impl IntoIterator<Item = Write>,
) -> Result<Position> {
    append_by(deployment, role, plugin, writes, |topic, chunks| topic.append_bulk(chunks))
}

/// As [`append`] to the input, for a command that has its folder to itself.
pub(crate) fn append_alone(
    deployment: &Deployment,
    plugin: &dyn Plugin,
    write: Write,
) -> Result<Position> {
    append_by(deployment, Role::Input, plugin, [write], |topic, chunks| topic.append_alone(chunks))
}

fn append_by(
    deployment: &Deployment,
    role: Role,
    plugin: &dyn Plugin,
    writes: impl IntoIterator<Item = Write>,
    in_bulk: AppendChunks,
) -> Result<Position> {
    let topic = deployment.topic(role)?;
    let partitions = topic.partitions()?;
    let partitioner = (partitions > 1).then(|| deployment.partitioner()).transpose()?;
    let mut blocks = Vec::new();
    for (spool, tag) in writes {
        let (mut counts, arrived_ms) = (vec![0; partitions as usize], spool.now_ms());
        let mut place = move |mut block: Block| {
            let count = &mut counts[block.partition as usize];
            block.write = tag.clone().map(|tag| WriteTag { index: *count, ..tag });
            *count += block.len() as u64;
            block.arrived_at(Some(arrived_ms))
        };
        blocks.push(spool.into_blocks()?.map(move |block| {
            block.map(|block| {
                Vec::from_iter(
                    spread(block, plugin, partitioner, partitions).into_iter().map(&mut place),
                )
            })
        }));
    }
    let mut unreadable = None;
    let readable = blocks
        .into_iter()
        .flatten()
        .map_while(|it| it.map_err(|error| unreadable = Some(error)).ok());
    let mut blocks = readable.fuse().flatten().peekable();
    let first = next_chunk(&mut blocks).unwrap_or_default();
    let end = match blocks.peek() {
        None => topic.append(first),
        Some(_) => in_bulk(topic, &mut once(first).chain(from_fn(|| next_chunk(&mut blocks)))),
    };
    crate::fail::point("after-append");
    unreadable.map_or(Ok(()), Err)?;
    Ok(end?)
}

fn next_chunk(blocks: &mut impl Iterator<Item = Block>) -> Option<Vec<Block>> {
    crate::fail::point("before-append");
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while bytes < CHUNK_BYTES
        && let Some(block) = blocks.next()
    {
        bytes += block.size();
        join(&mut chunk, block);
    }
    (!chunk.is_empty()).then_some(chunk)
}

/// Small writes without a tag share a block, since each block costs every reader a query.
fn join(chunk: &mut Vec<Block>, block: Block) {
    let last = chunk.iter_mut().rfind(|last| last.partition == block.partition);
    let has_room = |last: &&mut Block| last.size() + block.size() <= Block::TARGET_BYTES;
    match last.filter(|last| last.write.is_none() && block.write.is_none()).filter(has_room) {
        Some(last) => last.extend(&block),
        None => chunk.push(block),
    }
}

/// One subject's messages go to one partition, and a retry sends each where it went before.
fn spread(
    block: Block,
    plugin: &dyn Plugin,
    partitioner: Option<Partitioner>,
    partitions: u32,
) -> Vec<Block> {
    let Some(partitioner) = partitioner else { return vec![block] };
    let mut blocks: Vec<_> = (0..partitions).map(|partition| Block::at(partition, 0)).collect();
    for message in block.values() {
        let subject = str::from_utf8(message).ok().and_then(|message| plugin.subject(message));
        let key = subject.as_deref().map(str::as_bytes);
        let partition = partitioner.partition(key.unwrap_or(message), partitions);
        blocks[partition as usize].push(key.unwrap_or_default(), message);
    }
    blocks
}
