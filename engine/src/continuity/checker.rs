//! Compares a broker's log with what this process and storage know of it, and records a rewind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::restart::{Inspector, latest_stored};
use super::stored::{State, StoredLog};
use crate::clock::now_ms;
use crate::error::{Error, Result};
use crate::topic::{
    Bounds, Fingerprint, Lineage, Position, Rewind, Role, Topic, TopicError, distance,
};

/// A log whose ends stand still has its records checked this often.
const QUIET_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Checker {
    pub log: Arc<dyn Topic>,
    pub stored: StoredLog,
    pub known: Mutex<Known>,
    /// Held during a check. It says when records were last compared, and at which bounds.
    compared: Mutex<Option<(Instant, Bounds)>>,
}

/// What this process has seen of the log, in our offsets.
#[derive(Default)]
pub(super) struct Known {
    lineage: Arc<Lineage>,
    pub bounds: Bounds,
    /// How far the log reached when it last passed a check. Later bounds may be another log's.
    pub verified_end: Position,
    /// Records that were read since the last check, and the latest that passed it.
    pub samples: Vec<Fingerprint>,
    pub has_new_samples: bool,
    has_read_storage: bool,
}

impl Checker {
    pub fn new(log: Arc<dyn Topic>, stored: StoredLog) -> Self {
        Self { log, stored, known: Mutex::default(), compared: Mutex::default() }
    }

    pub fn lineage(&self) -> Arc<Lineage> {
        self.known.lock().lineage.clone()
    }

    /// With `reads_storage`, it also learns what other processes have found or stored.
    pub fn check(&self, reads_storage: bool) -> Result<(), TopicError> {
        let mut compared = self.compared.lock();
        let mut check = || {
            if !reads_storage && self.find_damage(&mut compared)?.is_empty() {
                return Ok(());
            }
            // Storage is read first: what is then found in the log is later than all that it holds.
            let mut pauses = [0, 1, 2].map(Duration::from_secs).into_iter();
            loop {
                let state = self.stored.read()?;
                self.adopt(&state);
                let damage = self.find_damage(&mut compared)?;
                if damage.is_empty() {
                    return Ok(());
                }
                // Another process may have heard of a new partition first.
                if damage.iter().any(|it| !it.is_listed)
                    && let Some(pause) = pauses.next()
                {
                    std::thread::sleep(pause);
                    self.log.reconnect();
                    continue;
                }
                let inspector = Inspector::new(&*self.log, &state.lineage)?;
                let mut rewind = Rewind { noticed_ms: now_ms(), restarts: Vec::new(), lost: 0 };
                let mut lasts = Vec::new();
                for Damage { partition, gone, kept_to, reached, .. } in damage {
                    let restart = inspector.restart(&state, partition, gone)?;
                    rewind.restarts.push((partition, restart));
                    lasts.extend(inspector.record_before(partition, restart)?);
                    rewind.lost += distance(kept_to.max(state.end.get(partition)), reached);
                }
                // The speed layer writes the update topic anew, so that loses nothing.
                rewind.lost *= u64::from(self.stored.role != Role::Update);
                self.stored.record(&state, rewind, &lasts)?;
            }
        };
        check().map_err(|error: Error| self.stored.failure(error))
    }

    fn adopt(&self, state: &State) {
        let (lineage, is_rewound) =
            (&state.lineage, self.lineage().rewinds != state.lineage.rewinds);
        let mut lasts = lineage.last.clone();
        // Earlier releases noted no record.
        if !std::mem::replace(&mut self.known.lock().has_read_storage, true) {
            for (partition, _) in state.end.iter() {
                if lasts.iter().all(|last| last.partition != partition) {
                    lasts.extend(latest_stored(state, partition));
                }
            }
        }
        lasts.retain(|last| lineage.place(last).is_some());
        let mut known = self.known.lock();
        known.bounds.end.advance_to(&state.end);
        known.samples.retain(|sample| lineage.place(sample).is_some());
        for last in &lasts {
            let is_earlier =
                |it: &Fingerprint| it.partition != last.partition || it.offset < last.offset;
            if known.samples.iter().all(is_earlier) {
                known.samples.push(*last);
                known.has_new_samples = true;
            }
        }
        known.lineage = Arc::new(lineage.clone());
        drop(known);
        if is_rewound {
            self.log.reconnect();
        }
    }

    fn find_damage(&self, compared: &mut Option<(Instant, Bounds)>) -> Result<Vec<Damage>> {
        let (lineage, reached, samples, has_new_samples) = {
            let known = self.known.lock();
            let Known { lineage, bounds, samples, has_new_samples, .. } = &*known;
            (lineage.clone(), bounds.end.clone(), samples.clone(), *has_new_samples)
        };
        let inspector = Inspector::new(&*self.log, &lineage)?;
        let bounds = self.observe(&lineage, &inspector.bounds);
        let is_quiet = compared.as_ref().is_some_and(|(when, then)| {
            *then == bounds && !has_new_samples && when.elapsed() < QUIET_INTERVAL
        });
        if is_quiet && bounds.end.covers(&reached) {
            return Ok(Vec::new());
        }
        let (mut damage, mut latest) = (Vec::new(), Vec::new());
        for (partition, reached) in reached.iter() {
            let mut own = Vec::from_iter(samples.iter().filter(|it| it.partition == partition));
            own.sort_by_key(|sample| sample.offset);
            let (mut gone, mut kept_to) = (None, 0);
            for &sample in &own {
                if !inspector.keeps(sample)? {
                    gone = Some(*sample);
                    break;
                }
                kept_to = sample.offset + 1;
            }
            let is_listed = inspector.bounds.end.iter().any(|(listed, _)| listed == partition);
            if bounds.end.get(partition) < reached {
                damage.push(Damage { partition, is_listed, gone, kept_to, reached });
            } else if gone.is_some() {
                let mut reached = self.known.lock().verified_end.get(partition);
                for sample in &own {
                    reached =
                        reached.max(if inspector.keeps(sample)? { 0 } else { sample.offset + 1 });
                }
                damage.push(Damage { partition, is_listed, gone, kept_to, reached });
            }
            latest.extend(own.last().copied());
        }
        *compared = damage.is_empty().then(|| (Instant::now(), bounds));
        if damage.is_empty() {
            let mut known = self.known.lock();
            known.verified_end.advance_to(&reached);
            known.has_new_samples = known.samples.len() > samples.len();
            known.samples.splice(..samples.len(), latest);
        }
        Ok(damage)
    }

    /// The broker's bounds in our offsets. A partition that is gone has the bounds of an empty one.
    pub fn observe(&self, lineage: &Lineage, brokers: &Bounds) -> Bounds {
        let mut known = self.known.lock();
        let own = |position: &Position| {
            let mut all = position.clone();
            known.bounds.end.iter().for_each(|(partition, _)| all.advance(partition, 0));
            lineage.own_position(&all)
        };
        let bounds = Bounds { start: own(&brokers.start), end: own(&brokers.end) };
        known.bounds.start = bounds.start.clone();
        known.bounds.end.advance_to(&bounds.end);
        bounds
    }
}

/// A partition that is not as it was.
struct Damage {
    partition: u32,
    /// Whether the broker named the partition at all.
    is_listed: bool,
    /// The first sample that the log lacks.
    gone: Option<Fingerprint>,
    /// The offset up to which it is known to be whole, and where it had reached.
    kept_to: u64,
    reached: u64,
}
