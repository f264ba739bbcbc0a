//! Sets the latest events apart, for the ranker to learn from or for a test.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use operators::random::Random;
use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::counts::{BASKET_REACH, Count, counts_of};
use crate::history::{Event, Histories};
use crate::model::Model;
use crate::sources::Data;
use crate::timeline::latest;

/// The most events that the ranker learns from, and their greatest share of all.
const MOST: usize = 80_000;
const SHARE: f64 = 0.25;
/// One user gives at most so many, so that a few keen ones do not teach it everything.
const MOST_OF_A_USER: usize = 300;
/// The most events that [`Holdout::for_test`] predicts in the order of time.
const MOST_TESTED: usize = 10_000;

/// One held-out event, with all that a process needs of it without having its user.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Case {
    pub user: u32,
    pub place: u32,
    order: Order,
    /// Whether it came after the served generation.
    pub is_fresh: bool,
    pub has_basket: bool,
    /// Whether a basket of several liked items begins with it.
    pub starts_basket: bool,
    /// Whether its user has met its item before the held-out events.
    pub is_repeat: bool,
    /// Whether it is the first held-out event of a user whose held-out events include a repeat.
    pub starts_return: bool,
    /// What it adds to the shared counts.
    pub counts: Vec<(Count, i32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Order {
    /// It is only the latest of its user, who was drawn with this number.
    Drawn(u64),
    /// It is among the latest of all.
    Timed(i64),
}

impl Case {
    /// Its time, if it is among the latest of all. Only then may trends and counts learn it.
    pub fn time_ms(&self) -> Option<i64> {
        match self.order {
            Order::Timed(time_ms) => Some(time_ms),
            Order::Drawn(_) => None,
        }
    }
}

/// Held-out events in the order in which they are replayed. The cases are the same on every worker.
#[derive(Clone)]
pub struct Holdout {
    /// All events of this process's users, the held-out ones too.
    pub(crate) all: Histories,
    /// How many of each of those users' are not held out.
    kept: Arc<[u32]>,
    kept_events: usize,
    pub(crate) cases: Arc<Vec<Case>>,
}

/// One worker's users, while their events are chosen.
struct Choice<'a> {
    all: &'a Histories,
    users: Range<u32>,
    kept: Vec<u32>,
    /// Users with their chosen places, which come in order.
    chosen: Vec<(u32, Range<u32>, Option<u64>)>,
}

impl Holdout {
    /// The latest events of all. Where times do not tell enough of them apart, also the last
    /// events of some users. A collective.
    pub(crate) fn for_ranker(team: &mut Team, data: &Data) -> Self {
        let mut choice = Choice::none(&data.histories);
        let wanted = MOST.min((choice.kept_events(team) as f64 * SHARE) as usize);
        let taken = choice.take_latest(team, wanted, MOST_OF_A_USER);
        if 2 * taken < wanted {
            choice.take_last_of_users(team, wanted - taken, data.seed);
        }
        choice.finish(team, data, i64::MAX, usize::MAX)
    }

    /// The split of the literature: the latest tenth of all events, of which the first 10,000 are
    /// predicted. If times do not tell those apart, each user's last two, of which the first is
    /// only context. A collective.
    pub fn for_test(team: &mut Team, data: &Data) -> Self {
        let mut choice = Choice::none(&data.histories);
        let wanted = choice.kept_events(team).div_ceil(10);
        if 2 * choice.take_latest(team, wanted, usize::MAX) >= wanted {
            // Negated, the earliest times are the greatest.
            let times = choice.chosen.iter().flat_map(|(user, places, _)| {
                places.clone().map(|place| -choice.all.stored(*user)[place as usize].time_ms)
            });
            let last_ms = latest(team, times, MOST_TESTED).last().map_or(0, |it| -it);
            return choice.finish(team, data, last_ms, MOST_TESTED);
        }
        let mut choice = Choice::none(&data.histories);
        for (user, kept) in choice.users.clone().zip(&mut choice.kept).filter(|it| *it.1 >= 2) {
            choice.chosen.push((user, *kept - 1..*kept, Some(0)));
            *kept -= 2;
        }
        choice.finish(team, data, i64::MAX, usize::MAX)
    }

    /// Whether the events are the latest of all, rather than each user's last.
    pub fn is_timed(&self) -> bool {
        self.cases.first().is_some_and(|case| case.time_ms().is_some())
    }

    /// The number of events that are not held out.
    pub fn kept_events(&self) -> usize {
        self.kept_events
    }

    /// The data without the held-out events. A collective.
    pub(crate) fn past(&self, team: &mut Team, data: &Data) -> Data {
        Data { histories: self.all.truncated(team, self.kept.clone()), ..data.clone() }
    }

    /// `None` for a user of another process.
    pub(crate) fn event(&self, case: &Case) -> Option<Event> {
        self.all.stored(case.user).get(case.place as usize).copied()
    }

    /// Has `model` learn a case, as the speed layer would.
    pub(crate) fn teach(&self, model: &mut Model, case: &Case) {
        if let Some(time_ms) = case.time_ms() {
            model.count(time_ms, case.counts.iter().copied());
        }
        if let Some(event) = self.event(case) {
            model.histories.add(case.user, event);
        }
    }

    /// The held-out events of one of this process's users, and the place of the first.
    pub(crate) fn of_user(&self, user: u32) -> (&[Event], u32) {
        let kept = self.kept[(user - self.all.users().start) as usize];
        (&self.all.stored(user)[kept as usize..], kept)
    }

    /// Whether this worker makes the lists of a case, by its number.
    pub(crate) fn own_cases(&self, team: &Team) -> impl Fn(usize) -> bool + use<'_> {
        let (workers, users) = (team.process_workers(), self.all.users());
        let own = team.index_in_process();
        move |number| number % workers.len() == own && users.contains(&self.cases[number].user)
    }
}

/// The liked events of the basket that begins at `place`, if one does.
pub(crate) fn basket_from(events: &[Event], place: u32) -> Vec<Event> {
    let (before, rest) = events.split_at(place as usize);
    let basket = rest[0].basket;
    if basket == 0 || before.last().is_some_and(|event| event.basket == basket) {
        return Vec::new();
    }
    let events = rest.iter().take_while(|event| event.basket == basket).take(2 * BASKET_REACH);
    events.filter(|event| event.is_liked()).copied().collect()
}

impl<'a> Choice<'a> {
    fn none(all: &'a Histories) -> Self {
        let kept = all.own_users().map(|user| all.stored(user).len() as u32).collect();
        Self { all, users: all.own_users(), kept, chosen: Vec::new() }
    }

    fn kept_events(&self, team: &mut Team) -> usize {
        team.all_sum(vec![self.kept.iter().map(|&kept| kept as usize).sum()])[0]
    }

    /// Returns how many all workers have taken.
    fn take_latest(&mut self, team: &mut Team, wanted: usize, most_of_a_user: usize) -> usize {
        let all = self.all;
        let tail =
            |user: u32| all.stored(user).iter().rev().take(most_of_a_user).map(|it| it.time_ms);
        // Events of one time stay together, so that no basket is cut in two.
        let times = latest(team, self.users.clone().flat_map(tail), wanted + 1);
        let Some(&cut_ms) = times.last() else { return 0 };
        for (user, kept) in self.users.clone().zip(&mut self.kept) {
            let end = *kept;
            *kept -= tail(user).take_while(|&time_ms| time_ms > cut_ms).count() as u32;
            self.chosen.extend((*kept < end).then_some((user, *kept..end, None)));
        }
        times.partition_point(|&time_ms| time_ms > cut_ms)
    }

    fn take_last_of_users(&mut self, team: &mut Team, wanted: usize, seed: u64) {
        let random = Random::new(seed).named("holdout");
        let users = self.users.clone().zip(self.kept.iter().copied());
        let whole =
            users.filter(|&(user, kept)| kept >= 2 && kept as usize == self.all.stored(user).len());
        let mut users =
            Vec::from_iter(whole.map(|(user, end)| (random.at(user.into()).bits(), user, end)));
        users.sort_unstable();
        // With few users, each gives more.
        let each =
            (wanted / team.all_sum(vec![users.len()])[0].max(1)).clamp(2, MOST_OF_A_USER) as u32;
        let count = |draw: u128| users.partition_point(|it| u128::from(it.0) <= draw);
        let last = team.select(&[wanted as u64], u64::MAX.into(), |draw| count(draw) as u64)[0];
        let (mut drawn, mut left) =
            (team.all_reduce(users[..count(last)].to_vec(), Vec::extend), wanted as u32);
        drawn.sort_unstable();
        for (draw, user, end) in drawn {
            let taken = each.min(end / 2).min(left);
            left -= taken;
            if self.users.contains(&user) && taken > 0 {
                self.kept[(user - self.users.start) as usize] -= taken;
                self.chosen.push((user, end - taken..end, Some(draw)));
            }
        }
    }

    /// Keeps the first `most` cases, of which none is after `last_ms`.
    fn finish(self, team: &mut Team, data: &Data, last_ms: i64, most: usize) -> Holdout {
        let mut cases = Vec::new();
        for (user, places, draw) in self.chosen.iter().cloned() {
            let (events, at) = (self.all.stored(user), (user - self.users.start) as usize);
            let (past, held_out) = events.split_at(self.kept[at] as usize);
            let items = HashSet::from_iter(held_out.iter().map(|event| event.item));
            let known =
                HashSet::from_iter(past.iter().map(|it| it.item).filter(|it| items.contains(it)));
            for place in places.take_while(|&it| events[it as usize].time_ms <= last_ms) {
                let (event, mut counts) = (events[place as usize], Vec::new());
                if draw.is_none() {
                    counts_of(events, place as usize, |count, units| counts.push((count, units)));
                }
                cases.push(Case {
                    user,
                    place,
                    order: draw.map_or(Order::Timed(event.time_ms), Order::Drawn),
                    is_fresh: data.first_fresh.get(at).is_none_or(|&first| place >= first),
                    has_basket: event.basket != 0,
                    starts_basket: basket_from(events, place).len() > 1,
                    is_repeat: known.contains(&{ event.item }),
                    starts_return: place as usize == past.len() && !known.is_empty(),
                    counts,
                });
            }
        }
        let cases = team.gather(cases).map(|all| {
            let mut cases = Vec::from_iter(all.into_iter().flatten());
            cases.sort_by_key(|case| (case.order, case.user, case.place));
            cases.truncate(most);
            cases
        });
        let (cases, kept_events) = (team.broadcast(cases), self.kept_events(team));
        let kept = team.all_gather_in_process(Arc::<[u32]>::from(self.kept)).concat().into();
        Holdout { all: self.all.clone(), kept, kept_events, cases }
    }
}
