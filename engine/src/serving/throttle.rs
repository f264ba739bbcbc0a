//! Bounds the share of a server that heavy requests can take.
//!
//! A query is heavy if it asks for many rows, or if the last ones like it gave many or took long.
//! Heavy queries take turns on a few threads. While other requests come, each such thread also
//! rests three times as long as it worked, which leaves them the cores and the model's lock.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Request;

const MANY_ROWS: u64 = 2_000;
/// About the bytes of a row in a request's body.
const ROW_BYTES: u64 = 100;
/// A query took long if it took this, and also so many times as long as its route's usual one.
const LONG: (Duration, u32) = (Duration::from_millis(20), 20);
/// So many such queries in a row make a kind heavy. A single one may just have been preempted.
const STRIKES: u8 = 3;
const REST_FACTOR: u32 = 3;
const MOST_REMEMBERED: usize = 10_000;
/// A larger upload is checked and stored in its turn.
const LARGE_UPLOAD_BYTES: u64 = 1 << 20;

pub(super) struct Throttle {
    queries: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
    /// Counts the requests that were not heavy.
    light: Arc<AtomicU64>,
    /// Counts the queries that were.
    pub heavy: AtomicU64,
    statistics: Mutex<Statistics>,
}

struct Statistics {
    /// By the hash of a kind of query, the strikes against it.
    heavy: HashMap<u64, u8>,
    /// By route, a running mean of the other queries' times.
    usual: Vec<Duration>,
}

/// Queries of one kind have the same route, subject and rough size.
#[derive(Clone, Copy)]
pub(super) struct QueryKind {
    route: usize,
    hash: u64,
    asks_for_many: bool,
}

/// The right to do heavy work, until it is dropped.
pub(crate) struct Turn {
    permit: Option<OwnedSemaphorePermit>,
    started: Instant,
    /// The count of light requests, and what it was when this asked for its turn.
    light: (Arc<AtomicU64>, u64),
}

impl QueryKind {
    pub fn of(route: usize, request: &Request) -> Self {
        let number = |name| {
            request.peek(name).next().and_then(|it| it.parse().ok()).unwrap_or(0_u64).min(1 << 40)
        };
        let rows = number("howMany")
            + number("offset")
            + request.segments().len() as u64
            + request.body_bytes / ROW_BYTES;
        let kind = (route, request.segments().first(), rows.checked_ilog2());
        let hash = foldhash::fast::FixedState::default().hash_one(kind);
        Self { route, hash, asks_for_many: rows > MANY_ROWS }
    }
}

impl Throttle {
    pub fn new(routes: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            queries: Semaphore::new(cores.div_ceil(4)).into(),
            uploads: Semaphore::new(cores.max(2)).into(),
            light: Arc::default(),
            heavy: AtomicU64::new(0),
            statistics: Statistics {
                heavy: HashMap::default(),
                usual: vec![Duration::ZERO; routes],
            }
            .into(),
        }
    }

    /// Waits for a turn, if the query needs one.
    pub async fn admit_query(&self, kind: QueryKind) -> Option<Turn> {
        if !kind.asks_for_many && self.statistics.lock().heavy.get(&kind.hash) < Some(&STRIKES) {
            self.light.fetch_add(1, Ordering::Relaxed);
            return None;
        }
        self.heavy.fetch_add(1, Ordering::Relaxed);
        let light = (self.light.clone(), self.light.load(Ordering::Relaxed));
        let permit = self.queries.clone().acquire_owned().await.ok();
        Some(Turn { permit, started: Instant::now(), light })
    }

    pub async fn admit_write(&self, body_bytes: u64) -> Option<OwnedSemaphorePermit> {
        if body_bytes <= LARGE_UPLOAD_BYTES {
            self.light.fetch_add(1, Ordering::Relaxed);
            return None;
        }
        self.uploads.clone().acquire_owned().await.ok()
    }

    /// Records a finished query's size and time, which decide whether its kind counts as heavy.
    pub fn record(&self, kind: QueryKind, rows: usize, elapsed: Duration) {
        let Statistics { heavy, usual } = &mut *self.statistics.lock();
        let usual = &mut usual[kind.route];
        if rows as u64 > MANY_ROWS || !usual.is_zero() && elapsed > LONG.0.max(*usual * LONG.1) {
            if heavy.len() == MOST_REMEMBERED {
                heavy.clear();
            }
            let strikes = heavy.entry(kind.hash).or_default();
            *strikes = if rows as u64 > MANY_ROWS { STRIKES } else { STRIKES.min(*strikes + 1) };
        } else {
            heavy.remove(&kind.hash);
            *usual = if usual.is_zero() { elapsed } else { (*usual * 15 + elapsed) / 16 };
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (permit, rest) = (self.permit.take(), self.started.elapsed() * REST_FACTOR);
        if self.light.0.load(Ordering::Relaxed) != self.light.1
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                tokio::time::sleep(rest).await;
                drop(permit);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn heavy_queries_wait_for_a_turn_and_light_ones_never_do() {
        let kind =
            |user: &str, query| QueryKind::of(0, &Request::new(vec![user.into()], query).unwrap());
        let (throttle, mut turns) = (Throttle::new(1), Vec::new());
        let waits = |kind| throttle.admit_query(kind).now_or_never().is_none();
        while let Some(turn) = throttle.admit_query(kind("a", "howMany=100000")).now_or_never() {
            turns.push(turn.expect("it asks for many rows"));
        }
        let (quick, slow) = (Duration::from_millis(1), Duration::from_millis(100));
        throttle.record(kind("a", ""), 10, quick);
        throttle.record(kind("long", ""), 200_000, quick);
        throttle.record(kind("unlucky", ""), 10, slow);
        (0..STRIKES).for_each(|_| throttle.record(kind("slow", ""), 10, slow));
        let waiting = ["a", "unlucky", "long", "slow"].map(|user| waits(kind(user, "")));
        assert_eq!(waiting, [false, false, true, true]);
    }
}
