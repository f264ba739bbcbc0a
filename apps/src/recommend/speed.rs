//! Keeps histories, transitions, baskets and trends live between builds.
//!
//! ```text
//! events, erasures ─by user─► Histories ─┬─────────────────────────────────┬─► updates
//!                                        └─differences by key─► count ─► Counts
//! ```
//!
//! A user's counts are a function of that user's history, so a change yields the difference of
//! the two. A delete or an erasure thus retracts just what its events had added.

use std::collections::BTreeMap;

use engine::{
    AppError, Epoch, Epochs, Generation, Output, PerEpoch, SpeedDataflow, SpeedInput, Update,
};
use foldhash::HashMap;
use operators::differential_dataflow::AsCollection;
use operators::differential_dataflow::operators::CountTotal;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::vec::Map;
use operators::timely::dataflow::operators::{Concat, Exchange, OkErr};
use recommender::{Count, CountKind, Event, MAX_COUNTED, count_changes};
use serde::{Deserialize, Serialize};

use super::Recommend;
use super::checkpoint::Checkpoint;
use super::messages::{self, Change, CountKey};
use crate::events::{Arrival, Id};

/// A change to a count, with its epoch.
type Difference = (CountKey, u64, i64);

#[derive(Clone, Serialize, Deserialize)]
struct Input {
    user: Id,
    /// `None` for an erasure, which precedes the events of its epoch.
    sequence: Option<u64>,
    arrival: Option<Arrival>,
    time_ms: i64,
    /// The time up to which a delete covers the events of its own write.
    until_ms: i64,
    change: Change<Id>,
}

/// One worker's users.
pub(crate) struct LiveHistories {
    /// Its histories hold only the events that count.
    model: Checkpoint,
    /// By user and item, the time of the last delete since the build. It covers late events too.
    deleted: HashMap<u32, HashMap<u32, i64>>,
    /// Each user's events in their latest write, where a delete covers only the earlier dates.
    last_writes: HashMap<u32, (Option<Arrival>, Vec<Event>)>,
    /// The users whose deletes in the generation no longer hold.
    erased: foldhash::HashSet<u32>,
}

impl SpeedDataflow<Recommend> for LiveHistories {
    fn open(_app: &Recommend, generation: &Generation) -> Result<Self, AppError> {
        let model = Checkpoint::open(generation)?;
        Ok(Self {
            model,
            deleted: HashMap::default(),
            last_writes: HashMap::default(),
            erased: Default::default(),
        })
    }

    fn build<'s>(mut self, input: SpeedInput<'s, Recommend>) -> StreamVec<'s, u64, Update> {
        let (epochs, placement) = (input.epochs.clone(), self.model.placement.clone());
        let workers = input.erasures.scope().peers();
        let (histories, differences): (StreamVec<_, _>, StreamVec<_, _>) = self
            .inputs(input)
            .exchange(move |input| placement.worker(input.user.key(), workers))
            .per_epoch(&epochs, "Histories", move |epoch, it, output| self.step(epoch, it, output))
            .ok_err(|output| output);
        histories.concat(counts(differences, &epochs))
    }
}

impl LiveHistories {
    fn inputs<'s>(&self, input: SpeedInput<'s, Recommend>) -> StreamVec<'s, u64, Input> {
        let (users, items) = (self.model.users.clone(), self.model.items.clone());
        let events = input.events.map(move |event| {
            let record = &event.record;
            let (item, time_ms) = (Id::of_name(&items, &record.item), event.capped(record.time_ms));
            let (basket, until_ms) =
                (record.basket, if record.basket == 0 { i64::MAX } else { time_ms });
            let change = match record.weight {
                Some(weight) => Change::Add { item, time_ms, weight, basket, name: record.name },
                None => Change::Delete { item },
            };
            let user = Id::of_name(&users, &record.user);
            Input {
                user,
                sequence: Some(event.sequence),
                arrival: Some(Arrival::of(&event)),
                time_ms,
                until_ms,
                change,
            }
        });
        let users = self.model.users.clone();
        events.concat(input.erasures.map(move |name: String| {
            let user = Id::of_name(&users, &name);
            Input {
                user,
                sequence: None,
                arrival: None,
                time_ms: 0,
                until_ms: 0,
                change: Change::Erase,
            }
        }))
    }

    fn step(
        &mut self,
        epoch: &Epoch,
        mut inputs: Vec<Input>,
        output: &mut Output<Result<Update, Difference>>,
    ) {
        inputs.sort_by_cached_key(|input| (input.user.key(), input.sequence));
        for inputs in inputs.chunk_by(|a, b| a.user.key() == b.user.key()) {
            let user = inputs[0].user.row(&mut self.model.users);
            let before = self.counted(user);
            let mut changes = Vec::new();
            inputs.iter().for_each(|input| self.apply(user, input, &mut changes));
            output.extend(messages::history(self.model.users.name(user), &changes).map(Ok));
            count_changes(&before, &self.counted(user), &mut |count, units| {
                output.push(Err((self.key(count), epoch.number, units.into())));
            });
        }
    }

    fn counted(&self, user: u32) -> Vec<Event> {
        self.model.histories.latest(user, usize::MAX, MAX_COUNTED)
    }

    /// Changes the history, and adds the same `changes` for the servers.
    fn apply(&mut self, user: u32, input: &Input, changes: &mut Vec<Change<String>>) {
        let Self { model, deleted, last_writes, erased } = self;
        let (arrival, written) = last_writes.entry(user).or_default();
        if std::mem::replace(arrival, input.arrival) != input.arrival {
            written.clear();
        }
        match input.change {
            Change::Add { ref item, time_ms, weight, basket, name } => {
                let item = item.row(&mut model.items);
                let live = deleted.get(&user).and_then(|items| items.get(&item)).copied();
                let stored = model.deleted_ms(user, item).filter(|_| !erased.contains(&user));
                if Some(time_ms) >= live.max(stored) {
                    let event = Event { time_ms, item, weight, basket, name };
                    written.push(event);
                    changes.push(add(model, user, event));
                }
            }
            Change::Delete { ref item } => {
                let item = item.row(&mut model.items);
                let last_ms = deleted.entry(user).or_default().entry(item).or_insert(i64::MIN);
                *last_ms = input.time_ms.max(*last_ms);
                model.histories.delete(user, item);
                changes.push(Change::Delete { item: model.items.name(item).into() });
                written.retain(|event| event.item != item || event.time_ms > input.until_ms);
                let spared = written.iter().filter(|event| event.item == item);
                changes.extend(spared.map(|&event| add(model, user, event)));
            }
            Change::Erase => {
                deleted.remove(&user);
                erased.insert(user);
                model.histories.erase(user);
                changes.push(Change::Erase);
            }
        }
    }

    fn key(&self, Count { kind, item, other }: Count) -> CountKey {
        let key = |item| Id::of_row(&self.model.items, item).key();
        let other = match kind {
            CountKind::Follows | CountKind::Together => key(other as u32).cast_signed(),
            CountKind::Liked | CountKind::Disliked => self.model.sources.timeline.bucket(other),
        };
        (kind, key(item), other)
    }
}

fn add(model: &mut Checkpoint, user: u32, event: Event) -> Change<String> {
    if model.histories.additions(user) < MAX_COUNTED {
        model.histories.add(user, event);
    }
    let Event { item, time_ms, weight, basket, name } = event;
    Change::Add { item: model.items.name(item).into(), time_ms, weight, basket, name }
}

/// Sums the differences, and yields each count that has changed once a frame.
fn counts<'s>(
    differences: StreamVec<'s, u64, Difference>,
    epochs: &Epochs<'s>,
) -> StreamVec<'s, u64, Update> {
    let mut changed = BTreeMap::new();
    differences.as_collection().count_total().per_epoch(
        epochs,
        "Counts",
        move |epoch, mut counts, output| {
            // A count's old value is retracted, and one that has fallen to 0 gets no new value.
            counts.sort_by_key(|&(_, difference)| difference);
            for ((key, count), difference) in counts {
                changed.insert(key, if difference > 0 { count } else { 0 });
            }
            if epoch.ends_frame {
                output.extend(messages::counts(&Vec::from_iter(std::mem::take(&mut changed))));
            }
        },
    )
}
