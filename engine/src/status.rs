//! The small objects in which batch and speed say how they are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::PutMode;
use operators::broadcast::BroadcastStats;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clock::now_ms;
use crate::latency::{Latency, Percentiles};
use crate::storage::Store;
use crate::topic::Position;
use crate::tuning::Candidate;
use crate::updates::Base;

/// What is particular to one layer's status.
pub(crate) trait Layer: Default + Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;

    /// Called before each write, for what is kept elsewhere.
    fn refresh(&mut self) {}
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Status<L> {
    pub pid: u32,
    pub updated_ms: i64,
    pub latency: BTreeMap<String, Percentiles>,
    pub broadcast: Broadcast,
    pub layer: L,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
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
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Speed {
    pub position: Position,
    /// The live run's model, and where in the update topic a reader must start to follow it.
    pub run: Option<(Base, u64)>,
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

/// A bucket charges for each write, so there the pulse is slower.
pub(crate) fn pulse(store: &Store) -> Duration {
    Duration::from_millis(if store.local_path().is_some() { 500 } else { 3000 })
}

impl<L: Layer> Status<L> {
    /// The stored status; an empty one if there is none or it cannot be read.
    pub fn read(store: &Store) -> Self {
        store.get_json(&Self::name()).unwrap_or_default()
    }

    pub fn is_healthy(&self, store: &Store) -> bool {
        now_ms() - self.updated_ms < 10 * pulse(store).as_millis() as i64
    }

    fn name() -> String {
        format!("status/{}.json", L::NAME)
    }
}

/// Keeps a layer's status, and rewrites it at a steady pulse.
pub(crate) struct Reporter<L> {
    store: Store,
    stats: BroadcastStats,
    state: Mutex<(L, BTreeMap<&'static str, Latency>)>,
    /// Keeps an older state from being written after a newer one.
    writing: Mutex<()>,
}

impl<L: Layer> Reporter<L> {
    pub fn start(store: &Store, layer: L, stats: BroadcastStats) -> Arc<Self> {
        let state = Mutex::new((layer, BTreeMap::new()));
        let reporter =
            Arc::new(Self { store: store.clone(), stats, state, writing: Mutex::new(()) });
        let pulsing = reporter.clone();
        crate::process::spawn_vital("status", move || {
            while !crate::process::is_stopping() {
                pulsing.write();
                std::thread::sleep(pulse(&pulsing.store));
            }
            Ok(())
        });
        reporter
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut L) -> T) -> T {
        change(&mut self.state.lock().0)
    }

    pub fn time(&self, name: &'static str, elapsed: Duration) {
        self.state.lock().1.entry(name).or_default().record(elapsed);
    }

    /// A failure is not reported: the stale status is the report.
    pub fn write(&self) {
        let _turn = self.writing.lock();
        let (layer, timers) = {
            let mut state = self.state.lock();
            state.0.refresh();
            (serde_json::json!(state.0), state.1.clone())
        };
        let fetches = ("broadcast fetch", Latency(self.stats.fetch_micros()));
        let named =
            |(name, timer): (&str, Latency)| (format!("{}: {name}", L::NAME), timer.percentiles());
        let broadcast = Broadcast {
            bytes_sent: self.stats.bytes_sent(),
            live_variables: self.stats.live_variables(),
            damaged_blocks: self.stats.damaged_blocks(),
        };
        let latency = timers.into_iter().chain([fetches]).map(named).collect();
        let status =
            Status { pid: std::process::id(), updated_ms: now_ms(), latency, broadcast, layer };
        _ = self.store.put_json(&Status::<L>::name(), &status, PutMode::Overwrite);
    }
}
