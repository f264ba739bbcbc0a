//! What the control topic holds besides an app's notes: keys, presets, experiments and merges.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::command::{Change, Command};
use super::experiments::Experiment;
use super::exposures::Exposures;
use super::keys::Keys;
use super::presets::Preset;
use crate::ApiError;
use crate::merges::Merges;

/// Each part has its own lock, so that a report holds up no request.
#[derive(Default)]
pub(crate) struct State {
    pub definitions: RwLock<Definitions>,
    pub merges: Arc<RwLock<Merges>>,
    pub exposures: RwLock<Exposures>,
}

#[derive(Default)]
pub(crate) struct Definitions {
    pub keys: Keys,
    pub presets: BTreeMap<String, Preset>,
    pub experiments: BTreeMap<String, Arc<Experiment>>,
}

impl Definitions {
    pub fn preset(&self, name: &str) -> Result<&Preset, ApiError> {
        self.presets.get(name).ok_or_else(|| {
            ApiError::bad_request(format_args!("there is no preset {name:?}; /presets lists them"))
        })
    }

    pub fn experiment(&self, name: &str) -> Result<Arc<Experiment>, ApiError> {
        let unknown = || ApiError::not_found(format_args!("there is no experiment {name:?}"));
        self.experiments.get(name).cloned().ok_or_else(unknown)
    }

    pub fn running(&self) -> impl Iterator<Item = (&String, &Arc<Experiment>)> {
        self.experiments.iter().filter(|(_, experiment)| experiment.stopped.is_none())
    }

    /// The generations that the running experiments serve.
    pub fn generations(&self) -> Vec<u64> {
        self.running().flat_map(|(_, experiment)| experiment.design.generations()).collect()
    }

    fn apply(&mut self, command: &Command) {
        fn set<T>(all: &mut BTreeMap<String, T>, name: &str, value: Option<T>) {
            _ = match value {
                Some(value) => all.insert(name.into(), value),
                None => all.remove(name),
            };
        }
        let Command::Change(change) = command else { return };
        match change {
            Change::Clear => *self = Self::default(),
            Change::Key(name, key) => set(&mut self.keys.0, name, key.as_deref().cloned()),
            Change::Preset(name, preset) => set(&mut self.presets, name, preset.clone()),
            Change::Experiment(name, it) => {
                set(&mut self.experiments, name, it.clone().map(Arc::from))
            }
            Change::Merge { .. } | Change::Shown(_) => {}
        }
    }
}

impl State {
    /// Each part takes all the commands in one step, so nobody sees half a checkpoint.
    pub fn apply(&self, commands: &[(u64, Command)]) {
        let commands = || commands.iter().map(|(_, command)| command);
        if commands().all(|command| matches!(command, Command::Note(..) | Command::Build)) {
            return;
        }
        let mut exposures = self.exposures.write();
        for command in commands() {
            match command {
                Command::Erase(it) => exposures.erase(&it.subject, it.requested_ms.unwrap_or(0)),
                Command::Change(Change::Clear) => exposures.clear(),
                Command::Change(Change::Experiment(name, it)) => {
                    exposures.define(name, it.as_deref())
                }
                Command::Change(Change::Shown(shown)) => exposures.add(shown),
                _ => {}
            }
        }
        drop(exposures);
        let mut merges = self.merges.write();
        for command in commands() {
            match command {
                Command::Erase(erasure) => merges.remove(&erasure.subject),
                Command::Change(Change::Clear) => *merges = Merges::default(),
                Command::Change(Change::Merge { visitor, account }) => merges.add(visitor, account),
                _ => {}
            }
        }
        drop(merges);
        let mut definitions = self.definitions.write();
        commands().for_each(|command| definitions.apply(command));
    }

    /// Passes on the changes that make this state from none.
    pub(super) fn each_change<E>(
        self,
        mut write: impl FnMut(Change) -> Result<(), E>,
    ) -> Result<(), E> {
        let Definitions { keys, presets, experiments } = self.definitions.into_inner();
        let keys = keys.0.into_iter().map(|(name, key)| Change::Key(name, Some(key.into())));
        let presets = presets.into_iter().map(|(name, it)| Change::Preset(name, Some(it)));
        let experiment =
            |(name, it)| Change::Experiment(name, Some(Box::new(Arc::unwrap_or_clone(it))));
        let (merges, exposures) = (self.merges.read(), self.exposures.into_inner());
        let merge = |(visitor, account): (&str, &str)| Change::Merge {
            visitor: visitor.into(),
            account: account.into(),
        };
        (keys.chain(presets).chain(experiments.into_iter().map(experiment)))
            .chain(merges.pairs().map(merge))
            .chain(exposures.records().map(Change::Shown))
            .try_for_each(&mut write)
    }
}
