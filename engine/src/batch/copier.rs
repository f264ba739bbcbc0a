//! Copies a broker's records to storage soon after they come, also during a build. A broker can
//! lose the tail of its log, and only what storage holds by then is safe from that.

use std::sync::Arc;
use std::time::Duration;

use super::schedule::Settings;
use crate::control::{MISSING_RETRY, copy_commands};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::faults::Fault;
use crate::input;
use crate::process::spawn_vital;
use crate::topic::{Position, Role, TopicError};

const INPUT_INTERVAL: Duration = Duration::from_secs(3);
const CONTROL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn start(deployment: &Arc<Deployment>, settings: &Settings) {
    let settings = settings.clone();
    follow(deployment, Role::Input, INPUT_INTERVAL, move |deployment, end| {
        input::archive(deployment, end, settings.merge_since_ms())
    });
    follow(deployment, Role::Control, CONTROL_INTERVAL, |deployment, _| copy_commands(deployment));
    follow(deployment, Role::Update, INPUT_INTERVAL, |deployment, _| note_announcement(deployment));
}

/// Calls `copy` whenever the end of a topic on Kafka has moved.
fn follow(
    deployment: &Arc<Deployment>,
    role: Role,
    interval: Duration,
    copy: impl Fn(&Arc<Deployment>, &Position) -> Result<()> + Send + 'static,
) {
    if deployment.address(role).is_embedded() {
        return;
    }
    let (deployment, mut copied, mut fault) =
        (deployment.clone(), Position::default(), Fault::default());
    let mut attempt = move || {
        let end = deployment.topic(role)?.bounds()?.end;
        if end != copied {
            copy(&deployment, &end)?;
            copied = end;
        }
        Ok(())
    };
    spawn_vital("copier", move || {
        loop {
            std::thread::sleep(interval);
            match attempt() {
                Err(Error::Topic(TopicError::Missing { .. })) => std::thread::sleep(MISSING_RETRY),
                Err(Error::Overtaken) => {}
                outcome => _ = fault.track(outcome),
            }
        }
    });
}

/// Stores a fingerprint of the latest announcement, to detect a replaced update topic later.
fn note_announcement(deployment: &Deployment) -> Result<()> {
    let releases = deployment.models.releases()?;
    let is_new = |at: &u64| releases.lineage.last.iter().all(|last| last.offset < *at);
    let Some(offset) = releases.announced_at.filter(is_new) else { return Ok(()) };
    let Some(block) = deployment.topic(Role::Update)?.peek(0, offset)? else { return Ok(()) };
    let block = block.clipped(0..offset + 1);
    let noted = deployment.models.update(|releases| {
        releases.lineage.note(&block);
        Ok(())
    });
    noted.map(drop)
}
