//! The source that knows how often and how lately a user took each of their own items.

use foldhash::HashMap;

use crate::history::Event;
use crate::kernels::add_scaled;

/// The half-lives of a user's own counts, in that user's visits.
const HALF_LIVES: [f32; 3] = [4.0, 16.0, 64.0];
/// Half-lives in time, each as the number of them that the user's whole history spans.
const HALVINGS: [f32; 2] = [12.0, 3.0];

/// One user's dealings with one item. A visit is a basket, or an event that is in none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Habit {
    /// The visits in which it was taken.
    pub times: f32,
    /// The faded share of all visits that those are.
    pub shares: [f32; HALF_LIVES.len()],
    /// Its weight in those visits, faded by time.
    pub rates: [f32; HALVINGS.len()],
    /// The visits since it was last taken, and since it was first.
    pub visits_ago: (u32, u32),
    /// When it was last taken, and when first.
    pub times_ms: (i64, i64),
    /// The greatest weight of its events.
    pub weight: f32,
}

pub(crate) fn habits(events: &[Event]) -> HashMap<u32, Habit> {
    let mut habits = HashMap::<u32, Habit>::default();
    let visits = events.chunk_by(|a, b| a.basket != 0 && a.basket == b.basket).rev();
    let fades = HALF_LIVES.map(|life| (-1.0 / life).exp2());
    let (mut weights, mut totals) = ([1.0; HALF_LIVES.len()], [0.0; HALF_LIVES.len()]);
    let [first_ms, last_ms] =
        [events.first(), events.last()].map(|it| it.map_or(0, |it| it.time_ms));
    for (ago, visit) in (0..).zip(visits) {
        let age = (last_ms - visit[0].time_ms) as f32 / (last_ms - first_ms).max(1) as f32;
        let rates = HALVINGS.map(|halvings| (-age * halvings).exp2());
        for &Event { item, time_ms, weight, .. } in visit {
            let new =
                Habit { visits_ago: (ago, u32::MAX), times_ms: (time_ms, 0), ..Habit::default() };
            let habit = habits.entry(item).or_insert(new);
            if std::mem::replace(&mut habit.visits_ago.1, ago) != ago {
                habit.times += 1.0;
                add_scaled(&mut habit.rates, weight, &rates);
                add_scaled(&mut habit.shares, 1.0, &weights);
            }
            (habit.times_ms.1, habit.weight) = (time_ms, habit.weight.max(weight));
        }
        for life in 0..HALF_LIVES.len() {
            totals[life] += weights[life];
            // Numbers near the least that a float holds are slow.
            weights[life] = (weights[life] * fades[life]).max(1e-12);
        }
    }
    for habit in habits.values_mut() {
        habit.shares.iter_mut().zip(totals).for_each(|(share, total)| *share /= total);
    }
    habits
}
