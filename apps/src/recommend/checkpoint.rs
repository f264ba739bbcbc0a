//! The files of a generation: ids, histories, the sources' tables and the rankers.

use std::collections::BTreeSet;
use std::sync::Arc;

use engine::{AppError, Array, Artifacts, Generation};
use foldhash::HashSet;
use operators::team::{self, TeamConfig};
use recommender::{Histories, Model, Rankers, RowsBuilder, Sources, Words};

use crate::events::pair_key;
use crate::ids::{Ids, Names};

/// A generation in memory.
pub(super) struct Draft {
    pub users: Arc<Names>,
    pub items: Arc<Names>,
    pub histories: Histories,
    pub sources: Sources,
    pub rankers: Arc<Rankers>,
    /// In order, the key of each pair that was deleted, with the time of its last delete.
    pub deleted: Vec<(u64, i64)>,
}

impl Draft {
    pub fn write(mut self, out: &mut Artifacts) -> Result<(), AppError> {
        if !self.sources.is_finite() {
            return Err(AppError::new("the vectors are not finite; try another oryx.seed"));
        }
        let mut written = Vec::new();
        let mut write = |name: &str, words: &mut Words| written.push(out.array(name, words));
        self.histories.visit(&mut write);
        self.sources.visit(&mut write);
        written.into_iter().collect::<Result<(), _>>()?;
        let users = 0..self.histories.stored_users() as u32;
        let names = BTreeSet::from_iter(HashSet::from_iter(
            users.flat_map(|user| self.histories.stored(user)).map(|event| event.name),
        ));
        out.array("event_names", &Vec::from_iter(names))?;
        self.users.write(out, "user")?;
        self.items.write(out, "item")?;
        let (pairs, times): (Vec<u64>, Vec<i64>) = self.deleted.into_iter().unzip();
        out.array("deleted_pairs", &pairs)?;
        out.array("deleted_times", &times)?;
        out.json("timeline.json", &self.sources.timeline)?;
        out.json("rankers.json", &self.rankers)
    }
}

/// A generation, mapped. Clones share it.
#[derive(Clone)]
pub(super) struct Checkpoint {
    pub users: Ids,
    pub items: Ids,
    pub histories: Histories,
    pub sources: Sources,
    /// The hash of each name that an event has.
    pub event_names: Array<u32>,
    rankers: Arc<Rankers>,
    deleted_pairs: Array<u64>,
    deleted_times: Array<i64>,
}

impl Checkpoint {
    pub fn open(generation: &Generation) -> Result<Self, AppError> {
        let (mut histories, mut sources) = (Histories::default(), Sources::default());
        let mut opened = Vec::new();
        let mut open = |name: &str, words: &mut Words| {
            opened.push(generation.array::<u32>(name).map(|array| *words = Arc::new(array)));
        };
        histories.visit(&mut open);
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

    /// A copy that lacks these users, and whose counts lack their events.
    pub fn without(&self, erased: &[String]) -> Result<Draft, AppError> {
        let erased: HashSet<u32> = erased.iter().filter_map(|id| self.users.find(id)).collect();
        let kept = Vec::from_iter(self.users.all().filter(|user| !erased.contains(user)));
        let counted = team::execute(TeamConfig::threads(1), |team| {
            let mut rows = RowsBuilder::default();
            kept.iter().for_each(|&user| rows.push(self.histories.stored(user).iter().copied()));
            let histories = Histories::gather(team, rows);
            (self.sources.recount(team, &histories, self.sources.items()), histories)
        });
        let (sources, histories) = counted.map_err(AppError::new)?.swap_remove(0);
        let deleted =
            self.deleted_pairs.iter().zip(&*self.deleted_times).filter_map(|(&key, &time)| {
                let user = kept.binary_search(&((key >> 32) as u32)).ok()?;
                Some((pair_key(user as u32, key as u32), time))
            });
        Ok(Draft {
            users: Arc::new(kept.iter().map(|&user| self.users.name(user)).collect()),
            items: Arc::new(self.items.all().map(|item| self.items.name(item)).collect()),
            rankers: self.rankers.clone(),
            deleted: deleted.collect(),
            histories,
            sources,
        })
    }
}
