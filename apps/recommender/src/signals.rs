//! What the counting sources say of the items that they reach from a profile.
//!
//! A signal is a weighted sum of rows of counts. The rows reach thousands of items, so each signal
//! that names candidates is summed alone, and all of them are summed only for the candidates.

use std::borrow::Cow;
use std::cell::RefCell;

use self::Signal::*;
use crate::best::Scored;
use crate::counts::UNIT;
use crate::features::Source;
use crate::kernels::{add_scaled, prefetch};
use crate::model::Model;
use crate::profile::{FADE, Profile, RECENT};

/// The events that stand for a whole history.
pub(crate) const WHOLE: usize = 48;
/// A second step starts from so many items.
const SECOND_STEPS: usize = 30;

#[derive(Clone, Copy)]
pub(crate) enum Signal {
    AfterLast,
    BeforeLast,
    AfterSecond,
    AfterRecent,
    BeforeRecent,
    /// Both directions together.
    Near,
    /// The number of recent events that lead to the item.
    Links,
    TwoSteps,
    SharedRecent,
    SharedWhole,
    SimilarNext,
    SimilarAll,
    /// The mean chance of the item, given each one in the basket.
    Basket,
    /// How many of those lead to it.
    BasketLinks,
}

pub(crate) type Values = [f32; BasketLinks as usize + 1];

thread_local! {
    /// A slot for each item, which is 0 between uses. Clearing them all would take too long.
    static SLOTS: RefCell<Vec<f32>> = RefCell::default();
}

/// One row of counts, and what it adds to each signal.
struct Term<'a> {
    row: Cow<'a, [Scored]>,
    /// What each unit of an item's count adds.
    weights: Values,
    /// What an item in the row adds, whatever its count.
    constants: Values,
}

/// Sums that are not yet damped by the reached item's popularity.
pub(crate) struct Signals<'a> {
    model: &'a Model,
    terms: Vec<Term<'a>>,
}

impl<'a> Signals<'a> {
    pub fn gather(model: &'a Model, profile: &Profile) -> Self {
        let mut signals = Self { model, terms: Vec::with_capacity(200) };
        if model.uses(Source::Transitions) {
            signals.add_transitions(profile);
        }
        if model.uses(Source::Neighbours) {
            signals.add_shared_users(profile);
            signals.add_basket(profile);
            signals.add_similar_users(profile);
        }
        signals
    }

    /// Every signal of each of some distinct items.
    pub fn of(&self, items: &[u32]) -> Vec<Values> {
        let mut values = vec![Values::default(); items.len()];
        self.with_slots(|places| {
            (1..).zip(items).for_each(|(place, &item)| places[item as usize] = place as f32);
            for Term { row, weights, constants } in &self.terms {
                for &Scored { item, score } in &**row {
                    if places[item as usize] > 0.0 {
                        let values = &mut values[places[item as usize] as usize - 1];
                        add_scaled(values, score, weights);
                        add_scaled(values, 1.0, constants);
                    }
                }
            }
            items.iter().for_each(|&item| places[item as usize] = 0.0);
        });
        values
    }

    /// The items with the highest damped sums.
    pub fn best(&self, signal: Signal, count: usize, keep: impl Fn(u32) -> bool) -> Vec<Scored> {
        let terms = || self.terms.iter().filter(|term| term.weights[signal as usize] > 0.0);
        let mut reached = Vec::with_capacity(terms().map(|term| term.row.len()).sum());
        prefetch(terms().map(|term| &*term.row));
        self.with_slots(|sums| {
            for Term { row, weights, .. } in terms() {
                let weight = weights[signal as usize];
                row.iter().for_each(|it| sums[it.item as usize] += weight * it.score);
            }
            // What is bought together is asked for as it is, popular or not.
            let is_damped = !matches!(signal, Basket | SimilarNext);
            let damping = self.model.selection.damping();
            for term in terms() {
                reached.extend(term.row.iter().map(|&Scored { item, .. }| {
                    let sum = std::mem::take(&mut sums[item as usize]);
                    Scored { item, score: if is_damped { sum * damping(item) } else { sum } }
                }));
            }
        });
        self.model.selection.tiebreaks.best_above(0.0, count, reached, keep)
    }

    fn with_slots(&self, work: impl FnOnce(&mut [f32])) {
        SLOTS.with_borrow_mut(|slots| {
            slots.resize(slots.len().max(self.model.items()), 0.0);
            work(slots);
        });
    }

    fn add(
        &mut self,
        row: impl Into<Cow<'a, [Scored]>>,
        weights: &[(Signal, f32)],
        constants: &[(Signal, f32)],
    ) {
        let [weights, constants] = [weights, constants].map(|given| {
            let mut values = Values::default();
            given.iter().for_each(|&(signal, value)| values[signal as usize] = value);
            values
        });
        self.terms.push(Term { row: row.into(), weights, constants });
    }

    fn add_transitions(&mut self, profile: &Profile) {
        let (Model { after, before, selection, .. }, damping) =
            (self.model, self.model.selection.damping());
        for (age, (item, weight)) in profile.faded(RECENT, FADE).enumerate() {
            let (own, is) = (damping(item) / UNIT, |wanted: usize| f32::from(age == wanted));
            let (faded, last, link) = (weight * own, is(0) * own, [(Links, 1.0)]);
            let forward = [
                (AfterLast, last),
                (AfterSecond, is(1) * own),
                (AfterRecent, faded),
                (Near, faded),
            ];
            self.add(partners(after.row(item, selection), age), &forward, &link);
            let backward = [(BeforeLast, last), (BeforeRecent, faded), (Near, faded / 2.0)];
            self.add(partners(before.row(item, selection), age), &backward, &link);
        }
        for Scored { item, score } in self.best(Near, SECOND_STEPS, |_| true) {
            let weight = score * damping(item) / UNIT;
            self.add(partners(after.row(item, selection), RECENT), &[(TwoSteps, weight)], &[]);
            self.add(
                partners(before.row(item, selection), RECENT),
                &[(TwoSteps, weight / 2.0)],
                &[],
            );
        }
    }

    fn add_shared_users(&mut self, profile: &Profile) {
        let Model { shared_users, selection, .. } = self.model;
        let weights = profile.faded(WHOLE, FADE).zip(profile.faded(WHOLE, 1.0));
        for (age, ((item, recent), (_, whole))) in weights.enumerate() {
            let (own, row) = (selection.damping()(item) / UNIT, shared_users.row(item, selection));
            self.add(
                partners(row, age),
                &[(SharedRecent, recent * own), (SharedWhole, whole * own)],
                &[],
            );
        }
    }

    fn add_basket(&mut self, profile: &Profile) {
        let (model, basket) = (self.model, profile.basket());
        let standing = model.trends.standings();
        for event in basket {
            let baskets = standing(event.item).stats.likes.max(0.0) + 5.0;
            let weight = 1.0 / (UNIT * baskets * basket.len() as f32);
            let row = model.basket.row(event.item, &model.selection);
            self.add(row, &[(Basket, weight)], &[(BasketLinks, 1.0 / basket.len() as f32)]);
        }
    }

    /// Finds users who share several of the recent items, and adds what they took around then.
    fn add_similar_users(&mut self, profile: &Profile) {
        let (model, similar) = (self.model, self.model.similar_users(profile));
        let near = Vec::from_iter(similar.iter().map(|it| model.events_near(it.1)));
        prefetch(near.iter().map(|(events, _)| &events[..]));
        for ((likeness, shared), (events, place)) in similar.into_iter().zip(near) {
            let survives = model.histories.survives(shared.user);
            let around = 0..events.len();
            let weight = likeness.powi(2) / (around.len() as f32).sqrt();
            let mut row = Vec::with_capacity(around.len());
            for at in around.filter(|&at| events[at].is_liked() && survives(&events[at])) {
                let distance = if at > place { at - place } else { 2 * (place - at) };
                row.push(Scored { item: events[at].item, score: 1.0 / (1.0 + distance as f32) });
            }
            if survives(&events[place]) {
                self.add(row, &[(SimilarNext, weight)], &[(SimilarAll, weight)]);
            }
        }
    }
}

/// The older an event, the fewer of its item's partners count.
fn partners(row: &[Scored], age: usize) -> &[Scored] {
    let count = match age {
        0..4 => usize::MAX,
        4..RECENT => 50,
        _ => 25,
    };
    &row[..row.len().min(count)]
}
