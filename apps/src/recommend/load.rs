//! From the events and the catalogue to numbered histories, each with its worker.

use std::sync::Arc;

use engine::{AppError, Build, Events};
use operators::team::Team;
use recommender::{Data, Description, Histories, RowsBuilder};

use super::Recommend;
use crate::catalogue;
use crate::events::{self, Arrivals, Collector, Deletes, Grouped, pair_key};
use crate::ids::{NameRange, Names};

/// `extra` is the basket and the name, and the mark says that it is fresh.
type Event = events::Event<[u32; 2]>;

pub(super) struct Loaded {
    pub data: Data,
    pub users: NameRange,
    pub items: Arc<Names>,
    /// Each of this worker's pairs that was ever deleted, in order, with the time of its last delete.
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
        let (mut own, mut arrivals) = (Collector::default(), Arrivals::default());
        let (catalogue, deleted_items) = catalogue::for_build(team, build)?;
        events.for_each(team, |event| {
            let record = &event.record;
            arrivals.note(&event, record.weight.is_none());
            let (weight, time_ms) =
                (record.weight.unwrap_or(f32::NAN), event.capped(record.time_ms));
            let extra = [record.basket, record.name];
            let unnumbered = Event::new(weight, time_ms, event.sequence, event.fresh, extra);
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

        let (users, items, grouped) = own.group(team)?;
        if items.count > Histories::MAX_ITEMS {
            return Err(AppError::new("there are more than 2^30 items; check the item column"));
        }
        descriptions.iter_mut().for_each(|it| it.item = items.numbers[it.item as usize]);
        descriptions.sort_unstable_by_key(|it| it.item);
        let deletes = arrivals.of_deletes(team, &grouped);
        let (rows, first_fresh, deleted) = in_order(grouped, &deletes);
        let is_leader = team.is_leader();
        let data = Data {
            histories: Histories::new(team, rows),
            first_fresh: first_fresh.into(),
            items: items.count,
            descriptions: team.broadcast(is_leader.then_some(descriptions)),
            sources: app.settings.sources.clone(),
            seed: build.seed,
        };
        Ok(Self { data, users, items: team.broadcast(is_leader.then_some(items.names)), deleted })
    }
}

/// Each user's events that no delete covers, the place of the first fresh one, and the deleted pairs.
fn in_order(
    grouped: Grouped<[u32; 2]>,
    deletes: &Deletes,
) -> (RowsBuilder<recommender::Event>, Vec<u32>, Vec<(u64, i64)>) {
    let mut rows = RowsBuilder::with_capacity(grouped.event_count());
    let (mut first_fresh, mut deleted) = (Vec::new(), Vec::new());
    grouped.for_each_user(|events| {
        let (mut own, has_deletes) = (Vec::new(), events.iter().any(|it| it.strength.is_nan()));
        if has_deletes {
            events.sort_unstable_by_key(|event| (event.item, event.order()));
            for pair in events.chunk_by_mut(|a, b| a.item == b.item) {
                let key = pair_key(pair[0].user, pair[0].item);
                // A delete that states no time covers all before it, even in its own upload.
                let untimed = pair.iter().filter(|it| it.strength.is_nan() && it.extra[0] == 0);
                let first = untimed.map(Event::sequence).max().unwrap_or(0);
                let (deleted_ms, alive) = deletes.survivors(pair);
                deleted.extend(deleted_ms.map(|time_ms| (key, time_ms)));
                own.extend(alive.iter().filter(|event| event.sequence() >= first));
            }
        }
        let events = if has_deletes { &mut own[..] } else { events };
        events.sort_unstable_by_key(Event::order);
        first_fresh.push(events.iter().filter(|event| !event.is_marked()).count() as u32);
        rows.push(events.iter().map(
            |event @ &Event { item, strength: weight, extra: [basket, name], .. }| {
                recommender::Event { time_ms: event.time_ms(), item, weight, basket, name }
            },
        ));
    });
    (rows, first_fresh, deleted)
}
