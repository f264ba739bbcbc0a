//! Builds the tables of all sources from history.

use std::rc::Rc;
use std::sync::Arc;

use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::array::{Array, Rows, Visit};
use crate::best::Scored;
use crate::content::Content;
use crate::dataflow::gather;
use crate::factors::Factors;
use crate::features::Source;
use crate::history::Histories;
use crate::item_stats::{ItemStats, StatsCounter};
use crate::kernels::Vector;
use crate::latest_users::LatestUsers;
use crate::occurrences::{Occurrence, Occurrences};
use crate::pairs::{PairCounter, Relation, Selection};
use crate::sequence::{Learner, MEMBERS, Networks, Stretches};
use crate::timeline::Timeline;

/// Networks that know all but the latest events train on, with this share of the usual bound.
const FURTHER_TRAINING: f64 = 0.75;

/// What the catalogue says of an item.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    /// Which item.
    pub item: u32,
    /// Its tags.
    pub tags: Vec<String>,
    /// Empty if it has none.
    pub title: String,
}

/// What a model is built from.
#[derive(Clone)]
pub struct Data {
    /// The events of this process's users.
    pub histories: Histories,
    /// For each of this worker's users, the place of the first event after the served generation.
    /// Without one, all are fresh.
    pub first_fresh: Arc<[u32]>,
    /// The number of items, those with no event included.
    pub items: usize,
    /// The catalogue, in the order of the items.
    pub descriptions: Arc<Vec<Description>>,
    /// The sources to use. Trends and repeats are used in any case.
    pub sources: Vec<Source>,
    /// Decides every random draw.
    pub seed: u64,
}

/// What a generation keeps of the sources. Clones share it.
#[derive(Clone, Default)]
pub struct Sources {
    /// The times of the events that were counted.
    pub timeline: Timeline,
    pub(crate) stats: Array<ItemStats>,
    pub(crate) after: Rows<Scored>,
    pub(crate) before: Rows<Scored>,
    pub(crate) basket: Rows<Scored>,
    pub(crate) shared_users: Rows<Scored>,
    pub(crate) latest_users: Rows<Occurrence>,
    pub(crate) factors: Array<Vector>,
    pub(crate) networks: Networks,
}

/// This worker's share of the sequence networks, which go on learning from one build of the
/// sources to the next.
#[derive(Default)]
pub(crate) struct Learners(Rc<std::cell::RefCell<Vec<Learner>>>);

/// Is told how many parts of the work are done, and of how many.
pub(crate) type Progress<'a> = &'a dyn Fn(usize, usize);

impl Sources {
    /// A collective.
    pub(crate) fn build(
        team: &mut Team,
        data: &Data,
        learners: &Learners,
        progress: Progress,
    ) -> Self {
        let mut sources = Self::default().recount(team, &data.histories, data.items);
        progress(1, 5);
        if data.sources.contains(&Source::Factors) {
            sources.factors = Factors::fit(team, &data.histories, data.items, data.seed);
        }
        progress(2, 5);
        if data.sources.contains(&Source::Sequence) {
            sources.networks = sources.train_networks(team, data, learners);
        }
        progress(4, 5);
        sources
    }

    /// The same vectors, with the counts of other histories. A collective.
    pub fn recount(&self, team: &mut Team, histories: &Histories, items: usize) -> Self {
        let timeline = Timeline::of(team, histories);
        let occurrences = Rc::new(Occurrences::new(team, histories, items));
        let stats =
            occurrences.count(team, "CountItems", StatsCounter::new(&timeline)).into_values();
        let selection = Selection::new(stats.iter().map(|it| it.likes));
        let mut count = |relation| {
            let counter = PairCounter::new(relation, &selection, team.processes());
            occurrences.count(team, &format!("Count{relation:?}"), counter)
        };
        Self {
            after: count(Relation::After),
            before: count(Relation::Before),
            basket: count(Relation::Basket),
            shared_users: count(Relation::SharedUsers),
            latest_users: occurrences.count(team, "LatestUsers", LatestUsers::default()),
            timeline,
            stats,
            ..self.clone()
        }
    }

    fn train_networks(&self, team: &mut Team, data: &Data, learners: &Learners) -> Networks {
        let (data, learners, members) =
            (data.clone(), learners.0.clone(), team.even_share(MEMBERS));
        let likes = Vec::from_iter(self.stats.iter().map(|it| it.likes));
        let is_new = !team.all_reduce(!learners.borrow().is_empty(), |any, own| *any |= own);
        let share = if is_new { 1.0 } else { FURTHER_TRAINING };
        let random = operators::random::Random::new(data.seed).named("sequence");
        let stretches =
            Stretches::for_members(team, &data.histories, members.len(), share, &random);
        Networks(gather(team, "Sequence", move || {
            let mut learners = learners.borrow_mut();
            if is_new && !members.is_empty() {
                let mut content = Content::default();
                let uses_content = data.sources.contains(&Source::Content);
                for Description { item, tags, title } in
                    data.descriptions.iter().filter(|_| uses_content)
                {
                    content.set(*item, 0, &Vec::from_iter(tags.iter().map(String::as_str)), title);
                }
                let learner =
                    |member: usize| Learner::new(data.items, &content, random.at(member as u64));
                learners.extend(members.map(learner));
            }
            for (learner, stretches) in learners.iter_mut().zip(stretches) {
                learner.train(stretches, &likes, share);
            }
            learners.iter().flat_map(Learner::rows).collect()
        }))
    }

    /// Whether training has kept every vector finite.
    pub fn is_finite(&self) -> bool {
        self.factors.iter().chain(self.networks.0.iter()).flatten().all(|value| value.is_finite())
    }

    /// The number of items.
    pub fn items(&self) -> usize {
        self.stats.len()
    }

    /// The users who like an item, less those who dislike it.
    pub fn users_of(&self, item: u32) -> i32 {
        self.stats[item as usize].users
    }

    /// Shows each array by name, to store it or to put a stored one in its place.
    pub fn visit(&mut self, visit: Visit) {
        visit("item_stats", &mut self.stats.words);
        self.after.visit("after", visit);
        self.before.visit("before", visit);
        self.basket.visit("basket", visit);
        self.shared_users.visit("shared_users", visit);
        self.latest_users.visit("latest_users", visit);
        visit("factors", &mut self.factors.words);
        visit("networks", &mut self.networks.0.words);
    }
}
