//! What a server knows of the whole deployment, and `/admin/status`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::service::Serving;
use super::snapshot::Overview;
use crate::clock::{now_ms, shown};
use crate::error::Result;
use crate::latency::{Buckets, Percentiles};
use crate::restarts::{LayerRestarts, Restarts};
use crate::status::{self, Broadcast, BuildReport, Speed, Status};
use crate::topic::{Position, Role};
use crate::{ApiError, ColumnDrift, Drift};

/// Of a wider table, the status and the metrics show the columns that have drifted most.
const MAX_DRIFT_COLUMNS: usize = 1000;

#[derive(Serialize)]
pub(super) struct Report {
    app: &'static str,
    pub ready: bool,
    pub generation: Option<u64>,
    held: bool,
    pub records: u64,
    pub rejected: u64,
    pub lost_records: u64,
    pub layers: BTreeMap<&'static str, LayerReport>,
    building: Option<status::Building>,
    pub last_build: Option<Value>,
    next_build: Option<String>,
    pub quality: Vec<QualityReport>,
    pub drift: Option<Drift>,
    pub latency: BTreeMap<String, Percentiles>,
    recent_latency: BTreeMap<&'static str, Percentiles>,
    #[serde(skip)]
    pub buckets: BTreeMap<String, Buckets>,
    /// How often each topic has gone back or been replaced.
    pub rewinds: BTreeMap<&'static str, usize>,
    /// What needs an operator's eye.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct LayerReport {
    pid: u32,
    pub healthy: bool,
    /// Records of the input that the layer has not taken in.
    pub lag: u64,
    pub broadcast: Broadcast,
    /// How many errors it is waiting out.
    pub errors: usize,
    #[serde(flatten)]
    pub restarts: LayerRestarts,
}

#[derive(Serialize)]
pub(super) struct QualityReport {
    pub generation: u64,
    pub metric: &'static str,
    pub value: f64,
    pub samples: u64,
}

impl Serving {
    pub fn keep_overview(&self) -> Result<()> {
        loop {
            self.read_statuses();
            self.read_input_end();
            // On a local disk each report rereads everything, so an idle server can poll less often.
            let store = &self.deployment.store;
            let is_at_rest = self.lag() == Some(0) && store.local_path().is_some();
            std::thread::sleep(status::interval(store) * if is_at_rest { 3 } else { 1 });
        }
    }

    pub fn read_statuses(&self) {
        let store = &self.deployment.store;
        let read = || -> Result<_> {
            let (batch, speed) = (Status::try_read(store)?, Status::try_read(store)?);
            Ok((batch.into(), speed.into(), self.deployment.models.releases()?.into()))
        };
        let (read, overview) = (read(), &mut *self.overview.lock());
        let stored = read.map(|it| (overview.batch, overview.speed, overview.releases) = it);
        overview.storage_error = stored.err().map(|error| error.to_string());
    }

    fn read_rewinds(&self) {
        for role in Role::ALL {
            if let Ok(state) = self.deployment.stored(role).read() {
                self.overview.lock().rewinds.insert(role.name(), state.lineage.rewinds);
            }
        }
    }

    fn read_input_end(&self) {
        if self.settings.http.read_only && !self.deployment.address(Role::Input).is_embedded() {
            return;
        }
        let bounds = self.deployment.topic(Role::Input).and_then(|topic| topic.bounds());
        let mut overview = self.overview.lock();
        overview.input_error = bounds
            .map(|bounds| overview.input_end.advance_to(&bounds.end))
            .err()
            .map(|it| it.to_string());
    }

    pub fn speed_is_healthy(&self) -> bool {
        self.overview.lock().speed.is_healthy(&self.deployment.store)
    }

    /// How far the answers trail the input. Where Oryx's layers do the work, that is not known.
    pub fn lag(&self) -> Option<u64> {
        let (view, overview) = (self.served.view.borrow(), self.overview.lock());
        let served = view.served.as_ref().filter(|_| overview.speed.updated_ms > 0)?;
        Some(served.position.distance_to(&overview.input_end))
    }

    pub fn explain_no_model(&self, is_current: bool) -> ApiError {
        let batch = self.overview.lock().batch.clone();
        let last = batch.layer.last_build.as_ref();
        let next = format!("send input to {}, and a build follows", self.plugin.info().add_route);
        ApiError::unavailable(match (&batch.layer.building, last.and_then(BuildReport::failure)) {
            _ if !is_current => {
                "this server is starting; it answers once it has caught up".to_owned()
            }
            _ if !batch.is_healthy(&self.deployment.store) => {
                format!("there is no model yet, and no batch layer has reported; start one, {next}")
            }
            (Some(building), _) => format!(
                "there is no model yet; one is being built ({}), and is then served",
                building.stage
            ),
            (None, Some(cause)) => {
                format!("there is no model yet, as the last build gave none: {cause}; {next}")
            }
            (None, None) => format!("there is no model yet; {next}"),
        })
    }

    pub fn report(&self) -> Report {
        // A store or a broker that is away would hold the report up.
        for read in [Self::read_statuses, Self::read_rewinds] {
            if self.overview.lock().storage_error.is_none() {
                read(self);
            }
        }
        if self.deployment.address(Role::Input).is_embedded() {
            self.read_input_end();
        }
        let view = self.served.view.borrow().clone();
        let overview = self.overview.lock().clone();
        let problems = self.problems(&overview);
        let Overview { mut input_end, batch, speed, releases, rewinds, .. } = overview;
        let store = &self.deployment.store;
        let (position, tally) = view
            .served
            .as_ref()
            .map(|it| (it.position.clone(), it.tally.clone()))
            .unwrap_or_default();
        input_end.advance_to(&position);
        let layer = |pid, healthy, at: &Position, broadcast, errors: &[String]| LayerReport {
            pid,
            healthy,
            lag: at.distance_to(&input_end),
            broadcast,
            errors: errors.len(),
            restarts: LayerRestarts::default(),
        };
        let built = releases
            .entries
            .last()
            .map(|entry| entry.coverage.position.clone())
            .unwrap_or_default();
        let mut layers = [
            (
                "batch",
                layer(batch.pid, batch.is_healthy(store), &built, batch.broadcast, &batch.faults),
            ),
            (
                "speed",
                layer(
                    speed.pid,
                    speed.is_healthy(store),
                    &speed.layer.position,
                    speed.broadcast,
                    &speed.faults,
                ),
            ),
            (
                "serving",
                layer(
                    std::process::id(),
                    true,
                    &position,
                    Broadcast::default(),
                    &crate::faults::current(),
                ),
            ),
        ];
        let restarts = Restarts::read(&self.deployment.dir);
        layers.iter_mut().for_each(|(name, layer)| layer.restarts = restarts.of(name));
        let own = [("request", &self.meters.requests), ("event to answer", &self.meters.events)];
        let (mut latency, mut buckets) = (speed.latency.clone(), speed.buckets.clone());
        latency.extend(batch.latency.clone());
        buckets.extend(batch.buckets.clone());
        for (name, timer) in own {
            let (percentiles, counts) = timer.all();
            latency.insert(name.to_owned(), percentiles);
            buckets.insert(name.to_owned(), counts);
        }
        Report {
            app: self.plugin.info().name,
            ready: view.is_current && view.served.is_some(),
            generation: view.served.and_then(|served| served.base.generation()),
            held: releases.held,
            records: tally.records + position.distance_to(&input_end),
            rejected: tally.rejected,
            lost_records: batch.layer.lost_records,
            layers: layers.into(),
            building: batch.layer.building.clone(),
            last_build: batch.layer.last_build.as_ref().map(describe_build),
            next_build: batch.layer.next_build_ms.map(|ms| shown(ms.max(now_ms()))),
            quality: self.quality(&speed.layer),
            drift: self.drift(),
            latency,
            buckets,
            recent_latency: own.map(|(name, timer)| (name, timer.recent())).into(),
            rewinds: rewinds.iter().map(|(topic, all)| (*topic, all.len())).collect(),
            problems,
        }
    }

    fn drift(&self) -> Option<Drift> {
        let mut drift = self.consult(|model, _| model.ok()?.drift())?;
        if drift.columns.len() > MAX_DRIFT_COLUMNS {
            let has_warning = |column: &ColumnDrift| column.warning.is_some();
            drift.columns.sort_by(|a, b| {
                has_warning(b).cmp(&has_warning(a)).then(b.shift.total_cmp(&a.shift))
            });
            drift.columns.truncate(MAX_DRIFT_COLUMNS);
        }
        Some(drift)
    }

    fn quality(&self, speed: &Speed) -> Vec<QualityReport> {
        let mut totals = BTreeMap::<u64, (f64, u64)>::new();
        for bucket in &speed.quality {
            let total = totals.entry(bucket.generation).or_default();
            *total = (total.0 + bucket.sum, total.1 + bucket.count);
        }
        let metric = self.plugin.live_metric();
        let report = |(generation, (sum, samples))| QualityReport {
            generation,
            metric,
            value: sum / samples as f64,
            samples,
        };
        totals.into_iter().map(report).collect()
    }
}

pub(super) fn describe_build(build: &BuildReport) -> Value {
    json!({
        "generation": build.generation,
        "error": build.error,
        "kept_back": build.kept_back,
        "warnings": build.warnings,
        "finished": shown(build.finished_ms),
        "seconds": (build.finished_ms - build.started_ms) as f64 / 1e3,
        "candidates": build.candidates,
    })
}
