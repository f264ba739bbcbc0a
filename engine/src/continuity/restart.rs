//! Finds where a log that went back diverges from what storage holds.

use std::ops::Range;

use super::stored::State;
use crate::error::Result;
use crate::history::segment::Segment;
use crate::topic::{Block, Bounds, Fingerprint, Lineage, Topic};

/// The most gaps in the log that one check looks past. Each costs a fetch.
const MOST_GAPS: usize = 32;

enum Verdict {
    Kept,
    Gone(Fingerprint),
    Unknown,
}

/// Looks at the broker's log as it is now.
pub(super) struct Inspector<'a> {
    log: &'a dyn Topic,
    lineage: &'a Lineage,
    /// In the broker's offsets.
    pub bounds: Bounds,
}

impl<'a> Inspector<'a> {
    pub fn new(log: &'a dyn Topic, lineage: &'a Lineage) -> Result<Self> {
        Ok(Self { log, lineage, bounds: log.bounds()? })
    }

    /// Whether the log holds the record, or held it until retention took it.
    pub fn keeps(&self, record: &Fingerprint) -> Result<bool> {
        Ok(matches!(self.judge(std::slice::from_ref(record))?, Verdict::Kept))
    }

    /// As [`Self::keeps`], for the first of `records` that is not in a gap of the log. A gap says
    /// nothing: it may be compaction's, or a transaction's marker in another log.
    fn judge(&self, mut records: &[Fingerprint]) -> Result<Verdict> {
        for _ in 0..MOST_GAPS {
            let Some(record) = records.first() else { break };
            let verdict =
                |is_kept| Ok(if is_kept { Verdict::Kept } else { Verdict::Gone(*record) });
            let (partition, Some(offset)) = (record.partition, self.lineage.place(record)) else {
                return verdict(true);
            };
            let (start, end) = (self.bounds.start.get(partition), self.bounds.end.get(partition));
            if !(start..end).contains(&offset) {
                return verdict(offset < end);
            }
            let Some(found) = self.record_at(partition, offset)? else {
                // Retention may have moved on since the bounds were read.
                return verdict(offset < self.log.bounds()?.start.get(partition));
            };
            if found.offset == offset {
                return verdict(record.matches(&found));
            }
            let is_in_gap =
                |it: &Fingerprint| self.lineage.brokers(partition, it.offset) < found.offset;
            records = &records[records.partition_point(is_in_gap)..];
        }
        Ok(Verdict::Unknown)
    }

    /// The broker's offset of the first record that storage does not stand for. `gone` is a record
    /// that the log is known to have lost.
    pub fn restart(
        &self,
        state: &State,
        partition: u32,
        mut gone: Option<Fingerprint>,
    ) -> Result<u64> {
        let stored_end = self.lineage.brokers(partition, state.end.get(partition));
        let (start, end) = (self.bounds.start.get(partition), self.bounds.end.get(partition));
        let is_placed = |it: &Fingerprint| self.lineage.place(it).is_some();
        let mut lasts = self.lineage.last.iter().copied();
        if let Some(last) = lasts.find(|it| it.partition == partition && is_placed(it)) {
            if self.keeps(&last)? {
                return Ok(stored_end.min(end));
            }
            gone = Some(last);
        }
        // The log keeps a prefix of what it held, so both searches can halve.
        let mut segments =
            Vec::from_iter(state.segments.iter().filter(|it| it.partition == partition));
        let mut straddling = Vec::new();
        while !segments.is_empty() {
            let middle = segments.len() / 2;
            let mut records = fingerprints(state, segments[middle])?;
            records.retain(is_placed);
            match self.judge(&records)? {
                Verdict::Unknown => _ = segments.remove(middle),
                Verdict::Kept => {
                    segments.drain(..=middle);
                    straddling = records;
                }
                Verdict::Gone(record) => {
                    segments.truncate(middle);
                    gone = Some(record);
                }
            }
        }
        let is_kept = |at| Ok(matches!(self.judge(&straddling[at as usize..])?, Verdict::Kept));
        let (kept, lost) =
            straddling.split_at(first_failing(0..straddling.len() as u64, is_kept)? as usize);
        let after_kept = kept.last().map(|it| self.lineage.brokers(partition, it.offset) + 1);
        if let Verdict::Gone(record) = self.judge(lost)? {
            gone = Some(record);
        }
        let Some(gone) = gone.or(lost.last().copied()) else {
            return Ok(if stored_end <= end { stored_end } else { after_kept.unwrap_or(0) });
        };
        // Storage has no copy of the records between those two, as after an erasure or an expiry,
        // so their times must tell.
        let before = self.lineage.brokers(partition, gone.offset).min(stored_end).min(end);
        let is_older = |offset| {
            let arrived_ms = self.record_at(partition, offset)?.and_then(|it| it.arrived_ms);
            Ok(arrived_ms.is_some() && arrived_ms <= gone.arrived_ms)
        };
        first_failing(after_kept.unwrap_or(start).min(before)..before, is_older)
    }

    /// The log's record just before the broker's `offset`, under our offset for it.
    pub fn record_before(&self, partition: u32, offset: u64) -> Result<Option<Block>> {
        if offset <= self.bounds.start.get(partition) {
            return Ok(None);
        }
        let block = self.log.peek(partition, offset - 1)?.map(|it| it.clipped(0..offset));
        Ok(block.and_then(|block| self.lineage.own_blocks(block).pop()))
    }

    fn record_at(&self, partition: u32, offset: u64) -> Result<Option<Fingerprint>> {
        Ok(self.log.peek(partition, offset)?.and_then(|block| Fingerprint::all(&block).next()))
    }
}

/// The partition's latest record in storage. A damaged segment is for a build to report.
pub(super) fn latest_stored(state: &State, partition: u32) -> Option<Fingerprint> {
    let segment = state.segments.iter().rfind(|it| it.partition == partition)?;
    fingerprints(state, segment).ok()?.pop()
}

fn fingerprints(state: &State, segment: &Segment) -> Result<Vec<Fingerprint>> {
    let mut records = Vec::new();
    for block in segment.read(&state.files)? {
        records.extend(Fingerprint::all(&block?));
    }
    Ok(records)
}

/// Where the numbers that pass `test` end, given that they come first.
fn first_failing(mut range: Range<u64>, test: impl Fn(u64) -> Result<bool>) -> Result<u64> {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if test(middle)? { range.start = middle + 1 } else { range.end = middle }
    }
    Ok(range.start)
}
