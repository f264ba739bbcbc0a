//! Changes to history: importing, purging and expiry.

use super::segment::{Segment, Writer};
use super::{History, Import, Index, sequence_file};
use crate::error::{Error, Result};
use crate::storage::{Store, created_ms};
use crate::topic::{Block, Position};

impl History {
    /// Rewrites the segments from which `filter` drops records. It is told whether a block is of
    /// an import.
    pub fn purge(&self, filter: impl Fn(Block, bool) -> Vec<Block>) -> Result<()> {
        let _writing = self.writing.lock();
        let before = self.index()?;
        let purged = |segments: &[Segment], is_imported: bool| {
            let mut kept = Vec::new();
            for segment in segments {
                let mut blocks = Vec::new();
                for block in segment.read(&self.segments)? {
                    blocks.extend(filter(block?, is_imported));
                }
                if blocks.iter().map(|block| block.len() as u64).sum::<u64>() == segment.records {
                    kept.push(segment.clone());
                    continue;
                }
                let mut writer = Writer::new(&self.segments);
                blocks.into_iter().try_for_each(|block| writer.push(block))?;
                let Segment { opened_ms, closed_ms, .. } = *segment;
                kept.extend(writer.finish()?.into_iter().map(|it| Segment {
                    opened_ms,
                    closed_ms,
                    ..it
                }));
            }
            Ok::<_, Error>(kept)
        };
        let mut after = Index { segments: purged(&before.segments, false)?, ..before.clone() };
        for import in &mut after.imports {
            import.segments = purged(&import.segments, true)?;
        }
        self.replace(&before, after)
    }

    /// Deletes the segments that were closed before `before_ms` and that `spared` does not need.
    pub fn expire(&self, before_ms: i64, spared: &Position) -> Result<()> {
        let _writing = self.writing.lock();
        let before = self.index()?;
        let mut after = before.clone();
        after.segments.retain(|it| it.closed_ms >= before_ms || it.end > spared.get(it.partition));
        after
            .imports
            .iter_mut()
            .for_each(|import| import.segments.retain(|it| it.closed_ms >= before_ms));
        let records = |index: &Index| index.all_segments().map(|it| it.records).sum::<u64>();
        after.expired += records(&before) - records(&after);
        if after.expired == before.expired { Ok(()) } else { self.replace(&before, after) }
    }

    /// Deletes the files that a crash left unlisted, if they were begun before `before_ms`.
    pub fn sweep(&self, before_ms: i64) -> Result<()> {
        let _writing = self.writing.lock();
        let folders = [&self.segments, &self.keys.folder];
        let (names, index) = ([folders[0].list()?, folders[1].list()?], self.index()?);
        let listed =
            index.all_segments().map(|it| &it.name).chain(index.keys.iter().map(|it| &it.name));
        let listed: foldhash::HashSet<_> = listed.collect();
        for (folder, names) in folders.into_iter().zip(names) {
            for name in names.iter().filter(|name| !listed.contains(name)) {
                if created_ms(name).is_some_and(|created| created < before_ms) {
                    folder.delete(name)?;
                }
            }
        }
        Ok(())
    }

    /// Adds one of Hadoop's SequenceFiles, and returns its records; `None` if it is there already.
    pub fn import(&self, folder: &Store, name: &str) -> Result<Option<u64>> {
        let (mut writer, mut block) = (Writer::new(&self.segments), Block::default());
        // Two files may hold the same records, so the name counts too.
        let mut hasher = blake3::Hasher::new();
        hasher.update(name.as_bytes());
        let unreadable = |error| folder.damaged(name, error);
        let mut records =
            sequence_file::Records::open(folder.open_file(name)?).map_err(unreadable)?;
        while let Some((key, message)) = records.next().map_err(unreadable)? {
            hasher.update(&message);
            block.push(&key, &message);
            if block.size() >= Block::TARGET_BYTES {
                let next = Block::at(0, block.end());
                writer.push(std::mem::replace(&mut block, next))?;
            }
        }
        let count = block.end();
        writer.push(block)?;
        let import = Import { source: hasher.finalize().to_string(), segments: writer.finish()? };
        let mut is_new = false;
        let index = self.index.update(|index| {
            let known = index.imports.iter().find(|known| known.source == import.source);
            is_new = known.is_none_or(|known| {
                !known.segments.is_empty() && known.segments == import.segments
            });
            index.imports.extend(known.is_none().then(|| import.clone()));
            Ok::<_, Error>(())
        })?;
        for repeat in import.segments.iter().filter(|&own| index.all_segments().all(|it| it != own))
        {
            self.segments.delete(&repeat.name)?;
        }
        Ok(is_new.then_some(count))
    }

    /// Lists `after` in place of `before`, and deletes the files that this drops.
    pub fn replace(&self, before: &Index, after: Index) -> Result<()> {
        self.index.update(|index| {
            if (&index.end, &index.segments, &index.keys, &index.lineage)
                != (&before.end, &before.segments, &before.keys, &before.lineage)
            {
                return Err(Error::Overtaken);
            }
            let later_imports = index.imports.split_off(before.imports.len());
            *index = after.clone();
            index.imports.extend(later_imports);
            Ok(())
        })?;
        for merged in before.keys.iter().filter(|file| !after.keys.contains(file)) {
            self.keys.folder.delete(&merged.name)?;
        }
        let kept: foldhash::HashSet<_> = after.all_segments().map(|it| &it.name).collect();
        let mut dropped = before.all_segments().filter(|it| !kept.contains(&it.name));
        Ok(dropped.try_for_each(|segment| self.segments.delete(&segment.name))?)
    }
}
