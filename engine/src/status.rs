//! The small objects in which batch and speed say how they are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::PutMode;
use operators::broadcast::BroadcastStats;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clock::now_ms;
use crate::latency::{Buckets, Latency, Percentiles};
use crate::models::Base;
use crate::storage::{StorageError, Store};
use crate::topic::Position;
use crate::tuning::Candidate;

/// What is particular to one layer's status.
pub(crate) trait Layer: Default + Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;

    /// Called before each write, for what is kept elsewhere.
    fn refresh(&mut self) {}
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status<L> {
    pub pid: u32,
    pub updated_ms: i64,
    pub latency: BTreeMap<String, Percentiles>,
    #[serde(default)]
    pub buckets: BTreeMap<String, Buckets>,
    pub broadcast: Broadcast,
    /// The errors that the layer is waiting out.
    #[serde(default)]
    pub faults: Vec<String>,
    pub layer: L,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Broadcast {
    pub bytes_sent: u64,
    pub live_variables: u64,
    pub damaged_blocks: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub building: Option<Building>,
    pub last_build: Option<BuildReport>,
    pub next_build_ms: Option<i64>,
    pub lost_records: u64,
    /// Why archiving or trimming last failed, until it works again.
    pub upkeep_error: Option<String>,
    /// How the settings differ from the newest generation's.
    pub outdated: Option<String>,
    /// What the store lacks for the guarantees.
    pub store_fault: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Building {
    pub stage: String,
    pub progress: f32,
    #[serde(skip)]
    pub meter: crate::Progress,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BuildReport {
    pub generation: Option<u64>,
    pub error: Option<String>,
    /// Why a sound model was not published.
    pub kept_back: Option<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub started_ms: i64,
    pub finished_ms: i64,
    pub position: Position,
    pub imports: usize,
    /// It has answered the commands before this offset of the control topic.
    pub control: u64,
    pub load_s: f64,
    pub fit_s: f64,
    pub candidates: Vec<Candidate>,
    pub profile: Option<String>,
    #[serde(default)]
    pub processes: Vec<Traffic>,
}

impl BuildReport {
    /// Why the build published no model, if it failed or was kept back.
    pub fn failure(&self) -> Option<&str> {
        self.error.as_deref().or(self.kept_back.as_deref())
    }
}

/// The bytes that one process has read from storage, written to it, and sent to the others.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub sent_bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Speed {
    pub position: Position,
    /// The live run's model, and where in the update topic a reader must start to follow it.
    pub run: Option<(Base, u64)>,
    /// No frame from this offset of the update topic on takes out, and so names, an erased subject.
    #[serde(default)]
    pub erasures_end: u64,
    /// Oldest first.
    pub quality: Vec<QualityBucket>,
}

/// The live scores of one generation in a short span of time.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct QualityBucket {
    pub generation: u64,
    pub since_ms: i64,
    pub sum: f64,
    pub count: u64,
}

impl Layer for Batch {
    const NAME: &'static str = "batch";

    fn refresh(&mut self) {
        self.building.iter_mut().for_each(|building| building.progress = building.meter.fraction());
    }
}

impl Layer for Speed {
    const NAME: &'static str = "speed";
}

/// How often statuses are written and read. A bucket charges for each request, so there it is rarer.
pub(crate) fn interval(store: &Store) -> Duration {
    Duration::from_millis(if store.local_path().is_some() { 500 } else { 3000 })
}

impl<L: Layer> Status<L> {
    /// The stored status; an empty one if there is none or it cannot be read.
    pub fn read(store: &Store) -> Self {
        Self::try_read(store).unwrap_or_default()
    }

    /// As [`Self::read`], but an outage of the store is an error.
    pub fn try_read(store: &Store) -> Result<Self, StorageError> {
        match store.get_json(&Self::name()) {
            Err(outage @ StorageError::Failed { .. }) => Err(outage),
            status => Ok(status.unwrap_or_default()),
        }
    }

    pub fn is_healthy(&self, store: &Store) -> bool {
        now_ms() - self.updated_ms < 10 * interval(store).as_millis() as i64
    }

    fn name() -> String {
        format!("status/{}.json", L::NAME)
    }
}

/// A status that stays the same is still rewritten after so many intervals, to show that its layer lives.
const QUIET_INTERVALS: u32 = 3;

/// Keeps a layer's status, and rewrites it at a steady interval.
pub(crate) struct Reporter<L> {
    store: Store,
    stats: BroadcastStats,
    state: Mutex<State<L>>,
    /// What was last stored, and when. It keeps an older state from being written after a newer one.
    written: Mutex<(Status<serde_json::Value>, Instant)>,
}

struct State<L> {
    layer: L,
    timers: BTreeMap<&'static str, Latency>,
    has_new_times: bool,
}

impl<L: Layer> Reporter<L> {
    pub fn start(store: &Store, layer: L, stats: BroadcastStats) -> Arc<Self> {
        let state = Mutex::new(State { layer, timers: BTreeMap::new(), has_new_times: true });
        let written = Mutex::new((Status::default(), Instant::now()));
        let reporter = Arc::new(Self { store: store.clone(), stats, state, written });
        let writing = reporter.clone();
        crate::process::spawn_vital("status", move || {
            while !crate::process::is_stopping() {
                writing.write();
                std::thread::sleep(interval(&writing.store));
            }
            Ok(())
        });
        reporter
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut L) -> T) -> T {
        change(&mut self.state.lock().layer)
    }

    pub fn time(&self, name: &'static str, elapsed: Duration) {
        let mut state = self.state.lock();
        state.timers.entry(name).or_default().record(elapsed);
        state.has_new_times = true;
    }

    /// A failure is not reported: the stale status is the report.
    pub fn write(&self) {
        let mut written = self.written.lock();
        let (last, when) = &*written;
        let mut status = last.clone();
        let timers = {
            let mut state = self.state.lock();
            state.layer.refresh();
            status.layer = serde_json::json!(state.layer);
            std::mem::take(&mut state.has_new_times).then(|| state.timers.clone())
        };
        if let Some(timers) = timers {
            let fetches = ("broadcast fetch", Latency(self.stats.fetch_micros()));
            for (name, timer) in timers.into_iter().chain([fetches]) {
                let name = format!("{}: {name}", L::NAME);
                status.latency.insert(name.clone(), timer.percentiles());
                status.buckets.insert(name, timer.buckets());
            }
        }
        status.broadcast = Broadcast {
            bytes_sent: self.stats.bytes_sent(),
            live_variables: self.stats.live_variables(),
            damaged_blocks: self.stats.damaged_blocks(),
        };
        status.faults = crate::faults::current();
        if status == *last && when.elapsed() < QUIET_INTERVALS * interval(&self.store) {
            return;
        }
        (status.pid, status.updated_ms) = (std::process::id(), now_ms());
        if self.store.put_json(&Status::<L>::name(), &status, PutMode::Overwrite).is_err() {
            // Makes the next status differ from this one, so that the write is tried again.
            status.layer = serde_json::Value::Null;
        }
        *written = (status, Instant::now());
    }
}
