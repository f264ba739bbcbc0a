//! The fixed header of every message about a variable.
//!
//! abomonation copies a value's memory as it is. That is unsound for a type with pointers or
//! padding, and for bytes that are not aligned. So it encodes this one struct of plain integers,
//! and decodes it from an aligned copy.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};

use abomonation::Abomonation;

/// No block is larger, so a longer message is a fault.
pub(super) const MAX_BLOCK_BYTES: usize = 1 << 26;
const BYTES: usize = size_of::<Fields>();
const _: () = assert!(BYTES == 2 * 8 + 4 * 4, "the header has no padding");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Ping,
    /// The sender is ending in good order.
    Bye,
    Want,
    /// The sender has dropped its copy, so the block must come from its source.
    Lack,
    Plain,
    Compressed,
    /// The sender will not ask for this variable again.
    Release,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub kind: Kind,
    pub variable: u64,
    pub block: u32,
    /// The bytes that follow.
    pub length: u32,
    /// Of the block before compression.
    pub checksum: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Fields {
    variable: u64,
    checksum: u64,
    block: u32,
    length: u32,
    kind: u32,
    /// Of the other fields.
    seal: u32,
}

impl Abomonation for Fields {}

impl Fields {
    fn due_seal(&self) -> u32 {
        let words =
            [self.variable, self.checksum, self.block.into(), self.length.into(), self.kind.into()];
        xxhash_rust::xxh3::xxh3_64(bytemuck::bytes_of(&words)) as u32
    }
}

impl Header {
    pub fn signal(kind: Kind, variable: u64, block: u32) -> Self {
        Self { kind, variable, block, length: 0, checksum: 0 }
    }

    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let Self { kind, variable, block, length, checksum } = self;
        let mut fields = Fields { variable, checksum, block, length, kind: kind as u32, seal: 0 };
        fields.seal = fields.due_seal();
        // SAFETY: the fields hold no pointer and no padding.
        unsafe { abomonation::encode(&fields, out) }
    }

    pub fn read(source: &mut impl Read) -> io::Result<Self> {
        use Kind::*;
        let mut aligned = [0_u64; BYTES / 8];
        let bytes = bytemuck::bytes_of_mut(&mut aligned);
        source.read_exact(bytes)?;
        // SAFETY: the bytes are aligned, and every pattern of bits is a value of the fields.
        let fields = unsafe { abomonation::decode::<Fields>(bytes) }.map(|(fields, _)| *fields);
        let sound = fields.filter(|fields| {
            fields.seal == fields.due_seal() && fields.length as usize <= MAX_BLOCK_BYTES
        });
        let header =
            sound.and_then(|Fields { variable, checksum, block, length, kind, .. }| {
                let kinds = [Ping, Bye, Want, Lack, Plain, Compressed, Release, Destroy];
                Some(Self { kind: *kinds.get(kind as usize)?, variable, block, length, checksum })
            });
        header.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it sent a damaged header"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn a_header_round_trips_and_no_damaged_one_is_read() {
        let header =
            Header { kind: Kind::Compressed, variable: 7, block: 3, length: 99, checksum: 1 << 60 };
        let mut bytes = Vec::new();
        header.write(&mut bytes).unwrap();
        assert_eq!(Header::read(&mut &bytes[..]).unwrap(), header);
        for bit in 0..8 * BYTES {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(Header::read(&mut &flipped[..]).is_err(), "bit {bit}");
        }
        let mut random = Random::new(1);
        for _ in 0..10_000 {
            let noise: Vec<u8> = (0..random.below(40)).map(|_| random.bits() as u8).collect();
            assert!(Header::read(&mut &noise[..]).is_err());
        }
    }
}
