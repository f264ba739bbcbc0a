//! Says on the update topic which generation is served.

use crate::AppError;
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::models::{MANIFEST, Opened, Opening, Releases, model_file};
use crate::topic::{Block, Role, TopicError};
use crate::updates::{BATCH_HEADER, MODEL, MODEL_REF, UP};

/// Room for a message's key, headers and framing.
const OVERHEAD_BYTES: usize = 1024;

/// Announces the served generation, unless that has been done. Our own layers then read the
/// register; with `for_oryx`, all that Oryx's layers need follows.
pub(crate) fn announce(deployment: &Deployment, plugin: &dyn Plugin, for_oryx: bool) -> Result<()> {
    let models = &deployment.models;
    if models.releases()?.announced_at.is_some() {
        return Ok(());
    }
    let Some((activation, Opened { entry, generation, .. })) =
        models.open_active(Opening::OnUse)?
    else {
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
            let name = file.map_or(MANIFEST, |(name, _)| name);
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
