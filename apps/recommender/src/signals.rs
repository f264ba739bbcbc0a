//! What the counting sources say of every item that they reach from a profile.

use std::cell::Cell;

use foldhash::HashMap;

use crate::best::Scored;
use crate::counts::UNIT;
use crate::features::Source;
use crate::knob;
use crate::model::Model;
use crate::pairs::PairTable;
use crate::profile::Profile;

/// The recent events, and how fast they fade.
pub(crate) const RECENT: usize = 12;
pub(crate) const FADE: f32 = 0.7;
/// The events that stand for a whole history.
pub(crate) const WHOLE: usize = 48;
/// A second step starts from so many items, and goes to so many partners of each.
const SECOND_STEP: (usize, usize) = (40, 50);
/// So many similar users lend their events, within so many of the one that they share.
const SIMILAR_USERS: (usize, usize) = (48, 16);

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
    TwoStepsAfter,
    SharedRecent,
    SharedWhole,
    SimilarNext,
    SimilarAll,
    SimilarBest,
    Basket,
    BasketLeast,
}

pub(crate) type Values = [f32; Signal::BasketLeast as usize + 1];

#[derive(Default)]
struct Buffers {
    /// By item, 1 more than its place among those reached; 0 for the others.
    places: Vec<u32>,
    reached: Vec<(u32, Values)>,
}

thread_local! {
    /// Kept from one request to the next, since clearing a slot for every item would take longer.
    static SPARE: Cell<Buffers> = Cell::default();
}

/// Sums that are not yet damped by the reached item's popularity.
pub(crate) struct Signals(Buffers);

impl Drop for Signals {
    fn drop(&mut self) {
        let Buffers { places, reached } = &mut self.0;
        reached.drain(..).for_each(|(item, _)| places[item as usize] = 0);
        SPARE.set(std::mem::take(&mut self.0));
    }
}

impl Signals {
    pub fn gather(model: &Model, profile: &Profile) -> Self {
        let mut signals = Self(SPARE.take());
        signals.0.places.resize(signals.0.places.len().max(model.items()), 0);
        if model.uses(Source::Transitions) {
            signals.add_transitions(model, profile);
        }
        if model.uses(Source::Neighbours) {
            signals.add_shared_users(model, profile);
            signals.add_basket(model, profile);
            signals.add_similar_users(model, profile);
        }
        signals
    }

    pub fn of(&self, item: u32) -> Values {
        let place = self.0.places[item as usize].checked_sub(1);
        place.map_or_else(Values::default, |place| self.0.reached[place as usize].1)
    }

    /// The items with the highest damped sums.
    pub fn best(
        &self,
        model: &Model,
        signal: Signal,
        count: usize,
        keep: impl Fn(u32) -> bool,
    ) -> Vec<Scored> {
        let damping = model.selection.damping();
        // What is bought together is asked for as it is, popular or not.
        let is_damped = !matches!(signal, Signal::Basket | Signal::SimilarNext);
        let sums = self.0.reached.iter().map(|(item, values)| (*item, values[signal as usize]));
        let scored = sums.filter(|&(_, sum)| sum > 0.0).map(|(item, sum)| Scored {
            item,
            score: if is_damped { sum * damping(item) } else { sum },
        });
        model.selection.tiebreaks.best(count, scored, keep)
    }

    #[inline(always)]
    fn entry(&mut self, item: u32) -> &mut Values {
        let Buffers { places, reached } = &mut self.0;
        let place = &mut places[item as usize];
        if *place == 0 {
            reached.push((item, Values::default()));
            *place = reached.len() as u32;
        }
        &mut reached[*place as usize - 1].1
    }

    /// Adds a row's counts to some signals, each by its own weight.
    #[inline(always)]
    fn spread<const N: usize>(&mut self, row: &[Scored], weights: [(Signal, f32); N]) {
        for &Scored { item, score } in row {
            let values = self.entry(item);
            weights.iter().for_each(|&(signal, weight)| values[signal as usize] += weight * score);
        }
    }

    fn add_transitions(&mut self, model: &Model, profile: &Profile) {
        let damping = model.selection.damping();
        let [after, before] = [&model.after, &model.before].map(|table| rows(model, table));
        for (age, (item, weight)) in profile.faded(RECENT, FADE).enumerate() {
            let (own, is) = (damping(item) / UNIT, |wanted: usize| f32::from(age == wanted));
            let (faded, last) = (weight * own, is(0) * own);
            use Signal::*;
            let forward = [
                (AfterLast, last),
                (AfterSecond, is(1) * own),
                (AfterRecent, faded),
                (Near, faded),
            ];
            self.spread(after(item), forward);
            self.spread(
                before(item),
                [(BeforeLast, last), (BeforeRecent, faded), (Near, faded / 2.0)],
            );
            for partner in after(item).iter().chain(before(item)) {
                self.entry(partner.item)[Links as usize] += 1.0;
            }
        }
        let (starts, partners) = SECOND_STEP;
        let first = |row| first(row, partners);
        let (starts, _) = (knob("STARTS", starts as f64) as usize, 0);
        for Scored { item, score } in self.best(model, Signal::Near, starts, |_| true) {
            let weight = score * damping(item) / UNIT;
            let forward =
                self.of(item)[Signal::AfterRecent as usize] * damping(item).powi(2) / UNIT;
            self.spread(
                first(after(item)),
                [(Signal::TwoSteps, weight), (Signal::TwoStepsAfter, forward)],
            );
            self.spread(first(before(item)), [(Signal::TwoSteps, weight / 2.0)]);
        }
    }

    fn add_shared_users(&mut self, model: &Model, profile: &Profile) {
        let (damping, shared) = (model.selection.damping(), rows(model, &model.shared_users));
        for ((item, recent), (_, whole)) in
            profile.faded(WHOLE, FADE).zip(profile.faded(WHOLE, 1.0))
        {
            let own = damping(item) / UNIT;
            let row = if recent > 0.02 { shared(item) } else { first(shared(item), 40) };
            self.spread(
                row,
                [(Signal::SharedRecent, recent * own), (Signal::SharedWhole, whole * own)],
            );
        }
    }

    /// `Basket` is the mean chance of an item, given each one in the basket.
    fn add_basket(&mut self, model: &Model, profile: &Profile) {
        let (basket, standing) = (profile.basket(), model.trends.standings());
        for event in basket {
            let weight = 1.0 / UNIT / (standing(event.item).stats.likes.max(0.0) + 5.0);
            for &Scored { item, score } in model.basket.row(event.item, &model.selection) {
                let values = self.entry(item);
                values[Signal::Basket as usize] += weight * score / basket.len() as f32;
                // The fewest baskets behind any of those chances say how far to trust them.
                let least = &mut values[Signal::BasketLeast as usize];
                *least = if *least > 0.0 { least.min(score / UNIT) } else { score / UNIT };
            }
        }
    }

    /// Finds users who share several of the recent items, and adds what they took around then.
    fn add_similar_users(&mut self, model: &Model, profile: &Profile) {
        let (damping, (count, reach)) = (model.selection.damping(), SIMILAR_USERS);
        let mut similar = HashMap::<u32, (f32, u32)>::default();
        let mut seen = Vec::new();
        for (item, weight) in profile.faded(RECENT, knob("UFADE", 0.85) as f32) {
            if !seen.contains(&item) {
                seen.push(item);
                let weight = weight * damping(item).sqrt();
                for other in model.latest_users.row(item) {
                    similar.entry(other.user).or_insert((0.0, other.place)).0 += weight;
                }
            }
        }
        profile.user.map(|user| similar.remove(&user));
        let order = |(user, (sum, place)): (u32, (f32, u32))| {
            (std::cmp::Reverse((sum.to_bits(), user.wrapping_mul(0x9e37_79b9))), user, place)
        };
        let mut similar = Vec::from_iter(similar.into_iter().map(order));
        if similar.len() > count {
            similar.select_nth_unstable(count);
            similar.truncate(count);
        }
        similar.sort_unstable();
        for (std::cmp::Reverse((sum, _)), user, place) in similar {
            let (events, place) = (model.histories.stored(user), place as usize);
            let (start, survives) = (place.saturating_sub(reach), model.histories.survives(user));
            let events = &events[start..events.len().min(place + reach + 1)];
            if !survives(&events[place - start]) {
                continue;
            }
            let weight = f32::from_bits(sum).powi(2) / (events.len() as f32).sqrt();
            for (at, event) in (start..).zip(events).filter(|(_, it)| it.is_liked() && survives(it))
            {
                let distance = if at > place { at - place } else { 2 * (place - at) };
                let values = self.entry(event.item);
                values[Signal::SimilarNext as usize] += weight / (1.0 + distance as f32);
                values[Signal::SimilarAll as usize] += weight;
                let best = &mut values[Signal::SimilarBest as usize];
                *best = best.max(weight);
            }
        }
    }
}

fn rows<'a>(model: &'a Model, table: &'a PairTable) -> impl Fn(u32) -> &'a [Scored] {
    move |item| table.row(item, &model.selection)
}

fn first(row: &[Scored], count: usize) -> &[Scored] {
    &row[..row.len().min(count)]
}
