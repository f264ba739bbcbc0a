//! Worker 0's part in one build: from the stored plan to the listed generation and the report.

use object_store::PutMode;
use operators::team::Team;

use super::{Leader, PLAN};
use crate::announce::announce;
use crate::batch::background::Notice;
use crate::batch::build::{BuildStart, Built, LeaderParts, build};
use crate::batch::feed::Extent;
use crate::batch::history::{HistoryEnd, note_reader};
use crate::batch::merged::Merged;
use crate::batch::schedule::Plan;
use crate::batch::task::Task;
use crate::batch::traffic::Meter;
use crate::clock::now_ms;
use crate::control::Erasures;
use crate::error::{Error, Result};
use crate::models::{Coverage, Manifest, Opening, Releases};
use crate::process::with_retries;
use crate::status::{BuildReport, Building};
use crate::topic::Role;
use crate::{Progress, fail};

/// A build that took its process down this often counts as failed.
const MAX_ATTEMPTS: u32 = 5;

impl Leader<'_> {
    pub(super) fn run_plan(&mut self, team: &mut Team, mut plan: Plan) -> Result<()> {
        let Plan { imports, control, clock_ms: started_ms, .. } = plan;
        let position = plan.position.clone();
        let mut report =
            BuildReport { started_ms, position, imports, control, ..Default::default() };
        let done =
            self.releases.entries.iter().find(|entry| entry.coverage.created_ms == started_ms);
        report.generation = done.map(|entry| entry.id);
        plan.attempts += 1;
        let erasures = self.erasures.within(..control);
        let mut outcome = match report.generation {
            Some(_) => Ok(()),
            None if plan.attempts > MAX_ATTEMPTS => Err(Error::Refused(format!(
                "the process died in {MAX_ATTEMPTS} attempts at this build; it may need more memory"
            ))),
            None => self.build_generation(team, &plan, &erasures, &mut report),
        };
        *self.upkeep.draft.lock() = None;
        outcome = outcome.and(announce(&self.deployment, &**self.plugin, self.config.oryx_mode()));
        if !erasures.is_empty() {
            self.stage("erasing".into());
            outcome =
                outcome.and(self.upkeep.purge(team, &plan, &erasures, self.config.oryx_mode()));
        }
        match (outcome, &report.kept_back) {
            (Err(fenced @ Error::Fenced(_)), _) => return Err(fenced),
            (Err(error), _) => {
                tracing::error!("the build failed: {}", report.error.insert(error.to_string()))
            }
            (Ok(()), Some(reason)) => tracing::warn!("the new model was kept back: {reason}"),
            (Ok(()), None) => tracing::info!("built generation {}", report.generation.unwrap_or(0)),
        }
        report.finished_ms = now_ms();
        self.last.note(&report);
        self.reporter.with(|status| {
            status.outdated.take_if(|_| report.generation.is_some());
            (status.building, status.last_build) = (None, Some(report));
        });
        self.reporter.write();
        fail::point("build-reported");
        self.storage_read = None;
        _ = self.background.send(Notice::Built(plan.position));
        with_retries(|| self.deployment.store.delete(PLAN))
    }

    fn build_generation(
        &self,
        team: &mut Team,
        plan: &Plan,
        erasures: &Erasures,
        report: &mut BuildReport,
    ) -> Result<()> {
        let (deployment, models) = (&self.deployment, &self.deployment.models);
        deployment.store.put_json(PLAN, plan, PutMode::Overwrite)?;
        fail::point("planned");
        let (reading, meter) = (self.upkeep.reading.lock(), Meter::start(team));
        let (served, expired) =
            (models.open_active(Opening::on(team))?, deployment.history.index()?.expired);
        // A broker may lose what a generation was built from.
        if !deployment.address(Role::Input).is_embedded() {
            self.upkeep.archive(&plan.position)?;
        }
        let limits = served.as_ref().map(|(_, it)| it.manifest.outlier_limits.clone());
        let (fresh_from, previous) =
            served.map(|(_, it)| (it.entry.coverage.position, it.generation)).unzip();
        let end = HistoryEnd {
            position: plan.position.clone(),
            imports: plan.imports,
            erasures: erasures.clone(),
            merged: Merged::read(deployment, self.plugin, plan.control)?,
        };
        let mut draft = models.draft(self.upkeep.claim);
        *self.upkeep.draft.lock() = Some(draft.0.clone());
        let leader = LeaderParts {
            history: (Extent { end, fresh_from }, reading),
            read_notes: note_reader(deployment),
            previous,
            limits: limits.unwrap_or_default(),
            out: &mut draft.1,
            stage: &|name| self.stage(name),
        };
        let start = BuildStart { seed: plan.seed, clock_ms: plan.clock_ms };
        Task::Build(start).send_to_all(team);
        let selection = &self.settings.selection;
        let built = build(team, self.plugin, deployment, selection, start, Some(leader));
        report.processes = meter.gather(team);
        report.profile = team.profile().as_ref().map(crate::cluster::profile_table);
        let Built { tally, outliers, selected, load, fit, publish } = built?;
        for (stage, time) in [("load", load), ("fit", fit), ("publish", publish)] {
            self.reporter.time(stage, time);
        }
        (report.load_s, report.fit_s) = (load.as_secs_f64(), fit.as_secs_f64());
        (report.candidates, report.kept_back) = (selected.candidates.clone(), selected.kept_back);
        let Some(params) = selected.winner else {
            if selected.is_unchecked {
                // This marks a damaged shard, so that the next build compares with a sound generation.
                models.open_active(Opening::Whole)?;
            }
            return Ok(());
        };
        outliers
            .warnings
            .into_iter()
            .chain(selected.warnings)
            .for_each(|warning| draft.1.warn(warning));
        report.warnings = draft.1.warnings.clone();
        let coverage = Coverage {
            created_ms: plan.clock_ms,
            position: plan.position.clone(),
            imports: plan.imports,
            records: expired + tally.records,
            rejected: tally.rejected,
            imported: false,
        };
        let manifest = Manifest {
            evaluation: selected
                .candidates
                .iter()
                .find(|it| it.chosen)
                .and_then(|it| it.scores.clone()),
            seed: plan.seed,
            settings: self.config.shaping(self.plugin.info().name).into_overlay(),
            candidates: selected.candidates,
            set_aside: tally.set_aside,
            outlier_limits: outliers.limits,
            coverage,
            params,
            ..Manifest::default()
        };
        let entry = models.seal(draft, manifest, plan.control)?;
        let releases = models.update(|releases| {
            let add = if self.tries_generations { Releases::add_waiting } else { Releases::add };
            self.upkeep.check_claim(releases).map(|()| add(releases, entry.clone()))
        })?;
        fail::point("generation-listed");
        report.generation = Some(releases.last_id);
        Ok(())
    }

    fn stage(&self, stage: String) -> Progress {
        let building = Building { stage, ..Building::default() };
        self.reporter.with(|status| status.building.insert(building).meter.clone())
    }
}
