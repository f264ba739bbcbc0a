//! The conversions since an experiment began, read from the input.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::app::Plugin;
use crate::control::Experiment;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::input::Reader;
use crate::topic::{Position, Role};

/// Holds hashes, and so no erased user's id.
pub(super) struct Outcomes {
    pub experiment: Arc<Experiment>,
    position: Position,
    /// The time of each user's latest conversion, and of each pair's.
    users: HashMap<u64, i64>,
    pairs: HashMap<u64, i64>,
}

fn user_key(user: &str) -> u64 {
    xxh3_64(user.as_bytes())
}

fn pair_key(user: &str, item: &str) -> u64 {
    xxh3_64_with_seed(item.as_bytes(), user_key(user))
}

impl Outcomes {
    pub fn new(experiment: &Arc<Experiment>) -> Self {
        let (users, pairs) = Default::default();
        let position = experiment.started.position.clone();
        Self { experiment: experiment.clone(), position, users, pairs }
    }

    /// Reads on, to the end of the input or of the experiment.
    pub fn catch_up(&mut self, deployment: &Arc<Deployment>, plugin: &dyn Plugin) -> Result<()> {
        let end = match &self.experiment.stopped {
            Some(stopped) => stopped.position.clone(),
            None => deployment.topic(Role::Input)?.bounds()?.end,
        };
        if self.position.covers(&end) {
            return Ok(());
        }
        let goal = self.experiment.design.goal.as_deref();
        let mut reader = Reader::open(deployment, self.position.clone(), Some(end))?;
        while let Some(block) = reader.next_until_end()? {
            for (message, arrived_ms) in block.texts().zip(block.arrivals()) {
                let Ok(message) = message else { continue };
                let Some((item, time_ms)) = plugin.conversion(message, goal) else { continue };
                let Some(user) = plugin.subject(message) else { continue };
                // A time in whole seconds may follow a list that was shown within that second.
                let time_ms = time_ms.saturating_add(if time_ms % 1000 == 0 { 999 } else { 0 });
                let time_ms = time_ms.min(arrived_ms.unwrap_or(time_ms));
                for (all, key) in
                    [(&mut self.users, user_key(&user)), (&mut self.pairs, pair_key(&user, &item))]
                {
                    all.entry(key).and_modify(|last| *last = time_ms.max(*last)).or_insert(time_ms);
                }
            }
        }
        self.position = reader.position().clone();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.users.is_empty()
    }

    pub fn has_converted(&self, user: &str, since_ms: i64) -> bool {
        self.users.get(&user_key(user)) >= Some(&since_ms)
    }

    pub fn has_converted_on(&self, user: &str, item: &str, since_ms: i64) -> bool {
        self.pairs.get(&pair_key(user, item)) >= Some(&since_ms)
    }
}
