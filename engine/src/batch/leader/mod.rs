//! Worker 0's loop: wait until a build is due, and plan it.

mod attempt;

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use operators::team::Team;

use super::background::{self, Notice};
use super::canary::Monitor;
use super::schedule::{LastBuild, Plan, Settings, SinceLastBuild};
use super::upkeep::Upkeep;
use super::{changes, copier};
use crate::announce::announce;
use crate::app::Plugin;
use crate::clock::now_ms;
use crate::control::{Command, Commands, Erasures};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::models::{Coverage, Releases};
use crate::process::{is_stopping, with_retries};
use crate::status::{Batch, Reporter, Status};
use crate::topic::{Position, Role};
use crate::{Config, fail, updates};

const PLAN: &str = "plan.json";
/// How often the input's end is looked at: in an embedded log that has moved lately, and otherwise.
const BUSY_TICK: Duration = Duration::from_millis(25);
const TICK: Duration = Duration::from_millis(250);
const LATELY: Duration = Duration::from_secs(2);

pub(super) struct Leader<'a> {
    config: &'a Config,
    settings: &'a Settings,
    plugin: &'a Arc<dyn Plugin>,
    deployment: Arc<Deployment>,
    upkeep: Arc<Upkeep>,
    background: Sender<Notice>,
    reporter: Arc<Reporter<Batch>>,
    commands: Commands,
    /// The offset after the latest request for a build.
    requested: u64,
    erasures: Erasures,
    build_since_ms: Option<i64>,
    /// Whether a new generation is first tried on a share of the users.
    tries_generations: bool,
    last: LastBuild,
    /// As they were when storage was last read.
    releases: Releases,
    imports: usize,
    storage_read: Option<Instant>,
    /// Where the input ends, and since when.
    input_end: (Position, Instant),
}

impl<'a> Leader<'a> {
    pub fn start(
        team: &Team,
        config: &'a Config,
        deployment: Arc<Deployment>,
        plugin: &'a Arc<dyn Plugin>,
        settings: &'a Settings,
        build_since_ms: Option<i64>,
        stays_up: bool,
    ) -> Result<Self> {
        settings.canary.check(config, &**plugin)?;
        let offset = updates::claim(&deployment, "batch")?;
        let take_over = |releases: &mut Releases| {
            // Storage may have outlived a topic with higher offsets.
            releases.claim = offset.max(releases.claim + 1);
            if releases.updates_from.max(releases.announced_at.unwrap_or(0)) >= offset {
                (releases.updates_from, releases.announced_at) = (0, None);
            }
            Ok(())
        };
        let releases = with_retries(|| deployment.models.update(take_over))?;
        with_retries(|| settings.start.begin(&deployment))?;
        let overwrites = (!with_retries(|| deployment.history.is_exclusive())?).then(|| {
            "the store ignores conditional writes, so two writers can undo each other's changes; \
             use one that supports If-None-Match"
                .to_owned()
        });
        let outdated = changes::describe(config, plugin.info(), &deployment.models, &releases);
        overwrites.iter().for_each(|fault| tracing::warn!("{fault}"));
        outdated.iter().for_each(|changes| tracing::warn!("{changes}; building a new one"));
        let build_since_ms = build_since_ms.or(outdated.as_ref().map(|_| now_ms()));
        copier::start(&deployment, settings);

        let last_build = Status::<Batch>::read(&deployment.store).layer.last_build;
        let mut last = LastBuild { records: Some(0), ..LastBuild::default() };

        last_build.iter().filter(|it| it.generation.is_none()).for_each(|report| last.note(report));
        let status = Batch { last_build, outdated, store_fault: overwrites, ..Batch::default() };
        let reporter = Reporter::start(&deployment.store, status, team.broadcasts().stats());
        let upkeep = Arc::new(Upkeep::new(&deployment, settings, plugin, releases.claim));
        if plugin.has_lists() {
            let (deployment, plugin, state) =
                (deployment.clone(), plugin.clone(), upkeep.state.clone());
            let (settings, claim) = (settings.canary.clone(), releases.claim);
            Monitor { deployment, plugin, settings, claim, state }.start(stays_up)?;
        }
        let built = releases.entries.last().map(|it| it.coverage.position.clone());
        Ok(Self {
            // A command that ends with its build leaves the cores and the memory to that.
            background: background::start(&upkeep, &reporter, built.unwrap_or_default(), !stays_up),
            upkeep,
            reporter,
            commands: Commands::new(&deployment, false),
            erasures: Erasures::new(plugin),
            config,
            settings,
            plugin,
            deployment,
            build_since_ms,
            tries_generations: stays_up && settings.canary.share > 0.0,
            last,
            releases,
            requested: 0,
            imports: 0,
            storage_read: None,
            input_end: (Position::default(), Instant::now()),
        })
    }

    pub fn run(mut self, team: &mut Team) -> Result<()> {
        with_retries(|| self.read_commands(None))?;
        let mut plan: Option<Plan> = with_retries(|| self.deployment.store.find_json(PLAN))?;
        let mut settled = 0;
        while !is_stopping() {
            with_retries(|| self.read_storage())?;
            let is_settled = self.erasures.is_empty() && self.requested <= self.last.control;
            if is_settled && settled < self.commands.offset {
                settled = self.commands.offset;
                _ = self.background.send(Notice::Settled(settled));
            }
            if plan.is_none() {
                plan = with_retries(|| self.due())?;
            }
            match plan.take() {
                Some(plan) => self.run_plan(team, plan)?,
                None => {
                    let is_busy = self.deployment.address(Role::Input).is_embedded()
                        && self.input_end.1.elapsed() < LATELY;
                    with_retries(|| {
                        self.read_commands(Some(if is_busy { BUSY_TICK } else { TICK }))
                    })?;
                }
            }
        }
        // A round that is cut off does no harm, but leaves files to sweep.
        drop(self.upkeep.working.lock());
        Ok(())
    }

    /// Takes in the next commands that come within `wait`, or without it all that there are.
    fn read_commands(&mut self, wait: Option<Duration>) -> Result<()> {
        let mut note = |commands: Vec<(u64, Command)>| {
            for (offset, command) in commands {
                match command {
                    Command::Build => self.requested = self.requested.max(offset + 1),
                    Command::Erase(erasure) => self.erasures.add(offset, erasure),
                    Command::Note(..) | Command::Change(_) => {}
                }
            }
        };
        match wait {
            None => self.commands.catch_up(&mut note),
            Some(wait) => self.commands.poll(wait, &mut note),
        }
    }

    /// Sees what other processes did to storage: a takeover, an import, a rollback, a damage report.
    fn read_storage(&mut self) -> Result<()> {
        if self
            .storage_read
            .is_some_and(|at| at.elapsed() < crate::status::interval(&self.deployment.store))
        {
            return Ok(());
        }
        self.releases = self.deployment.models.releases()?;
        self.upkeep.check_claim(&self.releases)?;
        if self.releases.announced_at.is_none() && self.releases.active.is_some() {
            announce(&self.deployment, &**self.plugin, self.config.oryx_mode())?;
        }
        let index = self.deployment.history.index()?;
        self.reporter.with(|status| status.lost_records = index.lost);
        self.imports = index.imports.len();
        self.erasures = self.erasures.within(self.releases.purged..);
        let sound = self.releases.sound().next();
        if let Some(newest) = sound.filter(|it| it.coverage.created_ms > self.last.started_ms) {
            let Coverage { created_ms, ref position, imports, imported, .. } = newest.coverage;
            self.last = LastBuild {
                position: position.clone(),
                imports,
                control: self.last.control.max(newest.control),
                started_ms: created_ms,
                finished_ms: created_ms,
                records: (!imported).then_some(newest.coverage.records),
                failures_in_a_row: 0,
            };
        }
        self.storage_read = Some(Instant::now());
        Ok(())
    }

    fn due(&mut self) -> Result<Option<Plan>> {
        self.read_commands(Some(Duration::ZERO))?;
        let deployment = self.deployment.clone();
        let input = deployment.topic(Role::Input)?;
        let end = input.bounds()?.end;
        if end != self.input_end.0 {
            self.input_end = (end, Instant::now());
        }
        let is_untried = |since_ms: i64| self.last.started_ms < since_ms;
        let newest = self.releases.entries.last();
        let since = SinceLastBuild {
            records: self.last.position.distance_to(&self.input_end.0),
            is_requested: self.requested > self.last.control
                || self.imports > self.last.imports
                || self.build_since_ms.is_some_and(is_untried)
                || newest.is_none() && self.plugin.info().starts_empty && is_untried(1)
                || newest.is_some_and(|it| {
                    it.damaged.is_some() && is_untried(it.coverage.created_ms + 1)
                }),
            has_erasures: !self.erasures.is_empty(),
        };
        let next_ms = self.last.next_ms(self.settings, &since);
        self.reporter.with(|status| status.next_build_ms = next_ms);
        if next_ms.is_none_or(|next_ms| next_ms > now_ms()) {
            return Ok(None);
        }
        // The input's end is read last, so that it covers all that preceded these commands.
        self.read_commands(None)?;
        // After a rewind that this process has not noticed yet, the end would be the old log's.
        input.verify()?;
        Ok(Some(Plan {
            control: self.commands.offset,
            imports: deployment.history.index()?.imports.len(),
            position: input.bounds()?.end,
            seed: self.settings.seed ^ if fail::sabotaged("seed") { now_ms() as u64 } else { 0 },
            clock_ms: now_ms().max(self.last.started_ms + 1),
            attempts: 0,
        }))
    }
}
