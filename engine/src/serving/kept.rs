//! Keeps live, in this server, the generations that experiments serve beside the served one. The
//! speed layer follows only that one, and a model that lacked the latest events would lose unfairly.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::served_model::{ModelVersion, apply_messages};
use super::service::Serving;
use crate::error::{Error, Result};
use crate::faults::Fault;
use crate::updates::{Base, FollowInput};

const TICK: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);

/// The thread that follows one copy of a generation.
struct Follower {
    /// A purge puts another copy in its place.
    folder: Option<String>,
    is_wanted: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

pub(super) fn keep_generations(serving: &Arc<Serving>, follow_input: FollowInput) -> Result<()> {
    let mut followers = BTreeMap::<u64, Follower>::new();
    loop {
        std::thread::sleep(TICK);
        let (wanted, releases) = (
            serving.state.definitions.read().generations(),
            serving.overview.lock().releases.clone(),
        );
        let folder = |id| releases.entry(id).ok().map(|entry| entry.folder.clone());
        for (id, follower) in &mut followers {
            let is_replaced = follower.folder.is_some() && follower.folder != folder(*id);
            if !wanted.contains(id) || is_replaced {
                follower.is_wanted.store(false, Ordering::Relaxed);
            }
            follower.folder = folder(*id);
        }
        followers.retain(|_, follower| !follower.thread.is_finished());
        for id in wanted {
            followers.entry(id).or_insert_with(|| {
                let (serving, is_wanted) = (serving.clone(), Arc::new(AtomicBool::new(true)));
                let flag = is_wanted.clone();
                let thread = std::thread::spawn(move || keep(&serving, id, &flag, follow_input));
                Follower { folder: folder(id), is_wanted, thread }
            });
        }
    }
}

fn keep(serving: &Serving, id: u64, is_wanted: &AtomicBool, follow_input: FollowInput) {
    let mut fault = Fault::default();
    while is_wanted.load(Ordering::Relaxed) {
        let outcome = follow(serving, id, is_wanted, follow_input, &mut fault);
        serving.served.drop_kept(id);
        if let Err(error) = outcome {
            fault.raise(format_args!("an experiment waits for generation {id}: {error}"));
            let failed = Instant::now();
            while failed.elapsed() < RETRY && is_wanted.load(Ordering::Relaxed) {
                std::thread::sleep(TICK);
            }
        }
    }
}

fn follow(
    serving: &Serving,
    id: u64,
    is_wanted: &AtomicBool,
    follow_input: FollowInput,
    fault: &mut Fault,
) -> Result<(), Error> {
    let (Serving { deployment, plugin, served, .. }, models) =
        (serving, &serving.deployment.models);
    let opened = models.open(models.releases()?.entry(id)?)?;
    let (position, tally) = Default::default();
    let version =
        ModelVersion { base: Base::Generation { id, activation: 0 }, position, erased: 0, tally };
    let mut standby = Some(served.standby(plugin.model(&opened.generation)?, version));
    follow_input(
        deployment,
        plugin,
        &opened,
        is_wanted,
        &mut |reached, blocks| match standby.take() {
            Some(mut standby) => {
                apply_messages(&mut *standby.model, blocks);
                (standby.version.position, standby.version.erased) = reached;
                served.keep(id, standby);
                fault.clear();
            }
            None => served.continue_kept(id, reached, blocks),
        },
    )
}
