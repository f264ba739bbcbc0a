//! Lets each process of a cluster read and write generations itself, if all see the same storage.
//!
//! No setting says whether they do: each step tries it, and otherwise goes through process 0.

use std::sync::Arc;

use object_store::PutMode;
use operators::team::Team;

use crate::deployment::Deployment;
use crate::error::{Result, StorageError};
use crate::{AppError, Artifacts, Config, Generation, Shards};

/// Lies in a draft's folder while the other processes look for it.
const PROBE: &str = "probe";

/// What this process's own settings name. A collective.
pub(crate) fn deployment(
    team: &mut Team,
    config: &Config,
    dir: &std::path::Path,
) -> Result<Arc<Deployment>> {
    let own = (team.index_in_process() == 0).then(|| Deployment::new(config, dir)).transpose()?;
    Ok(team.all_gather_in_process(own).swap_remove(0).expect("the first worker has it"))
}

/// Whether every process passes `look`, which the first worker of each other process calls.
/// A collective.
pub(crate) fn is_shared(
    team: &mut Team,
    setting: &str,
    look: impl FnOnce() -> Result<(), StorageError>,
) -> bool {
    let looked = if team.index_in_process() == 0 && !team.is_leader() { look() } else { Ok(()) };
    let looked = looked.map_err(|fault| format!("process {}: {fault}", team.process()));
    let fault = team.agree(looked).err();
    if let Some(fault) = fault.as_ref().filter(|_| team.is_leader()) {
        tracing::info!(
            "oryx.batch.storage.{setting} is not shared, so its files go through process 0 ({fault})"
        );
    }
    fault.is_none()
}

/// Gives every worker the `generation` of worker 0, which needs no `deployment`. A collective.
pub(crate) fn share(
    team: &mut Team,
    deployment: Option<&Deployment>,
    generation: Option<Generation>,
) -> Result<Generation, AppError> {
    let folder = team.broadcast(generation.as_ref().map(|it| it.folder.clone()));
    let mut own = generation.clone();
    if let Some(folder) = folder.as_ref()
        && is_shared(team, "model-dir", || {
            let models = &deployment.expect("another process has its own settings").models;
            models.open_folder(folder).map(|(_, opened)| own = Some(opened))
        })
    {
        let mut own = team.all_gather_in_process(own).swap_remove(0).expect("it was opened");
        own.place = (team.process(), team.processes());
        return Ok(own);
    }
    let checked = generation.as_ref().map_or(Ok(()), Generation::open_shards);
    team.agree(checked.map_err(AppError::new))?;
    team.share(generation).value().map_err(AppError::new)
}

/// Has every worker `write` its part of the draft that worker 0 has as `out`, and waits until all
/// is durable. A collective.
pub(crate) fn write(
    team: &mut Team,
    deployment: &Deployment,
    mut out: Option<&mut Artifacts>,
    write: impl FnOnce(&mut Team, &mut Shards) -> Result<(), AppError>,
) -> Result<(), AppError> {
    let (is_split, mut own) = join_draft(team, deployment, out.as_deref())?;
    let mut writer = out.as_deref_mut().or(own.as_mut());
    let written = match is_split {
        true => write(team, &mut Shards::split(writer.as_deref_mut())),
        false => write(team, &mut Shards::from(writer.as_deref_mut())),
    };
    let stored = writer.map(Artifacts::finish).transpose().map_err(AppError::new);
    let files = team.agree(written.and(stored))?;
    if let Some((all, out)) = team.gather(files).zip(out) {
        all.into_iter().flatten().for_each(|files| out.adopt(files));
    }
    Ok(())
}

/// Whether all processes see the draft's folder, and then each other process's writer in it.
fn join_draft(
    team: &mut Team,
    deployment: &Deployment,
    out: Option<&Artifacts>,
) -> Result<(bool, Option<Artifacts>), AppError> {
    if team.processes() == 1 {
        return Ok((false, None));
    }
    let probe = |out: &Artifacts| {
        let put = out.folder.put(PROBE, Vec::new(), PutMode::Overwrite);
        put.map(|()| out.folder.name().unwrap_or_default()).map_err(AppError::new)
    };
    let name = team.broadcast(out.map(probe)).as_ref().clone()?;
    let folder = deployment.models.folders.folder(&name);
    let is_split = is_shared(team, "model-dir", || folder.get(PROBE).map(drop));
    team.agree(out.map_or(Ok(()), |out| out.folder.delete(PROBE)).map_err(AppError::new))?;
    let writes = is_split && team.index_in_process() == 0 && !team.is_leader();
    Ok((is_split, writes.then(|| Artifacts::new(folder))))
}
