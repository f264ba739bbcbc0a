//! From events to pairs: each worker ends up with all the pairs of a range of users.

use engine::{AppError, Build, Events};
use operators::als::SparseRows;
use operators::team::Team;

use super::Als;
use super::settings::Weighing;
use crate::catalogue;
use crate::events::{Arrivals, Collector, Event, pair_key};
use crate::ids::{NameRange, Numbering};

/// One worker's users.
pub(super) struct Pairs {
    pub users: NameRange,
    pub items: Numbering,
    pub all: SparseRows,
    /// The time of each pair's last event.
    pub times: Vec<i64>,
    /// Each pair that was ever deleted, in order, with the time of its last delete.
    pub deleted: Vec<(u64, i64)>,
    /// Without the test events, if any are held out.
    pub training: Option<SparseRows>,
    /// For every item, the binary logarithm of its summed [`Weighing::recency`].
    pub popularity: Vec<f64>,
}

impl Pairs {
    /// A collective.
    pub fn load(
        team: &mut Team,
        build: &Build,
        events: Events<Als>,
        weighing: Weighing,
    ) -> Result<Self, AppError> {
        let (mut own, mut arrivals) = (Collector::default(), Arrivals::default());
        let (_, deleted_items) = catalogue::for_build(team, build)?;
        let mut newest_ms = i64::MIN;
        events.for_each(team, |event| {
            let record = &event.record;
            let time_ms = event.capped(record.time_ms);
            newest_ms = newest_ms.max(time_ms);
            arrivals.note(&event, record.strength.is_none());
            let is_test = build.holds_out(&event) && record.strength.is_some();
            let strength = record.strength.unwrap_or(f32::NAN);
            let unnumbered = Event::new(strength, time_ms, event.sequence, is_test, ());
            if !deleted_items.contains(&record.item) {
                own.push(&record.user, &record.item, unnumbered);
            }
        })?;

        let newest_ms = team.all_reduce(newest_ms, |all, own| *all = own.max(*all));
        let (users, items, grouped) = own.group(team)?;
        let (deletes, mut deleted) = (arrivals.of_deletes(team, &grouped), Vec::new());
        let (share, most_pairs) = (users.numbers.clone(), grouped.event_count());

        // Popularity is summed relative to the newest event, which keeps it within a float's range.
        let newest_ms = newest_ms.min(build.clock_ms);
        let mut popularity = vec![0.0; items.count];
        let (mut all, mut times) =
            (SparseRows::starting_at(share.start, most_pairs), Vec::with_capacity(most_pairs));
        let mut training =
            (build.test_fraction > 0.0).then(|| SparseRows::starting_at(share.start, most_pairs));
        grouped.for_each_user(|of_user| {
            of_user.sort_unstable_by_key(|event| (event.item, event.order()));
            for of_pair in of_user.chunk_by_mut(|a, b| a.item == b.item) {
                let Event { user, item, .. } = of_pair[0];
                let (deleted_ms, alive) = deletes.survivors(of_pair);
                deleted.extend(deleted_ms.map(|time_ms| (pair_key(user, item), time_ms)));
                let add =
                    |sum, event: &Event| weighing.add(sum, Some(event.strength), event.time_ms());
                let Some(strength) = alive.iter().fold(None, add) else { continue };
                all.push(user, item, strength);
                times.push(alive[alive.len() - 1].time_ms());
                for event in alive.iter().filter(|event| event.strength > 0.0) {
                    popularity[item as usize] +=
                        weighing.recency((event.time_ms() - newest_ms).min(0)).exp2();
                }
                if let Some(training) = &mut training
                    && let Some(strength) =
                        alive.iter().filter(|event| !event.is_marked()).fold(None, add)
                {
                    training.push(user, item, strength);
                }
            }
        });
        std::iter::once(&mut all).chain(&mut training).for_each(|rows| rows.extend_to(share.end));
        let mut popularity = team.all_sum(popularity);
        popularity.iter_mut().for_each(|sum| *sum = sum.log2() + weighing.recency(newest_ms));
        Ok(Self { users, items, all, times, deleted, training, popularity })
    }
}
