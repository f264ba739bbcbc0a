//! Reads a column's pages in bounded memory. The `parquet` crate allocates whatever size a page
//! states, so each size is checked before the crate sees it.

use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::InputError;

/// For the largest page of every column of a row group together.
const MAX_HELD_BYTES: u64 = 512 << 20;
const HELD_LIMIT: &str = "512 MiB in the Parquet pages that are read at once";
/// A row's lists are decoded whole.
const MAX_LIST_VALUES: u64 = 16 << 20;
/// What a decoded value takes at most.
const VALUE_BYTES: u64 = 32;

/// What the columns of one row group hold between them.
#[derive(Clone, Default)]
pub(super) struct Held {
    bytes: Arc<AtomicU64>,
    /// Since the batch began. Its texts keep all the pages that they are in.
    batch_bytes: Arc<AtomicU64>,
    list_values: Arc<AtomicU64>,
}

impl Held {
    pub fn start_batch(&self) {
        self.batch_bytes.store(0, Relaxed);
        self.list_values.store(0, Relaxed);
    }

    fn add(&self, bytes: u64) -> Result<()> {
        match self.bytes.fetch_add(bytes, Relaxed) + bytes {
            ..=MAX_HELD_BYTES => Ok(()),
            _ => Err(past(HELD_LIMIT)),
        }
    }
}

fn past(limit: &str) -> ParquetError {
    let cause = format_args!("it is past the limit of {limit}; write it with smaller row groups");
    ParquetError::External(Box::new(InputError::new(cause)))
}

pub(super) fn open(
    file: &Arc<File>,
    chunk: &ColumnChunkMetaData,
    held: &Held,
) -> Result<Box<dyn PageReader>> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    if start < 0 || chunk.compressed_size() < 0 {
        return Err(ParquetError::General("a column lies outside the file".into()));
    }
    let source = Source { file: file.clone(), largest: AtomicU64::new(0), held: held.clone() };
    // The number of rows matters only with a page index.
    let pages = SerializedPageReader::new(Arc::new(source), chunk, 0, None)?;
    let is_list = chunk.column_descr().max_rep_level() > 0;
    Ok(Box::new(Pages { pages, is_list, held: held.clone() }))
}

struct Source {
    file: Arc<File>,
    largest: AtomicU64,
    held: Held,
}

impl Source {
    fn hold(&self, bytes: u64) -> Result<()> {
        self.held.add(bytes.saturating_sub(self.largest.fetch_max(bytes, Relaxed)))
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for Source {
    type T = BufReader<File>;

    /// The crate reads each page's header through this.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut header = [0; 16];
        let count = self.file.read_at(&mut header, start)?;
        let size = unpacked_size(&header[..count]);
        self.hold(size.ok_or_else(|| ParquetError::General("a page has no header".into()))?)?;
        self.file.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.hold(length as u64)?;
        self.file.get_bytes(start, length)
    }
}

/// A header begins with the page's type and that size. In Thrift's compact protocol each is the
/// byte 0x15, and then twice the number, seven bits to a byte.
fn unpacked_size(header: &[u8]) -> Option<u64> {
    let [0x15, ..0x80, 0x15, size @ ..] = header else { return None };
    let last = size.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    Some(size[..=last].iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)) >> 1)
}

struct Pages {
    pages: SerializedPageReader<Source>,
    is_list: bool,
    held: Held,
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        let values = u64::from(page.num_values());
        let bytes = page.buffer().len() as u64;
        if self.held.batch_bytes.fetch_add(bytes, Relaxed) + bytes > MAX_HELD_BYTES {
            return Err(past(HELD_LIMIT));
        }
        if matches!(page, Page::DictionaryPage { .. }) {
            self.held.add(values * VALUE_BYTES)?;
        } else if self.is_list
            && self.held.list_values.fetch_add(values, Relaxed) + values > MAX_LIST_VALUES
        {
            return Err(past("16 million values in the lists of a Parquet page"));
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}
