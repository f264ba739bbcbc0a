//! One Parquet file of records from one partition.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use serde::{Deserialize, Serialize};

use crate::clock::now_ms;
use crate::storage::{FileEntry, StorageError, Store, unique_name};
use crate::topic::Block;

const SCHEMA: &str = "message record {
    required int32 partition; required int64 offset;
    required binary key; required binary message; required binary headers (JSON);
    required int64 arrived_ms; required int64 archived_ms;
}";
/// The files of earlier releases lack these two. An arrival that is not known is 0.
const ARRIVED_COLUMN: usize = 5;
const ARCHIVED_COLUMN: usize = 6;
/// A smaller segment is merged with the next records of its partition.
pub(crate) const SMALL_SEGMENT_BYTES: u64 = 1 << 20;
/// The records of a segment are in memory while it is written.
const SEGMENT_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub name: String,
    pub partition: u32,
    /// The offset after the last record.
    pub end: u64,
    pub records: u64,
    /// When its first and its last record were archived.
    pub opened_ms: i64,
    pub closed_ms: i64,
    pub file: FileEntry,
}

/// Cuts blocks into segments and stores them.
pub(crate) struct Writer<'a> {
    store: &'a Store,
    blocks: Vec<Block>,
    bytes: usize,
    written: Vec<Segment>,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, blocks: Vec::new(), bytes: 0, written: Vec::new() }
    }

    pub fn push(&mut self, block: Block) -> Result<(), StorageError> {
        let is_other = |last: &Block| last.partition != block.partition;
        if self.bytes >= SEGMENT_BYTES || self.blocks.last().is_some_and(is_other) {
            self.flush()?;
        }
        // A block costs memory even with one short record.
        self.bytes += block.size() + size_of::<Block>();
        self.blocks.extend(Some(block).filter(|block| !block.is_empty()));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Segment>, StorageError> {
        self.flush().map(|()| self.written)
    }

    fn flush(&mut self) -> Result<(), StorageError> {
        let blocks = std::mem::take(&mut self.blocks);
        self.bytes = 0;
        let Some(last) = blocks.last() else { return Ok(()) };
        let name = format!("{}.parquet", unique_name());
        let now = now_ms();
        let bytes = encode(&blocks, now).map_err(|error| self.store.failed(&name, error))?;
        let file = FileEntry::of(&[&bytes]);
        self.store.put_new(&name, bytes)?;
        let (partition, end) = (last.partition, last.end());
        let records = blocks.iter().map(|block| block.len() as u64).sum();
        self.written.push(Segment {
            name,
            partition,
            end,
            records,
            opened_ms: now,
            closed_ms: now,
            file,
        });
        Ok(())
    }
}

fn encode(blocks: &[Block], now_ms: i64) -> ParquetResult<Vec<u8>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        // Statistics would repeat users' text in the footer.
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_dictionary_enabled("message".into(), false);
    for rising in ["offset", "arrived_ms", "archived_ms"] {
        properties = properties
            .set_column_dictionary_enabled(rising.into(), false)
            .set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
    }
    let schema = Arc::new(parquet::schema::parser::parse_message_type(SCHEMA)?);
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build()))?;

    for blocks in groups(blocks) {
        let mut group = file.next_row_group()?;
        let rows = || {
            blocks.iter().flat_map(|block| (block.offset..block.end()).map(move |at| (block, at)))
        };
        let records = || blocks.iter().flat_map(Block::records);
        write::<Int32Type>(&mut group, rows().map(|(block, _)| block.partition as i32))?;
        write::<Int64Type>(&mut group, rows().map(|(_, offset)| offset as i64))?;
        write::<ByteArrayType>(&mut group, shared(records().map(|(key, _)| key)))?;
        write::<ByteArrayType>(&mut group, shared(records().map(|(_, message)| message)))?;
        let headers = blocks.iter().flat_map(|block| {
            let text = serde_json::json!(block.headers).to_string();
            std::iter::repeat_n(ByteArray::from(text.into_bytes()), block.len())
        });
        write::<ByteArrayType>(&mut group, headers)?;
        let arrivals = blocks.iter().flat_map(Block::arrivals);
        write::<Int64Type>(&mut group, arrivals.map(|time_ms| time_ms.unwrap_or(0)))?;
        // A merge keeps it, or an event from the future would get younger each time.
        write::<Int64Type>(&mut group, rows().map(|(it, _)| it.archived_ms.unwrap_or(now_ms)))?;
        group.close()?;
    }
    file.into_inner()
}

/// Cuts blocks into row groups of about a block's size, which are read one at a time.
fn groups(blocks: &[Block]) -> impl Iterator<Item = &[Block]> {
    let mut bytes = 0;
    blocks.split_inclusive(move |block| {
        bytes += block.size();
        let is_full = bytes >= Block::TARGET_BYTES;
        bytes *= usize::from(!is_full);
        is_full
    })
}

/// The values as views of one buffer, which spares an allocation for each.
fn shared<'a>(values: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = ByteArray> {
    let values: Vec<_> = values.collect();
    let mut joined = Bytes::from(values.concat());
    values.into_iter().map(move |value| joined.split_to(value.len()).into())
}

fn write<T: DataType>(
    group: &mut SerializedRowGroupWriter<Vec<u8>>,
    values: impl Iterator<Item = T::T>,
) -> ParquetResult<()> {
    let mut column = group.next_column()?.expect("the schema has this column");
    column.typed::<T>().write_batch(&Vec::from_iter(values), None, None)?;
    column.close()
}

impl Segment {
    /// Checks the file, and yields its records in order.
    pub fn read(
        &self,
        store: &Store,
    ) -> Result<impl Iterator<Item = Result<Block, StorageError>> + Send + use<>, StorageError>
    {
        let (store, name, partition) = (store.clone(), self.name.clone(), self.partition);
        let (file, closed_ms) = (self.file.open(&store, &name)?, self.closed_ms);
        let dated = move |mut block: Block| {
            block.archived_ms.get_or_insert(closed_ms);
            Ok(block)
        };
        let damaged = move |error: ParquetError| store.damaged(&name, error);
        let file = SerializedFileReader::<File>::new(file).map_err(&damaged)?;
        Ok((0..file.num_row_groups()).flat_map(move |group| {
            match file.get_row_group(group).and_then(|group| decode(&*group, partition)) {
                Ok(blocks) => blocks.into_iter().map(dated).collect(),
                Err(error) => vec![Err(damaged(error))],
            }
        }))
    }
}

fn decode(group: &dyn RowGroupReader, partition: u32) -> ParquetResult<Vec<Block>> {
    let text = |column| read::<ByteArrayType>(group, column);
    let (offsets, keys, messages, headers) =
        (read::<Int64Type>(group, 1)?, text(2)?, text(3)?, text(4)?);
    let times = |column| match column < group.num_columns() {
        true => read::<Int64Type>(group, column).map(Vec::into_iter),
        false => Ok(Default::default()),
    };
    let (mut arrivals, mut archivals) = (times(ARRIVED_COLUMN)?, times(ARCHIVED_COLUMN)?);
    let mut blocks: Vec<Block> = Vec::new();
    let mut last_headers = &[][..];
    for (((offset, key), message), headers) in
        offsets.into_iter().zip(&keys).zip(&messages).zip(&headers)
    {
        let archived_ms = archivals.next();
        let is_alike =
            |last: &Block| headers.data() == last_headers && last.archived_ms == archived_ms;
        let block = match blocks.last_mut() {
            Some(last) if last.end() == offset as u64 && is_alike(last) => last,
            _ => {
                let block = blocks.push_mut(Block::at(partition, offset as u64));
                (last_headers, block.archived_ms) = (headers.data(), archived_ms);
                block.headers = serde_json::from_slice(last_headers).unwrap_or_default();
                block
            }
        };
        block.set_arrival(arrivals.next().filter(|&time_ms| time_ms != 0));
        block.push(key.data(), message.data());
    }
    Ok(blocks)
}

fn read<T: DataType>(group: &dyn RowGroupReader, column: usize) -> ParquetResult<Vec<T::T>> {
    let mut values = Vec::new();
    let mut reader = get_typed_column_reader::<T>(group.get_column_reader(column)?);
    reader.read_records(group.metadata().num_rows() as usize, None, None, &mut values)?;
    Ok(values)
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn any_blocks_round_trip_and_a_flipped_bit_is_reported() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().to_str().unwrap(), &[]).unwrap();
        let (mut random, mut offset) = (Random::new(1), 0);
        let block = |number: usize| {
            let mut block = Block::at(2, offset + random.below(2) as u64).with_header("n", number);
            for _ in 0..=random.below(5) {
                let value: Vec<u8> = (0..random.below(9)).map(|_| random.bits() as u8).collect();
                block.set_arrival([None, Some(7), Some(8)][random.below(3)]);
                block.push(&b"key"[..random.below(4)], &value);
            }
            (offset, block.archived_ms) = (block.end(), [None, Some(9)][random.below(2)]);
            block
        };
        let mut blocks: Vec<Block> = (0..200).map(block).collect();
        let mut writer = Writer::new(&store);
        blocks.iter().for_each(|block| writer.push(block.clone()).unwrap());
        let segment = writer.finish().unwrap().remove(0);
        blocks.iter_mut().for_each(|block| _ = block.archived_ms.get_or_insert(segment.closed_ms));
        assert_eq!(segment.read(&store).unwrap().map(Result::unwrap).collect::<Vec<_>>(), blocks);

        let path = folder.path().join(&segment.name);
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[40] ^= 1;
        std::fs::write(path, bytes).unwrap();
        assert!(matches!(segment.read(&store), Err(StorageError::Damaged { .. })));
    }
}
