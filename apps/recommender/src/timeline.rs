//! Tells an event's age by the number of later events. So trends suit a shop of any size, and
//! survive a gap, such as that between an old file and today's first click.

use std::sync::Arc;

use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::counts::MAX_COUNTED;
use crate::history::Histories;

/// The half-lives of the trends, in events.
pub(crate) const HALF_LIVES: [f64; 4] = [200.0, 1600.0, 12_800.0, 102_400.0];
/// Older events all have this age, at which they weigh nothing in any trend.
const HORIZON: usize = 2_000_000;
/// Stands in for the pace of a history that has no times.
const USUAL_MS_PER_EVENT: f64 = 1000.0;

/// The times of a generation's events.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// Times, latest first, each with the number of events that are later. They thin out with age.
    marks: Vec<(i64, u32)>,
    /// The recent pace, which turns half-lives into time for events after the build.
    ms_per_event: f64,
}

impl Timeline {
    /// A collective.
    pub(crate) fn of(team: &mut Team, histories: &Histories) -> Self {
        let counted = |user| histories.stored(user).iter().rev().take(MAX_COUNTED);
        let times = histories.own_users().flat_map(counted).map(|event| event.time_ms);
        let times = latest(team, times, HORIZON);
        let (mut marks, mut age) = (Vec::new(), 0);
        while let Some(&time_ms) = times.get(age) {
            marks.push((time_ms, times.partition_point(|&it| it > time_ms) as u32));
            age = times.partition_point(|&it| it >= time_ms).max(age + age / 64);
        }
        // The middle one of three stretches, so that one pause does not set the pace.
        let stretch = times.len().saturating_sub(1).min(30_000) / 3;
        let span = |part: usize| Some(times.get(part * stretch)? - times[(part + 1) * stretch]);
        let mut spans = [0, 1, 2].map(|part| span(part).unwrap_or(0));
        spans.sort_unstable();
        let pace = (spans[1] > 0).then(|| spans[1] as f64 / stretch as f64);
        Self { marks, ms_per_event: pace.unwrap_or(USUAL_MS_PER_EVENT) }
    }

    /// The time of the latest event.
    pub(crate) fn end_ms(&self) -> i64 {
        self.marks.first().map_or(0, |&(time_ms, _)| time_ms)
    }

    /// The time under which an event is counted: after the build, the end of a short bucket.
    pub fn bucket(&self, time_ms: i64) -> i64 {
        let width = (self.half_life_ms(0) / 32.0) as u64;
        match u64::try_from(time_ms - self.end_ms()) {
            Ok(since) => self.end_ms() + since.next_multiple_of(width.min(1000)) as i64,
            Err(_) => time_ms,
        }
    }

    pub(crate) fn half_life_ms(&self, trend: usize) -> f64 {
        (HALF_LIVES[trend] * self.ms_per_event).max(1000.0)
    }

    /// About how many of the generation's events are later than this time.
    pub(crate) fn age(&self, time_ms: i64) -> f32 {
        match self.marks.last() {
            None => 0.0,
            Some(&(first_ms, age)) if time_ms < first_ms => age as f32 + 1.0,
            _ => self.marks[self.marks.partition_point(|it| it.0 > time_ms)].1 as f32,
        }
    }

    /// The weight of an event of the generation's time in each trend.
    pub(crate) fn weights(&self, time_ms: i64) -> [f64; 4] {
        let age = f64::from(self.age(time_ms));
        let is_beyond = age > 0.98 * HORIZON as f64;
        HALF_LIVES
            .map(|life| if is_beyond || age > 30.0 * life { 0.0 } else { (-age / life).exp2() })
    }
}

/// The `count` greatest of all workers' times, in falling order. A collective.
pub(crate) fn latest(
    team: &mut Team,
    times: impl Iterator<Item = i64>,
    count: usize,
) -> Arc<Vec<i64>> {
    let mut own = greatest(times, count);
    let count = count.min(team.all_sum(vec![own.len()])[0]);
    let not_older = |age: u128| own.partition_point(|&it| u128::from(i64::MAX.abs_diff(it)) <= age);
    let age =
        team.select(&[count.saturating_sub(1) as u64], u64::MAX.into(), |it| not_older(it) as u64);
    // Any number may share the last time, so those are counted and not sent.
    let last_ms = i64::MAX.wrapping_sub_unsigned(age[0] as u64);
    own.retain(|&time_ms| time_ms > last_ms);
    let all = team.gather(own).map(|all| {
        let mut all = all.concat();
        all.sort_by(|a, b| b.cmp(a));
        all.resize(count, last_ms);
        all
    });
    team.broadcast(all)
}

fn greatest(times: impl Iterator<Item = i64>, count: usize) -> Vec<i64> {
    let (mut kept, mut least) = (Vec::new(), i64::MIN);
    times.for_each(|time_ms| {
        if time_ms > least {
            kept.push(time_ms);
            if kept.len() > 2 * count {
                least = *kept.select_nth_unstable_by(count, |a, b| b.cmp(a)).1;
                kept.truncate(count);
            }
        }
    });
    kept.sort_unstable_by(|a, b| b.cmp(a));
    kept.truncate(count);
    kept
}
