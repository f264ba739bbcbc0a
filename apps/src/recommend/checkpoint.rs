//! The files of a generation: ids, histories, the sources' tables and the rankers.

use std::collections::BTreeSet;
use std::sync::Arc;

use engine::{AppError, Array, Generation, Placement, Shards};
use foldhash::HashSet;
use operators::team::Team;
use recommender::{Histories, Model, Rankers, RowsBuilder, Sources, UserRows, Words};

use crate::events::pair_key;
use crate::ids::{Ids, Names};
use crate::sharding::{own_rows, values_of, write_ends, write_shared};

/// One worker's part of a generation: a range of the users, and the names of a range of the items.
pub(super) struct Draft {
    pub users: Names,
    pub items: Names,
    pub histories: Histories,
    pub sources: Sources,
    pub rankers: Arc<Rankers>,
    /// In order, the key of each pair that was deleted, with the time of its last delete.
    pub deleted: Vec<(u64, i64)>,
}

impl Draft {
    /// A collective.
    pub fn write(mut self, team: &mut Team, shards: &mut Shards) -> Result<(), AppError> {
        if !self.sources.is_finite() {
            return Err(AppError::new("the vectors are not finite; try another oryx.seed"));
        }
        for (name, rows) in Histories::STORED.into_iter().zip(self.histories.own_rows()) {
            write_ends(team, shards, &format!("{name}_ends"), rows.lengths())?;
            shards.array(team, name, rows)?;
        }
        let mut written = Vec::new();
        self.sources
            .visit(&mut |name, words| written.push(write_shared(team, shards, name, words)));
        written.into_iter().collect::<Result<(), _>>()?;
        let events = self.histories.own_users().flat_map(|user| self.histories.stored(user));
        let names = BTreeSet::from_iter(HashSet::from_iter(events.map(|event| event.name)));
        let names = team.all_reduce(names, BTreeSet::extend);
        self.users.write_shards(team, shards, "user")?;
        self.items.write_shards(team, shards, "item")?;
        let (pairs, times): (Vec<u64>, Vec<i64>) = self.deleted.into_iter().unzip();
        shards.array(team, "deleted_pairs", pairs)?;
        shards.array(team, "deleted_times", times)?;
        let Some(out) = shards.artifacts(team) else { return Ok(()) };
        out.array("event_names", &Vec::from_iter(names))?;
        out.json("timeline.json", &self.sources.timeline)?;
        out.json("rankers.json", &self.rankers)
    }
}

/// A generation, mapped. Clones share it.
#[derive(Clone)]
pub(super) struct Checkpoint {
    pub users: Ids,
    pub items: Ids,
    /// Of the users that `placement` gives this process.
    pub histories: Histories,
    pub placement: Placement,
    pub sources: Sources,
    /// The hash of each name that an event has.
    pub event_names: Array<u32>,
    rankers: Arc<Rankers>,
    deleted_pairs: Array<u64>,
    deleted_times: Array<i64>,
}

impl Checkpoint {
    pub fn open(generation: &Generation) -> Result<Self, AppError> {
        let placement = generation.placement("pairs_ends")?;
        let [events, pairs] = Histories::STORED.map(|name| {
            let (users, ends) = (placement.own(), &format!("{name}_ends"));
            let words =
                generation.slice::<u32>(name, values_of(generation, ends, users.clone())?)?;
            let ends = generation.slice::<u64>(ends, users.clone())?;
            Ok::<_, AppError>(UserRows::new(users.start as u32, ends, Arc::new(words)))
        });
        let histories = Histories::open([events?, pairs?], placement.starts());
        let (mut sources, mut opened) = (Sources::default(), Vec::new());
        let mut open = |name: &str, words: &mut Words| {
            opened.push(generation.array::<u32>(name).map(|array| *words = Arc::new(array)));
        };
        sources.visit(&mut open);
        opened.into_iter().collect::<Result<(), _>>()?;
        sources.timeline = generation.json("timeline.json")?;
        Ok(Self {
            users: Ids::open(generation, "user")?,
            items: Ids::open(generation, "item")?,
            event_names: generation.array("event_names")?,
            rankers: generation.json("rankers.json")?,
            deleted_pairs: generation.array("deleted_pairs")?,
            deleted_times: generation.array("deleted_times")?,
            histories,
            placement,
            sources,
        })
    }

    pub fn model(&self) -> Model {
        Model::new(&self.sources, self.histories.clone(), self.rankers.clone())
    }

    /// When a pair was last deleted, if it ever was.
    pub fn deleted_ms(&self, user: u32, item: u32) -> Option<i64> {
        Some(self.deleted_times[self.deleted_pairs.binary_search(&pair_key(user, item)).ok()?])
    }

    /// A copy that lacks these users, and whose counts lack their events. A collective.
    pub fn without(&self, team: &mut Team, erased: &[String]) -> Draft {
        let erased: HashSet<u32> = erased.iter().filter_map(|id| self.users.find(id)).collect();
        let kept =
            Vec::from_iter(own_rows(team, &self.placement).filter(|it| !erased.contains(it)));
        let events = kept.iter().map(|&user| self.histories.stored(user));
        let mut rows = RowsBuilder::with_capacity(events.clone().map(<[_]>::len).sum());
        events.for_each(|events| rows.push(events.iter().copied()));
        let histories = Histories::new(team, rows);
        let deleted =
            self.deleted_pairs.iter().zip(&*self.deleted_times).filter_map(|(&key, &time)| {
                let at = kept.binary_search(&((key >> 32) as u32)).ok()?;
                Some((pair_key(histories.own_users().start + at as u32, key as u32), time))
            });
        let items = team.even_share(self.items.stored() as usize);
        Draft {
            users: kept.iter().map(|&user| self.users.name(user)).collect(),
            items: items.map(|item| self.items.name(item as u32)).collect(),
            rankers: self.rankers.clone(),
            deleted: deleted.collect(),
            sources: self.sources.recount(team, &histories, self.sources.items()),
            histories,
        }
    }
}
