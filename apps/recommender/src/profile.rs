//! Whom a list is for: a user's latest events, and those that the request adds.

use foldhash::HashMap;

use crate::counts::MAX_COUNTED;
use crate::history::{Attitude, Event};
use crate::model::Model;

/// The recent events, and how fast they fade.
pub(crate) const RECENT: usize = 12;
pub(crate) const FADE: f32 = 0.7;
/// The most dislikes that count against similar items.
const MAX_DISLIKES: usize = 8;

/// A user, a visitor or a basket, as the sources see it.
#[derive(Clone, Default)]
pub struct Profile {
    pub(crate) user: Option<u32>,
    /// The latest events of items that are liked, oldest first.
    pub(crate) events: Vec<Event>,
    /// The latest first.
    pub(crate) disliked: Vec<u32>,
    context: HashMap<u32, Attitude>,
    /// The users whose items in the model count as known.
    histories: Vec<u32>,
}

impl Profile {
    /// `users` are one person's. `context` holds items with their weights, which count as the
    /// latest events, in one basket.
    pub fn new(model: &Model, users: &[u32], context: &[(u32, f32)]) -> Self {
        let latest = |&user: &u32| model.histories.latest(user, MAX_COUNTED, 2 * MAX_COUNTED);
        let mut events = users.first().map(latest).unwrap_or_default();
        if let [_, others @ ..] = users
            && !others.is_empty()
        {
            events.extend(others.iter().flat_map(latest));
            events.sort_by_key(|event| event.time_ms);
        }
        let time_ms = model.clock_ms().max(events.last().map_or(0, |event| event.time_ms));
        // Only data that has baskets taught the ranker what they mean.
        let (basket, stored) = (u32::from(model.rankers.has_baskets), events.len());
        events.extend(context.iter().map(|&(item, weight)| Event {
            time_ms,
            item,
            weight,
            basket,
            name: 0,
        }));
        let own = Self::with_context(users.first().copied(), events, stored);
        Self { histories: users.to_vec(), ..own }
    }

    /// A user whose history is these events, whatever the model has.
    pub(crate) fn of_events(user: Option<u32>, events: Vec<Event>) -> Self {
        Self::with_context(user, events, 0)
    }

    /// The context is the events from `start` on.
    fn with_context(user: Option<u32>, mut events: Vec<Event>, start: usize) -> Self {
        let mut context = HashMap::default();
        for event in &events[start..] {
            let attitude = context.entry(event.item).or_insert(event.attitude());
            *attitude = event.attitude().max(*attitude);
        }
        let dislikes = events.iter().rev().filter(|event| event.weight < 0.0);
        let mut all = Vec::from_iter(dislikes.map(|event| event.item));
        let disliked = all.iter().copied().take(MAX_DISLIKES).collect();
        all.sort_unstable();
        events.retain(|event| event.is_liked() && all.binary_search(&{ event.item }).is_err());
        events.drain(..events.len().saturating_sub(MAX_COUNTED));
        Self { user, events, disliked, context, histories: Vec::new() }
    }

    /// What this user thinks of an item; `None` if they have not met.
    pub fn attitudes<'a>(&'a self, model: &'a Model) -> impl Fn(u32) -> Option<Attitude> + 'a {
        let own = Vec::from_iter(self.histories.iter().map(|&it| model.histories.attitudes(it)));
        move |item| own.iter().fold(self.context.get(&item).copied(), |all, of| all.max(of(item)))
    }

    /// Whether there is no liked item to go by.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// The liked items among the latest events, some of them twice.
    pub fn items(&self) -> impl Iterator<Item = u32> {
        self.events.iter().map(|event| event.item)
    }

    /// The last so many events.
    pub(crate) fn last(&self, count: usize) -> &[Event] {
        &self.events[self.events.len().saturating_sub(count)..]
    }

    /// The last so many items, latest first, each weighing `fade` times the one after it.
    pub(crate) fn faded(
        &self,
        count: usize,
        fade: f32,
    ) -> impl Iterator<Item = (u32, f32)> + Clone {
        self.last(count).iter().rev().scan(1.0, move |left, event| {
            let weight = *left * event.weight;
            *left *= fade;
            Some((event.item, weight))
        })
    }

    /// The latest events that share a basket.
    pub(crate) fn basket(&self) -> &[Event] {
        let (latest, basket) = (self.last(24), self.events.last().map_or(0, |it| it.basket));
        let size = latest.iter().rev().take_while(|it| basket != 0 && it.basket == basket).count();
        self.last(size)
    }
}
