//! Records in bulk, so that no path from a file to a worker allocates for each one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Consecutive records of one partition that share their headers.
///
/// An empty block from a cursor only says that the partition has moved on to its offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Block {
    pub partition: u32,
    /// The first record's offset. The topic assigns it.
    pub offset: u64,
    pub write: Option<WriteTag>,
    pub headers: Vec<(String, String)>,
    /// Empty until a record has a key. An empty key is Kafka's null key.
    keys: Column,
    values: Column,
    /// Stored apart, because the blocks of earlier releases lack it.
    #[serde(skip)]
    pub(crate) arrivals: Arrivals,
    /// When history took the records in, if it has.
    #[serde(skip)]
    pub archived_ms: Option<i64>,
}

/// When records arrived: a record's index, and the time of those from it on.
pub(crate) type Arrivals = Vec<(u32, Option<i64>)>;

/// Ties records to the write that brought them, so that a repeated write counts once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WriteTag {
    pub id: String,
    /// How many of the write's records in this partition precede the block.
    pub index: u64,
    /// When the write was made, if it may be forgotten. A file is remembered for good.
    pub time_ms: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Column {
    lengths: Vec<u32>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Column {
    #[inline]
    fn push(&mut self, item: &[u8]) {
        self.lengths.push(item.len() as u32);
        self.bytes.extend_from_slice(item);
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lengths.iter().map_while(move |&length| rest.split_off(..length as usize))
    }
}

impl Block {
    /// The size at which a block is best sent on.
    pub const TARGET_BYTES: usize = 1 << 20;

    /// An empty block whose records will start at the given place.
    pub fn at(partition: u32, offset: u64) -> Self {
        Self { partition, offset, ..Self::default() }
    }

    pub fn of(key: &str, value: impl AsRef<[u8]>) -> Self {
        let mut block = Self::default();
        block.push(key.as_bytes(), value.as_ref());
        block
    }

    pub fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        if !key.is_empty() {
            self.keys.lengths.resize(self.len(), 0);
            self.keys.push(key);
        }
        self.values.push(value);
    }

    /// Sets the time of arrival of the records that are pushed next.
    #[inline]
    pub fn set_arrival(&mut self, time_ms: Option<i64>) {
        if self.arrivals.last().and_then(|last| last.1) != time_ms {
            self.arrivals.push((self.len() as u32, time_ms));
        }
    }

    /// Gives all records one time of arrival.
    pub fn arrived_at(mut self, time_ms: Option<i64>) -> Self {
        self.arrivals = Vec::from_iter(time_ms.map(|_| (0, time_ms)));
        self
    }

    /// When the record at `index` arrived, and the index after those that arrived with it.
    pub fn arrival(&self, index: usize) -> (Option<i64>, usize) {
        let later = self.arrivals.partition_point(|&(first, _)| first as usize <= index);
        let end = self.arrivals.get(later).map_or(self.len(), |next| next.0 as usize);
        (later.checked_sub(1).and_then(|own| self.arrivals[own].1), end)
    }

    /// Each record's time of arrival, where that is known.
    pub fn arrivals(&self) -> impl Iterator<Item = Option<i64>> {
        let mut run = (None, 0);
        (0..self.len()).map(move |index| {
            if index >= run.1 {
                run = self.arrival(index);
            }
            run.0
        })
    }

    /// Adds the records of `other`.
    pub fn extend(&mut self, other: &Self) {
        for ((key, value), arrival) in other.records().zip(other.arrivals()) {
            self.set_arrival(arrival);
            self.push(key, value);
        }
    }

    /// Adds the values of `other`'s `records`, the first of which starts at byte `start` of its
    /// values. Returns where the next one starts.
    pub fn push_values(&mut self, other: &Self, records: Range<usize>, start: usize) -> usize {
        let lengths = &other.values.lengths[records];
        let end = start + lengths.iter().map(|&length| length as usize).sum::<usize>();
        self.values.lengths.extend_from_slice(lengths);
        self.values.bytes.extend_from_slice(&other.values.bytes[start..end]);
        end
    }

    /// Drops the records, and keeps their room.
    pub fn clear(&mut self) {
        for column in [&mut self.keys, &mut self.values] {
            column.lengths.clear();
            column.bytes.clear();
        }
        self.arrivals.clear();
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.values.lengths.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The offset after the last record.
    pub fn end(&self) -> u64 {
        self.offset + self.len() as u64
    }

    /// Roughly the memory that the records take.
    #[inline]
    pub fn size(&self) -> usize {
        self.keys.bytes.len() + self.values.bytes.len() + 4 * self.len()
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.values.iter()
    }

    pub fn last_value(&self) -> Option<&[u8]> {
        let Column { lengths, bytes } = &self.values;
        bytes.get(bytes.len().checked_sub(*lengths.last()? as usize)?..)
    }

    /// Each value as text, or as bytes if it is none. One check of all costs less than one of each.
    pub fn texts(&self) -> impl Iterator<Item = Result<&str, &[u8]>> {
        let (all, mut end) = (str::from_utf8(&self.values.bytes).unwrap_or_default(), 0);
        self.values().map(move |value| {
            end += value.len();
            all.get(end - value.len()..end).or_else(|| str::from_utf8(value).ok()).ok_or(value)
        })
    }

    /// Each record's key and value.
    pub fn records(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.keys.iter().chain(std::iter::repeat(&[][..])).zip(self.values())
    }

    /// An empty block with these headers, to be filled from the record at `offset` on.
    fn continued_at(&self, offset: u64) -> Self {
        let write = self
            .write
            .clone()
            .map(|tag| WriteTag { index: tag.index.saturating_add(offset - self.offset), ..tag });
        let (headers, archived_ms) = (self.headers.clone(), self.archived_ms);
        Self { write, headers, archived_ms, ..Self::at(self.partition, offset) }
    }

    /// Whether the records of `next` could be added to this block.
    pub fn is_continued_by(&self, next: &Self) -> bool {
        let marks_follow = match (&self.write, &next.write) {
            (Some(own), Some(other)) => {
                (&own.id, own.index.checked_add(self.len() as u64), own.time_ms)
                    == (&other.id, Some(other.index), other.time_ms)
            }
            (own, other) => own.is_none() && other.is_none(),
        };
        marks_follow
            && (self.partition, self.end(), &self.headers)
                == (next.partition, next.offset, &next.headers)
    }

    /// The records within `offsets`.
    pub fn clipped(self, offsets: Range<u64>) -> Self {
        if offsets.start <= self.offset && self.end() <= offsets.end {
            return self;
        }
        let kept = self.filtered(|offset, _| offsets.contains(&offset)).pop();
        kept.unwrap_or_else(|| Self::at(self.partition, self.end().min(offsets.end)))
    }

    /// The records in blocks of about `bytes` each.
    pub fn split(self, bytes: usize) -> Vec<Self> {
        if self.size() <= bytes {
            return vec![self];
        }
        let mut blocks: Vec<Self> = Vec::new();
        for ((offset, (key, value)), arrival) in
            (self.offset..).zip(self.records()).zip(self.arrivals())
        {
            let block = match blocks.last_mut() {
                Some(last) if last.size() < bytes => last,
                _ => blocks.push_mut(self.continued_at(offset)),
            };
            block.set_arrival(arrival);
            block.push(key, value);
        }
        blocks
    }

    /// The same records, with the values that `rewrite` gives for some of them.
    pub fn rewritten(self, rewrite: impl Fn(&str) -> Option<String>) -> Self {
        let mut values = Column::default();
        for (value, text) in self.values().zip(self.texts()) {
            values.push(text.ok().and_then(&rewrite).as_ref().map_or(value, String::as_bytes));
        }
        Self { values, ..self }
    }

    /// The records whose offset and value pass `keep`, in as many blocks as the gaps make.
    pub fn filtered(&self, mut keep: impl FnMut(u64, &[u8]) -> bool) -> Vec<Self> {
        let mut blocks: Vec<Self> = Vec::new();
        for ((offset, (key, value)), arrival) in
            (self.offset..).zip(self.records()).zip(self.arrivals())
        {
            if keep(offset, value) {
                let block = match blocks.last_mut() {
                    Some(last) if last.end() == offset => last,
                    _ => blocks.push_mut(self.continued_at(offset)),
                };
                block.set_arrival(arrival);
                block.push(key, value);
            }
        }
        blocks
    }
}
