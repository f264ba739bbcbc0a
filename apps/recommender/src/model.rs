//! A generation's sources and rankers, with all that has happened since.

use std::sync::Arc;

use crate::array::Rows;
use crate::content::Content;
use crate::counts::{Count, CountKind};
use crate::factors::Factors;
use crate::features::Source;
use crate::history::{Borrowed, Histories};
use crate::item_stats::TRENDS;
use crate::kernels::WIDTH;
use crate::occurrences::Occurrence;
use crate::pairs::{PairTable, Selection};
use crate::ranker::Rankers;
use crate::sequence::{Networks, popularity_bias};
use crate::sources::{Description, Sources};
use crate::trends::Trends;
use crate::vectors::{SEARCHED, VectorIndex};

/// What a query of the networks' index has in the place of the bias.
pub(crate) const BIAS_SCALE: f32 = 8.0;
/// The factors' index holds this many of the most popular items: ALS seldom ranks others highly.
const SEARCHED_BY_FACTORS: usize = 4096;

/// Answers requests. A clone shares what the generation holds.
#[derive(Clone)]
pub struct Model {
    /// Changing these changes no count; see [`Self::add_count`].
    pub histories: Histories,
    pub(crate) rankers: Arc<Rankers>,
    pub(crate) selection: Selection,
    pub(crate) trends: Trends,
    pub(crate) after: PairTable,
    pub(crate) before: PairTable,
    pub(crate) basket: PairTable,
    pub(crate) shared_users: PairTable,
    pub(crate) latest_users: Rows<Occurrence>,
    pub(crate) borrowed: Borrowed,
    pub(crate) factors: Factors,
    pub(crate) factor_index: Arc<VectorIndex>,
    pub(crate) networks: Networks,
    /// Of the first network, which is enough to find candidates.
    pub(crate) network_index: Arc<VectorIndex>,
    pub(crate) content: Content,
}

impl Model {
    /// A model that knows nothing of the catalogue yet.
    pub fn new(sources: &Sources, histories: Histories, rankers: Arc<Rankers>) -> Self {
        let Sources { timeline, stats, after, before, basket, shared_users, .. } = sources.clone();
        let selection = Selection::new(stats.iter().map(|it| it.likes));
        let trends = Trends::new(timeline.into(), stats, &selection.tiebreaks);
        let searched = Vec::from_iter(trends.leaders(TRENDS).1.take(SEARCHED));
        let (factors, networks) = (Factors::new(sources.factors.clone()), sources.networks.clone());
        let factor_index = VectorIndex::new(
            &searched[..searched.len().min(SEARCHED_BY_FACTORS)],
            WIDTH,
            |item, out| out.extend(factors.vector(item)),
        );
        let network_index = VectorIndex::new(&searched, WIDTH + 1, |item, out| {
            out.extend(networks.vectors()(item)[0]);
            // The bias is scaled down to the size of the other values, and the query up.
            out.push(popularity_bias(trends.stored[item as usize].likes) / BIAS_SCALE);
        });
        Self {
            after: PairTable::new(after),
            before: PairTable::new(before),
            basket: PairTable::new(basket),
            shared_users: PairTable::new(shared_users),
            latest_users: sources.latest_users.clone(),
            borrowed: Borrowed::default(),
            factor_index: factor_index.into(),
            network_index: network_index.into(),
            content: Content::default(),
            histories,
            rankers,
            selection,
            trends,
            factors,
            networks,
        }
    }

    /// Whether the generation was built with a source.
    pub fn uses(&self, source: Source) -> bool {
        self.rankers.sources.contains(&source)
    }

    /// The rankers, with what they were trained on.
    pub fn rankers(&self) -> &Rankers {
        &self.rankers
    }

    /// The catalogue's terms.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// The number of items.
    pub fn items(&self) -> usize {
        let tiebreaks = &self.selection.tiebreaks;
        tiebreaks.stored as usize + tiebreaks.later.len()
    }

    /// Gives the next number to an item. `hash` is that of its name.
    pub fn add_item(&mut self, hash: u64) {
        self.selection.tiebreaks.later.push(hash);
    }

    /// Replaces what is known of an item's tags and title.
    pub fn describe(&mut self, item: u32, tags: &[&str], title: &str) {
        let likes = self.trends.stored_likes(item);
        let key = u64::from(!likes.to_bits()) << 32 | self.selection.tiebreaks.of(item) >> 32;
        self.content.set(item, key, tags, title);
    }

    /// [Describes](Self::describe) each of some items.
    pub fn describe_all(&mut self, descriptions: &[Description]) {
        for Description { item, tags, title } in descriptions {
            self.describe(*item, &Vec::from_iter(tags.iter().map(String::as_str)), title);
        }
    }

    /// Whether anybody likes the item.
    pub fn is_liked(&self, item: u32) -> bool {
        self.trends.is_liked(item)
    }

    /// The time of the latest event, which stands for now.
    pub(crate) fn clock_ms(&self) -> i64 {
        self.trends.clock_ms
    }

    /// Moves the clock on, if this time is later.
    pub fn advance(&mut self, time_ms: i64) {
        self.trends.clock_ms = self.trends.clock_ms.max(time_ms);
    }

    /// Adds to a count, or takes from it.
    pub fn add_count(&mut self, Count { kind, item, other }: Count, units: i64) {
        let (forward, backward) = match kind {
            CountKind::Follows => (&mut self.after, Some(&mut self.before)),
            CountKind::Together => (&mut self.basket, None),
            CountKind::Liked | CountKind::Disliked => {
                let (tiebreak, time_ms) =
                    (self.selection.tiebreaks.of(item), self.trends.timeline.bucket(other));
                return self.trends.add(
                    item,
                    tiebreak,
                    time_ms,
                    kind == CountKind::Disliked,
                    units,
                );
            }
        };
        forward.add(item, other as u32, units);
        backward.unwrap_or(forward).add(other as u32, item, units);
    }

    /// Does what the speed layer would with the counts of an event at this time.
    pub(crate) fn count(&mut self, time_ms: i64, counts: impl Iterator<Item = (Count, i32)>) {
        counts.for_each(|(count, units)| self.add_count(count, units.into()));
        self.advance(time_ms);
    }
}
