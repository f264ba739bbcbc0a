//! Who was shown what, in each experiment.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::experiments::Experiment;
use crate::clock::HOUR_MS;

/// A list that a user got, as the control topic holds it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Shown {
    pub experiment: String,
    /// Tells the experiment from an earlier one of its name.
    pub started_ms: i64,
    pub user: String,
    pub arm: usize,
    pub time_ms: i64,
    pub items: Vec<String>,
}

impl Shown {
    /// The most items that are recorded for one user in one experiment.
    pub const MAX_ITEMS: usize = 100;
}

/// All that one user was shown.
pub(crate) struct Exposure {
    pub arm: usize,
    pub first_ms: i64,
    /// Each with the time at which it was first shown.
    pub items: Vec<(Arc<str>, i64)>,
}

#[derive(Default)]
struct Audience {
    started_ms: i64,
    users: HashMap<Box<str>, Exposure>,
    /// Each item's id is held once.
    items: HashSet<Arc<str>>,
}

#[derive(Default)]
pub(crate) struct Exposures {
    experiments: BTreeMap<String, Audience>,
    /// When users were lately erased, by their ids' hashes. A server may still hold back a list
    /// that it gave before that.
    erased: HashMap<u64, i64>,
}

fn hash(user: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(user.as_bytes())
}

impl Exposures {
    pub fn users(&self, experiment: &str) -> impl Iterator<Item = (&str, &Exposure)> {
        let users = self.experiments.get(experiment).into_iter().flat_map(|it| &it.users);
        users.map(|(user, exposure)| (&**user, exposure))
    }

    pub fn of(&self, experiment: &str, user: &str) -> Option<&Exposure> {
        self.experiments.get(experiment)?.users.get(user)
    }

    pub(super) fn define(&mut self, name: &str, experiment: Option<&Experiment>) {
        let Some(started_ms) = experiment.map(|it| it.started.time_ms) else {
            self.experiments.remove(name);
            return;
        };
        let audience = self.experiments.entry(name.into()).or_default();
        if audience.started_ms != started_ms {
            *audience = Audience { started_ms, ..Audience::default() };
        }
    }

    fn is_void(&self, shown: &Shown) -> bool {
        self.erased.get(&hash(&shown.user)) >= Some(&shown.time_ms)
            || self
                .experiments
                .get(&shown.experiment)
                .is_none_or(|it| it.started_ms != shown.started_ms)
    }

    /// Takes out the items that are recorded already, and says whether anything is new.
    pub fn retain_unrecorded(&self, shown: &mut Shown) -> bool {
        let known = self.of(&shown.experiment, &shown.user).map(|it| &it.items);
        let items = known.map_or(&[][..], Vec::as_slice);
        shown.items.retain(|item| items.iter().all(|(known, _)| **known != **item));
        shown.items.truncate(Shown::MAX_ITEMS.saturating_sub(items.len()));
        !self.is_void(shown) && (known.is_none() || !shown.items.is_empty())
    }

    pub(super) fn add(&mut self, shown: &Shown) {
        let is_void = self.is_void(shown);
        let audience = self.experiments.get_mut(&shown.experiment).filter(|_| !is_void);
        let Some(Audience { users, items, .. }) = audience else { return };
        let new = Exposure { arm: shown.arm, first_ms: shown.time_ms, items: Vec::new() };
        let exposure = users.entry(shown.user.as_str().into()).or_insert(new);
        exposure.first_ms = exposure.first_ms.min(shown.time_ms);
        for item in &shown.items {
            if let Some((_, first_ms)) = exposure.items.iter_mut().find(|it| *it.0 == **item) {
                *first_ms = shown.time_ms.min(*first_ms);
            } else if exposure.items.len() < Shown::MAX_ITEMS {
                let item =
                    items.get(item.as_str()).cloned().unwrap_or_else(|| item.as_str().into());
                items.insert(item.clone());
                exposure.items.push((item, shown.time_ms));
            }
        }
    }

    pub(super) fn erase(&mut self, user: &str, time_ms: i64) {
        self.experiments.values_mut().for_each(|audience| _ = audience.users.remove(user));
        if self.erased.len() == self.erased.capacity() {
            self.erased.retain(|_, earlier_ms| *earlier_ms > time_ms - 24 * HOUR_MS);
        }
        self.erased.insert(hash(user), time_ms);
    }

    /// Forgets the lists, before a checkpoint's take their place.
    pub(super) fn clear(&mut self) {
        self.experiments.clear();
    }

    /// The fewest records that give the same state.
    pub(super) fn records(&self) -> impl Iterator<Item = Shown> {
        self.experiments.iter().flat_map(|(name, audience)| {
            audience.users.iter().flat_map(move |(user, exposure)| {
                let mut lists = BTreeMap::from([(exposure.first_ms, Vec::new())]);
                for (item, time_ms) in &exposure.items {
                    lists.entry(*time_ms).or_default().push(item.to_string());
                }
                lists.into_iter().map(move |(time_ms, items)| Shown {
                    experiment: name.clone(),
                    started_ms: audience.started_ms,
                    user: user.to_string(),
                    arm: exposure.arm,
                    time_ms,
                    items,
                })
            })
        })
    }
}
