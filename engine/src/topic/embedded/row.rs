//! A block as it is stored: compressed, with a checksum.

use xxhash_rust::xxh3::xxh3_64;

use crate::block::{Arrivals, Block};

pub(super) struct Row {
    pub records: u64,
    pub checksum: i64,
    pub body: Vec<u8>,
}

impl Row {
    pub fn encode(block: Block) -> Self {
        let plain = bincode::serialize(&(&block, &block.arrivals)).expect("a block is plain data");
        let body = lz4_flex::compress_prepend_size(&plain);
        Self { records: block.len() as u64, checksum: xxh3_64(&body).cast_signed(), body }
    }

    /// Compressing takes longer than storing, so a bulk append shares it with a second thread.
    pub fn encode_all(mut blocks: Vec<Block>) -> Vec<Self> {
        blocks.retain(|block| !block.is_empty());
        let encode = |blocks: Vec<Block>| Vec::from_iter(blocks.into_iter().map(Self::encode));
        if blocks.iter().map(Block::size).sum::<usize>() < 2 * Block::TARGET_BYTES {
            return encode(blocks);
        }
        let later = blocks.split_off(blocks.len() / 2);
        std::thread::scope(|scope| {
            let later = scope.spawn(|| encode(later));
            let mut rows = encode(blocks);
            rows.extend(later.join().expect("encoding does not panic"));
            rows
        })
    }

    /// The block that ends at `end`, unless the row is damaged.
    pub fn decode(&self, end: u64) -> Option<Block> {
        if xxh3_64(&self.body).cast_signed() != self.checksum {
            return None;
        }
        let plain = lz4_flex::decompress_size_prepended(&self.body).ok()?;
        // Earlier releases stored the block alone.
        let mut block = match bincode::deserialize::<(Block, Arrivals)>(&plain) {
            Ok((mut block, arrivals)) => {
                block.arrivals = arrivals;
                block
            }
            Err(_) => bincode::deserialize(&plain).ok()?,
        };
        (block.partition, block.offset) = (0, end.checked_sub(self.records)?);
        (block.end() == end).then_some(block)
    }
}
