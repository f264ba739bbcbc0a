//! Tries each new generation on a share of the users, and then serves it to all or rolls it back.
//!
//! A verdict goes into the list of generations first, and the experiment follows that list. So a
//! restart between the two, or an operator's rollback or release, needs no case of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::announce::announce;
use crate::app::Plugin;
use crate::clock::{HOUR_MS, now_ms};
use crate::control::{self, Change, Commands, Experiment, State};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::experiments::{self, Reporter, Verdict};
use crate::faults::Fault;
use crate::models::Releases;
use crate::process::{spawn_vital, with_retries};
use crate::{Config, ConfigError};

const TICK: Duration = Duration::from_secs(1);
/// Between two looks, it rests so many times as long as one took.
const REST_FACTOR: u32 = 20;
/// So many reports of earlier generations are kept.
const KEPT_REPORTS: usize = 3;

/// The settings under `oryx.batch.canary`.
#[derive(Clone)]
pub(super) struct Settings {
    /// 0 serves each generation to all at once.
    pub share: f64,
    duration_ms: i64,
    goal: Option<String>,
    for_oryx: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let is_share = |it: &f64| *it == 0.0 || (0.001..=0.5).contains(it);
        let is_duration = |it: &f64| *it > 0.0 && *it < 1e6;
        let hours = config.checked("batch.canary.hours", "must be above 0", is_duration)?;
        Ok(Self {
            share: config.checked(
                "batch.canary.share",
                "must be 0, or from 0.001 to 0.5",
                is_share,
            )?,
            duration_ms: (hours * HOUR_MS as f64) as i64,
            goal: config.optional("batch.canary.goal")?,
            for_oryx: config.oryx_mode(),
        })
    }

    pub fn check(&self, config: &Config, plugin: &dyn Plugin) -> Result<(), ConfigError> {
        if self.share > 0.0 && !plugin.has_lists() {
            let rule = "applies only to an app with lists, such as recommend";
            return Err(config.invalid("batch.canary.share", rule));
        }
        let checked = self.goal.iter().try_for_each(|goal| plugin.check_goal(goal));
        checked
            .map_err(|cause| config.invalid("batch.canary.goal", format_args!("is wrong: {cause}")))
    }
}

pub(super) struct Monitor {
    pub deployment: Arc<Deployment>,
    pub plugin: Arc<dyn Plugin>,
    pub settings: Settings,
    /// The batch layer's own.
    pub claim: u64,
    pub state: Arc<State>,
}

impl Monitor {
    /// Brings the state up to date, and from then on keeps it so. With `decides`, it also runs canaries.
    pub fn start(self, decides: bool) -> Result<()> {
        let mut commands = Commands::new(&self.deployment, false).with_state();
        with_retries(|| commands.catch_up(&mut |commands| self.state.apply(&commands)))?;
        spawn_vital("canary", move || {
            let (mut reporter, mut fault, mut due) =
                (Reporter::default(), Fault::default(), Instant::now());
            loop {
                with_retries(|| commands.poll(TICK, &mut |commands| self.state.apply(&commands)))?;
                if decides && due <= Instant::now() {
                    let began = Instant::now();
                    match self.look(&mut commands, &mut reporter) {
                        Err(fenced @ Error::Fenced(_)) => return Err(fenced),
                        outcome => fault.track(outcome),
                    };
                    due = Instant::now() + (REST_FACTOR * began.elapsed()).clamp(TICK, 60 * TICK);
                }
            }
        });
        Ok(())
    }

    fn running(&self) -> Option<(String, Arc<Experiment>)> {
        let definitions = self.state.definitions.read();
        definitions
            .running()
            .find(|(_, it)| it.is_canary)
            .map(|(name, it)| (name.clone(), it.clone()))
    }

    fn look(&self, commands: &mut Commands, reporter: &mut Reporter) -> Result<()> {
        let releases = self.deployment.models.releases()?;
        if releases.claim != self.claim || releases.waiting().is_none() && self.running().is_none()
        {
            return Ok(());
        }
        commands.catch_up(&mut |commands| self.state.apply(&commands))?;
        let changes = match (self.running(), releases.waiting()) {
            (Some((name, experiment)), _) => {
                self.judge(&releases, (&name, &experiment), reporter)?
            }
            (None, Some(id)) if self.settings.share == 0.0 => {
                self.decide(id, true).map(|()| Vec::new())?
            }
            (None, Some(id)) => self.begin(id)?,
            (None, None) => Vec::new(),
        };
        control::store(&self.deployment, &changes).map(drop)
    }

    fn begin(&self, id: u64) -> Result<Vec<Change>> {
        let Settings { share, goal, .. } = self.settings.clone();
        let canary = experiments::canary(&self.deployment, &*self.plugin, id, share, goal)?;
        tracing::info!("trying generation {id} on {}% of the users", 100.0 * share);
        let definitions = self.state.definitions.read();
        let mut earlier =
            Vec::from_iter(definitions.experiments.iter().filter(|(_, it)| it.is_canary));
        earlier.sort_by_key(|(_, it)| std::cmp::Reverse(it.started.time_ms));
        let old = earlier.into_iter().skip(KEPT_REPORTS);
        Ok(old.map(|(name, _)| Change::Experiment(name.clone(), None)).chain([canary]).collect())
    }

    /// The change that stops the experiment, if it is over.
    fn judge(
        &self,
        releases: &Releases,
        (name, experiment): (&str, &Arc<Experiment>),
        reporter: &mut Reporter,
    ) -> Result<Vec<Change>> {
        let id = experiment.design.generations().next().unwrap_or_default();
        if releases.is_waiting(id) {
            let report = reporter.report(
                (&self.deployment, &*self.plugin),
                &self.state,
                (name, experiment),
            )?;
            let is_over = now_ms() - experiment.started.time_ms >= self.settings.duration_ms;
            // The split is uneven where the new generation's requests fail.
            let is_worse = report.arms[1].verdict == Verdict::Worse || report.uneven;
            let is_better = report.arms[1].verdict == Verdict::Better;
            if !(is_worse || is_better || is_over || self.settings.share == 0.0) {
                return Ok(Vec::new());
            }
            self.decide(id, !is_worse)?;
            report.warnings.iter().for_each(|warning| tracing::warn!("{name}: {warning}"));
            match is_worse {
                true => tracing::warn!("rolled back generation {id}. {}", report.verdict),
                false => tracing::info!("serving generation {id} to all. {}", report.verdict),
            }
        }
        Ok(vec![experiments::stopped(&self.deployment, name, experiment)?])
    }

    fn decide(&self, id: u64, is_served: bool) -> Result<()> {
        self.deployment.models.update(|releases| {
            if releases.is_waiting(id) {
                if is_served { releases.activate(Some(id)) } else { releases.roll_back_canary(id) }
            }
            if releases.claim == self.claim { Ok(()) } else { Err(Error::Fenced("batch")) }
        })?;
        announce(&self.deployment, &*self.plugin, self.settings.for_oryx)
    }
}
