//! From the events and the catalogue to numbered histories, the same on every worker.

use std::sync::Arc;

use engine::{AppError, Build, Events};
use operators::team::Team;
use recommender::{Data, Description, Histories, RowsBuilder};

use super::Recommend;
use crate::catalogue;
use crate::events::{self, Arrivals, Collector, Grouped, pair_key};
use crate::ids::Names;

/// `extra` is the basket and the name, and the mark says that it is fresh.
type Event = events::Event<[u32; 2]>;

pub(super) struct Loaded {
    pub data: Data,
    pub users: Arc<Names>,
    pub items: Arc<Names>,
    /// How many of each user's events came after the served generation.
    pub fresh: Vec<u32>,
    /// Each pair that was ever deleted, in order, with the time of its last delete.
    pub deleted: Vec<(u64, i64)>,
}

impl Loaded {
    /// A collective.
    pub fn new(
        app: &Recommend,
        team: &mut Team,
        build: &Build,
        events: Events<Recommend>,
    ) -> Result<Self, AppError> {
        let (mut own, mut arrivals, mut last_sequence) =
            (Collector::default(), Arrivals::default(), 0);
        let (catalogue, deleted_items) = catalogue::for_build(team, build)?;
        events.for_each(team, |event| {
            let record = &event.record;
            last_sequence = event.sequence;
            arrivals.note(&event, record.weight.is_none().then_some(record.time_ms));
            let unnumbered = Event {
                strength: record.weight.unwrap_or(f32::NAN),
                sequence: event.sequence as u32,
                stamp: event.capped(record.time_ms) * 2 + i64::from(event.fresh),
                extra: [record.basket, record.name],
                ..Event::default()
            };
            if !deleted_items.contains(&record.item) {
                own.push(&record.user, &record.item, unnumbered);
            }
        })?;
        let described = catalogue.iter().filter(|(_, meta)| !meta.deleted);
        let mut descriptions = Vec::from_iter(described.map(|(id, meta)| Description {
            item: own.add_item(id),
            tags: meta.tags.iter().map(|tag| tag.to_string()).collect(),
            title: meta.title.as_deref().unwrap_or_default().into(),
        }));

        let (users, items, grouped) = own.group(team, last_sequence)?;
        if items.count > Histories::MAX_ITEMS {
            return Err(AppError::new("there are more than 2^30 items; check the item column"));
        }
        descriptions.iter_mut().for_each(|it| it.item = items.numbers[it.item as usize]);
        descriptions.sort_unstable_by_key(|it| it.item);
        let (rows, fresh, deleted) = in_order(grouped, &arrivals.share(team));
        let is_leader = team.is_leader();
        let data = Data {
            histories: Histories::gather(team, rows),
            items: items.count,
            descriptions: team.broadcast(is_leader.then_some(descriptions)),
            sources: app.settings.sources.clone(),
            seed: build.seed,
        };
        Ok(Self {
            data,
            users: team.broadcast(is_leader.then_some(users.names)),
            items: team.broadcast(is_leader.then_some(items.names)),
            fresh: team.all_reduce(fresh, Vec::extend),
            deleted: team.gather(deleted).into_iter().flatten().flatten().collect(),
        })
    }

    /// Whether a user's event, by its place, came after the served generation.
    pub fn is_fresh(&self, user: u32, place: u32) -> bool {
        (place + self.fresh[user as usize]) as usize >= self.data.histories.stored(user).len()
    }
}

/// Each user's events that no delete covers, the number of the fresh ones, and the deleted pairs.
fn in_order(
    grouped: Grouped<[u32; 2]>,
    arrivals: &Arrivals,
) -> (RowsBuilder<recommender::Event>, Vec<u32>, Vec<(u64, i64)>) {
    let mut rows = RowsBuilder::with_capacity(grouped.event_count());
    let (mut fresh, mut deleted) = (Vec::new(), Vec::new());
    grouped.for_each_user(|events| {
        let order = |event: &Event| (event.stamp >> 1, event.sequence);
        let (mut own, has_deletes) = (Vec::new(), events.iter().any(|it| it.strength.is_nan()));
        if has_deletes {
            events.sort_unstable_by_key(|event| (event.item, order(event)));
            for pair in events.chunk_by_mut(|a, b| a.item == b.item) {
                let key = pair_key(pair[0].user, pair[0].item);
                // A delete that states no time covers all before it, even in its own upload.
                let untimed = pair.iter().filter(|it| it.strength.is_nan() && it.extra[0] == 0);
                let first = untimed.map(|it| it.sequence).max().unwrap_or(0);
                let (deleted_ms, alive) = arrivals.survivors(pair);
                deleted.extend(deleted_ms.map(|time_ms| (key, time_ms)));
                own.extend(alive.iter().filter(|event| event.sequence >= first));
            }
        }
        let events = if has_deletes { &mut own[..] } else { events };
        events.sort_unstable_by_key(order);
        fresh.push(events.iter().filter(|event| event.stamp & 1 == 1).count() as u32);
        rows.push(events.iter().map(
            |&Event { item, strength: weight, stamp, extra: [basket, name], .. }| {
                recommender::Event { time_ms: stamp >> 1, item, weight, basket, name }
            },
        ));
    });
    (rows, fresh, deleted)
}
