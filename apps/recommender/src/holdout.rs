//! Sets the latest events apart, for the ranker to learn from or for a test.

use operators::random::Random;
use operators::team::Team;

use crate::history::{Event, Histories};
use crate::sources::Data;
use crate::timeline::latest;

/// The most events that the ranker learns from, and their greatest share of all.
const MOST: usize = 80_000;
const SHARE: f64 = 0.25;
/// One user gives at most so many, so that a few keen ones do not teach it everything.
const MOST_OF_A_USER: usize = 300;
/// The most events that [`Holdout::for_test`] predicts in the order of time.
const MOST_TESTED: usize = 10_000;

/// One held-out event.
#[derive(Clone, Copy)]
pub(crate) struct Case {
    pub user: u32,
    pub place: u32,
    /// Whether it is among the latest of all, and not only the latest of its user. Only then may
    /// trends and counts learn it.
    pub is_timed: bool,
}

/// Held-out events in the order in which they are replayed. It is the same on every worker.
#[derive(Clone)]
pub struct Holdout {
    /// All events, the held-out ones too.
    pub(crate) all: Histories,
    /// How many of each user's are not held out.
    kept: Vec<u32>,
    pub(crate) cases: Vec<Case>,
}

impl Holdout {
    fn none(all: &Histories) -> Self {
        let kept = (0..all.stored_users() as u32).map(|user| all.stored(user).len() as u32);
        Self { all: all.clone(), kept: kept.collect(), cases: Vec::new() }
    }

    /// The latest events of all. Where times do not tell enough of them apart, also the last
    /// events of some users.
    pub(crate) fn for_ranker(all: &Histories, seed: u64) -> Self {
        let mut holdout = Self::none(all);
        let wanted = MOST.min((holdout.kept_events() as f64 * SHARE) as usize);
        holdout.take_latest(wanted, MOST_OF_A_USER);
        if 2 * holdout.cases.len() < wanted {
            holdout.take_last_of_users(wanted - holdout.cases.len(), seed);
        }
        holdout
    }

    /// The split of the literature: the latest tenth of all events, of which the first 10,000 are
    /// predicted. If times do not tell those apart, each user's last two, of which the first is
    /// only context.
    pub fn for_test(all: &Histories) -> Self {
        let mut holdout = Self::none(all);
        let wanted = holdout.kept_events().div_ceil(10);
        holdout.take_latest(wanted, usize::MAX);
        if 2 * holdout.cases.len() >= wanted {
            holdout.cases.truncate(MOST_TESTED);
            return holdout;
        }
        let mut holdout = Self::none(all);
        for (user, kept) in (0..).zip(&mut holdout.kept).filter(|(_, kept)| **kept >= 2) {
            holdout.cases.push(Case { user, place: *kept - 1, is_timed: false });
            *kept -= 2;
        }
        holdout
    }

    /// Whether the events are the latest of all, rather than each user's last.
    pub fn is_timed(&self) -> bool {
        self.cases.first().is_some_and(|case| case.is_timed)
    }

    /// The number of events that are not held out.
    pub fn kept_events(&self) -> usize {
        self.kept.iter().map(|&kept| kept as usize).sum()
    }

    fn take_latest(&mut self, wanted: usize, most_of_a_user: usize) {
        let all = &self.all;
        let tail =
            |user: u32| all.stored(user).iter().rev().take(most_of_a_user).map(|it| it.time_ms);
        let users = 0..all.stored_users() as u32;
        // Events of one time stay together, so that no basket is cut in two.
        let times = latest(users.clone().flat_map(tail), wanted + 1);
        let Some(&cut_ms) = times.last() else { return };
        for (user, kept) in users.zip(&mut self.kept) {
            let end = *kept;
            *kept -= tail(user).take_while(|&time_ms| time_ms > cut_ms).count() as u32;
            self.cases.extend((*kept..end).map(|place| Case { user, place, is_timed: true }));
        }
        self.cases.sort_by_key(|case| all.stored(case.user)[case.place as usize].time_ms);
    }

    fn take_last_of_users(&mut self, wanted: usize, seed: u64) {
        let random = Random::new(seed).named("holdout");
        let is_whole = |user: u32| self.kept[user as usize] as usize == self.all.stored(user).len();
        let mut users = Vec::from_iter((0..self.kept.len() as u32).filter(|&user| is_whole(user)));
        users.retain(|&user| self.kept[user as usize] >= 2);
        users.sort_by_cached_key(|&user| random.at(user.into()).bits());
        // With few users, each gives more.
        let each = (wanted / users.len().max(1)).clamp(2, MOST_OF_A_USER) as u32;
        let mut cases = Vec::new();
        for user in users {
            let end = self.kept[user as usize];
            let taken = each.min(end / 2).min((wanted - cases.len()) as u32);
            self.kept[user as usize] -= taken;
            cases.extend((end - taken..end).map(|place| Case { user, place, is_timed: false }));
        }
        self.cases.splice(..0, cases);
    }

    /// The data without the held-out events. A collective.
    pub fn past(&self, team: &mut Team, data: &Data) -> Data {
        Data { histories: self.all.truncated(team, self.kept.clone().into()), ..data.clone() }
    }

    pub(crate) fn event(&self, case: Case) -> Event {
        self.all.stored(case.user)[case.place as usize]
    }

    /// A user's held-out events, and the place of the first.
    pub(crate) fn of_user(&self, user: u32) -> (&[Event], u32) {
        let kept = self.kept[user as usize];
        (&self.all.stored(user)[kept as usize..], kept)
    }
}
