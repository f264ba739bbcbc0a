//! Moves input from the topic to history.

use std::sync::Arc;

use super::Reader;
use crate::clock::now_ms;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::fail;
use crate::history::Index;
use crate::history::segment::{SMALL_SEGMENT_BYTES, Segment, Writer};
use crate::topic::{Position, Role};

/// Moves the input before `until` from the topic to segments. Small segments that were opened
/// after `merge_since_ms` take it in.
pub(crate) fn archive(
    deployment: &Arc<Deployment>,
    until: &Position,
    merge_since_ms: i64,
) -> Result<()> {
    let (history, topic) = (&deployment.history, deployment.topic(Role::Input)?);
    let _writing = history.writing.lock();
    let before = history.index()?;
    let mut after = before.clone();
    if !before.end.covers(until) || before.ledger.has_keys() {
        topic.verify()?;
        let mut reader = Reader::open(deployment, before.end.clone(), Some(until.clone()))?;
        let mut next = reader.next_until_end()?;
        while let Some(partition) = next.as_ref().map(|block| block.partition) {
            let mut writer = Writer::new(&history.segments);
            let last = after.segments.iter().rposition(|it| it.partition == partition);
            let small = last.filter(|&last| {
                let last = &after.segments[last];
                last.file.bytes < SMALL_SEGMENT_BYTES && last.opened_ms > merge_since_ms
            });
            let small = small.map(|last| after.segments.remove(last));
            if let Some(small) = &small {
                small.read(&history.segments)?.try_for_each(|block| writer.push(block?))?;
            }
            while let Some(block) = next.take_if(|block| block.partition == partition) {
                writer.push(block)?;
                next = reader.next_until_end()?;
            }
            let opened_ms = small.map_or_else(now_ms, |small| small.opened_ms);
            after
                .segments
                .extend(writer.finish()?.into_iter().map(|it| Segment { opened_ms, ..it }));
        }
        topic.verify()?;
        let (Index { end, lost, lineage, .. }, ledger) = reader.finish();
        let (ledger, keys) = ledger.store(&history.keys)?;
        fail::point("archive-written");
        history.replace(&before, Index { end, ledger, keys, lost, lineage, ..after })?;
        fail::point("archive-listed");
    }
    Ok(topic.trim(until)?)
}
