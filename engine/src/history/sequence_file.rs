//! Reads Hadoop's SequenceFiles of `Text` keys and values, in which Oryx keeps its history.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

/// No record, and no block of records, may unpack to more than this.
const MAX_BYTES: usize = 1 << 28;
const TEXT_CLASS: &[u8] = b"org.apache.hadoop.io.Text";

type Record = (Vec<u8>, Vec<u8>);

#[derive(Clone, Copy)]
enum Codec {
    Zlib,
    Gzip,
    Bzip2,
    Snappy,
    Lz4,
}

pub(super) struct Records<R> {
    source: BufReader<R>,
    codec: Option<Codec>,
    in_blocks: bool,
    sync: [u8; 16],
    ready: VecDeque<Record>,
}

impl<R: Read> Records<R> {
    pub fn open(source: R) -> io::Result<Self> {
        let mut source = BufReader::new(source);
        if array(&mut source)? != *b"SEQ\x06" {
            return Err(invalid("it is not a SequenceFile of version 6"));
        }
        for class in [text(&mut source)?, text(&mut source)?] {
            if class != TEXT_CLASS {
                let class = String::from_utf8_lossy(&class);
                return Err(invalid(format!("it holds {class}, and only Text can be read")));
            }
        }
        let [is_compressed, in_blocks] = array(&mut source)?.map(|flag| flag != 0);
        let codec = is_compressed.then(|| Codec::named(&text(&mut source)?)).transpose()?;
        for _ in 0..i32::from_be_bytes(array(&mut source)?) {
            let _metadata = (text(&mut source)?, text(&mut source)?);
        }
        Ok(Self { sync: array(&mut source)?, source, codec, in_blocks, ready: VecDeque::new() })
    }

    pub fn next(&mut self) -> io::Result<Option<Record>> {
        while self.ready.is_empty() && !self.source.fill_buf()?.is_empty() {
            match i32::from_be_bytes(array(&mut self.source)?) {
                -1 if array(&mut self.source)? != self.sync => {
                    return Err(invalid("a sync mark is wrong"));
                }
                -1 if self.in_blocks && !self.source.fill_buf()?.is_empty() => self.read_block()?,
                -1 => {}
                length => self.read_record(length)?,
            }
        }
        Ok(self.ready.pop_front())
    }

    fn read_record(&mut self, length: i32) -> io::Result<()> {
        let key_length = i32::from_be_bytes(array(&mut self.source)?);
        let key = bytes(&mut self.source, key_length.into())?;
        let value = bytes(&mut self.source, i64::from(length) - i64::from(key_length))?;
        let value = self.unpack(value)?;
        self.ready.push_back((text(&mut &key[..])?, text(&mut &value[..])?));
        Ok(())
    }

    /// A block is its count, then the keys' lengths, the keys, the values' lengths and the values.
    fn read_block(&mut self) -> io::Result<()> {
        let count = number(&mut self.source)?;
        let mut part = || text(&mut self.source).and_then(|packed| self.unpack(packed));
        let (_, keys, _, values) = (part()?, part()?, part()?, part()?);
        let (mut keys, mut values) = (&keys[..], &values[..]);
        for _ in 0..count {
            self.ready.push_back((text(&mut keys)?, text(&mut values)?));
        }
        Ok(())
    }

    fn unpack(&self, packed: Vec<u8>) -> io::Result<Vec<u8>> {
        let stream: Box<dyn Read> = match self.codec {
            None => return Ok(packed),
            Some(Codec::Zlib) => Box::new(flate2::read::ZlibDecoder::new(&packed[..])),
            Some(Codec::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(&packed[..])),
            Some(Codec::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(&packed[..])),
            Some(Codec::Snappy) => {
                let mut decoder = snap::raw::Decoder::new();
                return unpack_chunks(&packed, |chunk, out| Ok(decoder.decompress(chunk, out)?));
            }
            Some(Codec::Lz4) => {
                let unpack = |chunk: &[u8], out: &mut [u8]| {
                    lz4_flex::decompress_into(chunk, out).map_err(invalid)
                };
                return unpack_chunks(&packed, unpack);
            }
        };
        let mut plain = Vec::new();
        stream.take(MAX_BYTES as u64 + 1).read_to_end(&mut plain)?;
        within_limit(plain.len() as i64).map(|_| plain)
    }
}

impl Codec {
    fn named(class: &[u8]) -> io::Result<Self> {
        let class = String::from_utf8_lossy(class);
        Ok(match class.rsplit('.').next() {
            Some("DefaultCodec" | "DeflateCodec") => Self::Zlib,
            Some("GzipCodec") => Self::Gzip,
            Some("BZip2Codec") => Self::Bzip2,
            Some("SnappyCodec") => Self::Snappy,
            Some("Lz4Codec") => Self::Lz4,
            _ => {
                return Err(invalid(format!("{class} is not deflate, gzip, bzip2, Snappy or LZ4")));
            }
        })
    }
}

/// Hadoop's framing for block codecs: a plain length, then packed chunks that add up to it.
fn unpack_chunks(
    mut packed: &[u8],
    mut unpack: impl FnMut(&[u8], &mut [u8]) -> io::Result<usize>,
) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    while !packed.is_empty() {
        let mut filled = plain.len();
        let length = u32::from_be_bytes(array(&mut packed)?);
        plain.resize(within_limit(filled as i64 + i64::from(length))?, 0);
        while filled < plain.len() {
            let length = u32::from_be_bytes(array(&mut packed)?);
            filled += unpack(&bytes(&mut packed, length.into())?, &mut plain[filled..])?;
        }
    }
    Ok(plain)
}

/// Hadoop's variable-length integer: small ones in a byte, others after a byte with their size.
fn number(source: &mut impl Read) -> io::Result<i64> {
    match i8::from_be_bytes(array(source)?) {
        small @ -112.. => Ok(small.into()),
        size @ -120.. => {
            let digits = bytes(source, (-112 - size).into())?;
            Ok(digits.into_iter().fold(0, |number, digit| number << 8 | i64::from(digit)))
        }
        _ => Err(invalid("a length is negative")),
    }
}

fn text(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = number(source)?;
    bytes(source, length)
}

fn bytes(source: &mut impl Read, length: i64) -> io::Result<Vec<u8>> {
    let (length, mut bytes) = (within_limit(length)?, Vec::new());
    source.take(length as u64).read_to_end(&mut bytes)?;
    if bytes.len() == length { Ok(bytes) } else { Err(invalid("it is cut off")) }
}

fn array<const N: usize>(source: &mut impl Read) -> io::Result<[u8; N]> {
    bytes(source, N as i64).map(|bytes| std::array::from_fn(|at| bytes[at]))
}

fn within_limit(length: i64) -> io::Result<usize> {
    let fitting = usize::try_from(length).ok().filter(|&length| length <= MAX_BYTES);
    fitting.ok_or_else(|| invalid(format!("a length is not from 0 to {MAX_BYTES} bytes")))
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use operators::random::Random;

    use super::*;

    fn counted(bytes: &[u8]) -> Vec<u8> {
        [&[bytes.len() as u8], bytes].concat()
    }

    /// A file with the one record ("k", "a,b"), plain or as a deflated block.
    fn file(in_blocks: bool) -> Vec<u8> {
        let deflated = |bytes: &[u8]| {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(bytes).unwrap();
            counted(&encoder.finish().unwrap())
        };
        let (key, value) = (counted(b"k"), counted(b"a,b"));
        let head = [b"SEQ\x06".to_vec(), counted(TEXT_CLASS), counted(TEXT_CLASS)].concat();
        if !in_blocks {
            return [head, vec![0; 6], vec![9; 16], vec![0, 0, 0, 6, 0, 0, 0, 2], key, value]
                .concat();
        }
        let head = [head, vec![1, 1], counted(b"x.DefaultCodec"), vec![0; 4], vec![9; 16]].concat();
        let parts = [&[2][..], &key, &[4], &value].map(deflated).concat();
        [head, vec![255; 4], vec![9; 16], vec![1], parts].concat()
    }

    fn read(bytes: &[u8]) -> io::Result<Vec<Record>> {
        let mut records = Records::open(bytes)?;
        std::iter::from_fn(|| records.next().transpose()).collect()
    }

    #[test]
    fn a_cut_file_is_refused_and_no_mutation_panics() {
        let mut random = Random::new(1);
        for sound in [file(false), file(true)] {
            assert_eq!(read(&sound).unwrap(), [(b"k".to_vec(), b"a,b".to_vec())]);
            assert_eq!(read(&sound[..sound.len() - 1]).unwrap_err().to_string(), "it is cut off");
            for _ in 0..5_000 {
                let mut mutant = sound.clone();
                (0..3).for_each(|_| {
                    mutant[50 + random.below(sound.len() - 50)] = random.bits() as u8
                });
                assert!(read(&mutant).map_or(true, |records| records.len() <= 1));
            }
        }
    }
}
