//! Changes which generation is served, and says so on the update topic.

use super::{Opened, Releases};
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::topic::{Block, Role, TopicError};
use crate::updates::{BATCH_HEADER, MODEL, MODEL_REF, UP};
use crate::{AppError, Generation};

/// Room for a message's key, headers and framing.
const OVERHEAD_BYTES: usize = 1024;

/// The name and bytes of the file that stands for a model.
pub(crate) fn model_file(generation: &Generation) -> Option<(&'static str, &[u8])> {
    ["model.pmml", "model.json"]
        .into_iter()
        .find_map(|name| Some((name, generation.file(name).ok()?)))
}

/// Announces the served generation, unless that has been done. Our own layers then read the
/// register; with `for_oryx`, all that Oryx's layers need follows.
pub(crate) fn announce(deployment: &Deployment, plugin: &dyn Plugin, for_oryx: bool) -> Result<()> {
    let models = &deployment.models;
    if models.releases()?.announced_at.is_some() {
        return Ok(());
    }
    let Some((activation, Opened { entry, generation, .. })) = models.open_active()? else {
        return Ok(());
    };
    let topic = deployment.topic(Role::Update)?;
    let send = |block: Block| topic.append(vec![block.with_header(BATCH_HEADER, entry.id)]);
    let file = model_file(&generation);
    let fitting =
        file.filter(|(_, model)| model.len() + OVERHEAD_BYTES <= topic.max_message_bytes());
    let end = match fitting.map(|(_, model)| send(Block::of(MODEL, model))) {
        // The broker's own limit may be lower than the setting.
        None | Some(Err(TopicError::Unusable { .. })) => {
            let name = file.map_or(super::MANIFEST, |(name, _)| name);
            send(Block::of(MODEL_REF, models.folders.folder(&entry.folder).url_of(name).as_str()))
        }
        Some(sent) => sent,
    };
    let offset = end?.get(0) - 1;
    if for_oryx {
        let mut block = Block::default();
        plugin.announce(&generation, &mut |payload| {
            block.push(UP.as_bytes(), payload.as_bytes());
            if block.size() >= Block::TARGET_BYTES {
                send(std::mem::take(&mut block)).map_err(AppError::new)?;
            }
            Ok(())
        })?;
        send(block)?;
    }
    crate::fail::point("announced");
    let record = |releases: &mut Releases| {
        if releases.activation == activation {
            releases.announced_at = Some(offset);
        }
        Ok(())
    };
    models.update(record).map(drop)
}

/// Holds generation `id`, or else the one before the served one.
pub(crate) fn roll_back(releases: &mut Releases, id: Option<u64>) -> Result<()> {
    let earlier = || releases.sound().find(|entry| Some(entry.id) < releases.active);
    let entry = match id {
        Some(id) => releases.entry(id)?,
        None => earlier().ok_or_else(|| Error::Refused("no older generation is kept".into()))?,
    };
    if let Some(fault) = &entry.damaged {
        return Err(Error::Refused(format!("generation {} cannot be served: {fault}", entry.id)));
    }
    releases.activate(Some(entry.id));
    releases.held = true;
    Ok(())
}

/// Ends a hold, and serves the newest generation.
pub(crate) fn release(releases: &mut Releases) -> Result<()> {
    let newest = releases.sound().next().map(|entry| entry.id);
    if std::mem::take(&mut releases.held) && newest != releases.active {
        releases.activate(newest);
    }
    Ok(())
}
