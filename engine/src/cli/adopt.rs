//! Brings the history and the notes of another folder into this one.

use std::path::Path;

use super::args::Options;
use super::context::{Context, MEMORY_FILE};
use crate::app::Plugin;
use crate::batch::{self, HistoryEnd};
use crate::error::{Error, Result};
use crate::topic::{Role, WriteTag};
use crate::{NoteSpool, Spool, control, upload};

/// Opens `path` if it is the folder of an app, with the settings that it remembers.
pub(super) fn open<'a>(
    context: &Context<'a>,
    options: &Options,
    path: &Path,
) -> Result<Option<Context<'a>>> {
    if !path.join(MEMORY_FILE).is_file() {
        return Ok(None);
    }
    let own = Options { dir: Some(path.into()), conf: None, defines: vec![], ..options.clone() };
    let source = Context::resolve(context.apps, &own, false)?;
    let (app, own, name) = (source.app()?.info.name, &context.app()?.info, path.display());
    if !own.adopts.contains(&app) || path.canonicalize().ok() == context.dir.canonicalize().ok() {
        return Err(Error::usage(format_args!(
            "{name} is a folder of {app}, which {} cannot take over here; give it as --dir to use it",
            own.name
        )));
    }
    Ok(Some(source))
}

/// Copies what `source` holds, less what was erased there, and says whether that was any record.
/// A folder is copied once.
pub(super) fn copy(source: &Context, context: &mut Context, plugin: &dyn Plugin) -> Result<bool> {
    let name = source.dir.display();
    let path = source.dir.canonicalize().map_err(Error::file("read", &source.dir))?;
    let tag = WriteTag::of(blake3::hash(path.as_os_str().as_encoded_bytes()), None);
    if context.memory.adopted.contains(&tag.id) {
        tracing::info!("{name} was brought over before, so it is skipped");
        return Ok(false);
    }
    let (from, to) = (source.existing_deployment()?, context.deployment()?);
    let (mut records, mut notes) = (Spool::new(to.spool_folder()?), Spool::new(to.spool_folder()?));
    let mut left_out = 0_u64;
    let end = HistoryEnd::now(&from, &source.plugin()?)?;
    batch::read_history(&from, &end, &mut |block, _| {
        for (message, arrived_ms) in block.texts().zip(block.arrivals()) {
            match message.ok().and_then(|message| plugin.adopt(message, arrived_ms)) {
                Some(message) => records.accept(&message)?,
                None => left_out += 1,
            }
        }
        Ok(())
    })?;
    let mut stored = Ok(());
    control::read_notes(&from, &mut |key, fields| {
        let mut notes = NoteSpool(&mut notes);
        if stored.is_ok() {
            stored = match fields {
                Some(fields) => notes.patch(key, fields.clone()),
                None => notes.remove(key),
            };
        }
    })?;
    stored?;

    let count = records.accepted();
    upload::append(&to, Role::Control, plugin, [(notes, None)])?;
    upload::append(&to, Role::Input, plugin, [(records, Some(tag.clone()))])?;
    context.memory.adopted.push(tag.id);
    context.remember()?;
    tracing::info!("{name}: brought over {count} records");
    if left_out > 0 {
        tracing::warn!(
            "{name}: left out {left_out} bad records, which `gemsbok rejected` lists there"
        );
    }
    Ok(count > 0)
}
