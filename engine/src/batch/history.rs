//! The records that a build learns from: history up to a position, less what was erased.

use std::sync::Arc;

use super::merged::Merged;
use crate::AppError;
use crate::app::{NoteReader, Plugin};
use crate::control::{self, Commands, Erasures, erasures_among};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::input::Reader;
use crate::topic::{Block, Position, Role};

/// How far history is read, and what is left out of it.
#[derive(Clone)]
pub(crate) struct HistoryEnd {
    pub(super) position: Position,
    /// The number of imports.
    pub(super) imports: usize,
    pub(super) erasures: Erasures,
    pub(super) merged: Merged,
}

impl HistoryEnd {
    pub fn now(deployment: &Arc<Deployment>, plugin: &Arc<dyn Plugin>) -> Result<Self> {
        let mut erasures = Erasures::new(plugin);
        Commands::new(deployment, false).catch_up(&mut |commands| {
            erasures_among(commands).for_each(|(offset, erasure)| erasures.add(offset, erasure));
        })?;
        let position = deployment.topic(Role::Input)?.bounds()?.end;
        let merged = Merged::read(deployment, plugin, u64::MAX)?;
        Ok(Self { position, imports: deployment.history.index()?.imports.len(), erasures, merged })
    }

    /// A block without the erased records, and with merged visitors renamed.
    pub(super) fn kept(&self, block: Block, is_imported: bool) -> impl Iterator<Item = Block> {
        let kept = self.erasures.without_erased(block, is_imported);
        kept.into_iter().map(|block| self.merged.renamed(block))
    }
}

/// Visits each block of history, and says whether it was imported.
pub(crate) fn read_history(
    deployment: &Arc<Deployment>,
    end: &HistoryEnd,
    visit: &mut dyn FnMut(&Block, bool) -> Result<()>,
) -> Result<()> {
    read_from(deployment, None, end, visit)
}

/// As [`read_history`]. With a `start`, the imports and the input before it are left out.
pub(super) fn read_from(
    deployment: &Arc<Deployment>,
    start: Option<Position>,
    end: &HistoryEnd,
    visit: &mut dyn FnMut(&Block, bool) -> Result<()>,
) -> Result<()> {
    let mut visit = |block: Block, is_imported: bool| {
        end.kept(block, is_imported).try_for_each(|block| visit(&block, is_imported))
    };
    let imports = if start.is_some() { 0 } else { end.imports };
    let mut reader =
        Reader::open(deployment, start.unwrap_or_default(), Some(end.position.clone()))?;
    crate::fail::point("history-opened");
    for segment in reader.index().imports.iter().take(imports).flat_map(|it| &it.segments) {
        for block in segment.read(&deployment.history.segments)? {
            visit(block?, true)?;
        }
    }
    while let Some(block) = reader.next_until_end()? {
        visit(block, false)?;
    }
    Ok(())
}

pub(super) fn note_reader(deployment: &Arc<Deployment>) -> NoteReader {
    let deployment = deployment.clone();
    Arc::new(move |patch| control::read_notes(&deployment, patch).map_err(AppError::new))
}
