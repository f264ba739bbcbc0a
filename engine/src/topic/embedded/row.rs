//! A block as it is stored: compressed, with a checksum.

use xxhash_rust::xxh3::xxh3_64;

use crate::block::{Arrivals, Block};

/// So many bytes of a large block show how well it compresses.
const TRIED_BYTES: usize = 16 << 10;

pub(super) struct Row {
    pub records: u64,
    pub checksum: i64,
    pub body: Vec<u8>,
}

impl Row {
    pub fn encode(block: Block) -> Self {
        let plain = bincode::serialize(&(&block, &block.arrivals)).expect("a block is plain data");
        let body = match is_worth_compressing(&plain) {
            true => lz4_flex::compress_prepend_size(&plain),
            false => uncompressed(&plain),
        };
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

/// Measurements shrink by only a fifth, and that takes longer than writing them as they are.
fn is_worth_compressing(plain: &[u8]) -> bool {
    let is_small = plain.len() < 8 * TRIED_BYTES;
    is_small || 3 * lz4_flex::compress(&plain[plain.len() - TRIED_BYTES..]).len() < 2 * TRIED_BYTES
}

/// The size, and an LZ4 block of one run of literals, whose length is 15 and the bytes that follow.
fn uncompressed(plain: &[u8]) -> Vec<u8> {
    let (size, rest) = ((plain.len() as u32).to_le_bytes(), plain.len() - 15);
    [&size[..], &[0xf0], &vec![255; rest / 255], &[(rest % 255) as u8], plain].concat()
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn a_block_reads_back_whether_or_not_it_compresses() {
        let mut random = Random::new(1);
        for length in (200_000..200_260).step_by(13) {
            let noise = Vec::from_iter((0..length).map(|_| random.bits() as u8));
            for (value, shrinks) in [(noise, false), (vec![7; length], true)] {
                let row = Row::encode(Block::of("", &value));
                assert_eq!(row.body.len() < length, shrinks);
                assert_eq!(row.decode(1), Some(Block::of("", &value)));
            }
        }
    }
}
