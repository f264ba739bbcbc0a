//! Replays the held-out events as a server would meet them, and keeps each request's candidates
//! with the right answers. No source has read an answer when its list is made.

use operators::boost::BoostSet;
use operators::forest::TrainingSet;
use operators::random::Random;
use operators::team::Team;

use crate::answers::Shortlist;
use crate::features::{Feature, Row};
use crate::history::Event;
use crate::holdout::{Holdout, basket_from};
use crate::model::Model;
use crate::profile::Profile;
use crate::ranker::Question;

/// About so many wrong candidates of a list are kept for one right answer. They are drawn evenly,
/// which leaves the softmax's optimum where it is.
const WRONG: usize = 64;
/// About the most lists that are made for the next item.
const MOST_NEXT: usize = 30_000;
/// The most lists for baskets, and for repeats. Those each have several right answers.
const MOST_LISTS: usize = 6000;

/// One worker's lists for one question.
#[derive(Default)]
pub(crate) struct Lists {
    pub rows: Vec<Row>,
    /// For each row: its list's case and its place among that list's candidates, and its target.
    pub labels: Vec<(u32, u16, f32)>,
    pub cases: Vec<u32>,
}

impl Lists {
    /// Adds the list for a request, unless it has no right answer or no wrong one.
    fn add(
        &mut self,
        case: usize,
        (model, profile, question): (&Model, &Profile, Question),
        right: &[Event],
        mut random: Random,
    ) {
        if profile.is_empty() {
            return;
        }
        let weight = |item: u32| {
            let events = right.iter().filter(|event| event.item == item);
            events.map(|event| event.weight).fold(0.0, f32::max)
        };
        let has_hit =
            |items: &[u32]| right.iter().any(|it| it.is_liked() && items.contains(&{ it.item }));
        let Some(shortlist) = Shortlist::wanted(model, profile, question, has_hit) else { return };
        let targets = Vec::from_iter(shortlist.items.iter().map(|&item| weight(item)));
        let hits = targets.iter().filter(|&&target| target > 0.0).count();
        if hits == targets.len() {
            return;
        }
        self.cases.push(case as u32);
        let share = WRONG as f64 * (hits as f64).sqrt() / targets.len() as f64;
        for (place, (row, target)) in shortlist.rows.iter().zip(targets).enumerate() {
            if target > 0.0 || random.unit() < share {
                self.rows.push(*row);
                self.labels.push((case as u32, place as u16, target));
            }
        }
    }

    /// The rows of the cases that pass `keep`, with only these features.
    pub fn select<'a>(
        &'a self,
        features: &'a [Feature],
        keep: &dyn Fn(u32) -> bool,
    ) -> Selected<'a> {
        let rows = (0..self.rows.len() as u32).filter(|&row| keep(self.labels[row as usize].0));
        Selected { lists: self, features, rows: rows.collect() }
    }
}

/// The lists of this worker's share of the cases, by question. A collective.
pub(crate) fn replay(team: &mut Team, model: &Model, holdout: &Holdout, seed: u64) -> [Lists; 3] {
    let is_own = holdout.own_cases(team);
    let borrowed = model.borrow_for(team, |note| {
        for_each_request(model.clone(), holdout, &is_own, seed, &mut |_, it, _, _| note(it.1));
    });
    let (model, mut lists) = (Model { borrowed, ..model.clone() }, <[Lists; 3]>::default());
    for_each_request(model, holdout, &is_own, seed, &mut |case, request, right, random| {
        lists[request.2 as usize].add(case, request, right, random);
    });
    lists
}

/// Gets a case's number, a request, its right answers and its random draws.
type Visit<'a> = &'a mut dyn FnMut(usize, (&Model, &Profile, Question), &[Event], Random);

fn for_each_request(
    mut model: Model,
    holdout: &Holdout,
    is_own: &dyn Fn(usize) -> bool,
    seed: u64,
    visit: Visit,
) {
    let random = |number: usize| Random::new(seed).named("lists").at(number as u64);
    let numbered = || holdout.cases.iter().enumerate();

    // Repeats are asked for ahead of a visit, so these lists are all made before the replay.
    let returning = numbered().filter(|(_, case)| case.starts_return).take(MOST_LISTS);
    for (number, case) in returning.filter(|it| is_own(it.0)) {
        let (profile, right) =
            (Profile::new(&model, &[case.user], &[]), holdout.of_user(case.user).0);
        visit(number, (&model, &profile, Question::Again), right, random(number));
    }

    let mut baskets = 0;
    for (number, case) in numbered() {
        baskets += usize::from(case.starts_basket);
        if let Some(event) = holdout.event(case).filter(|_| is_own(number)) {
            let is_sampled = random(number).named("next").below(holdout.cases.len()) < MOST_NEXT;
            if is_sampled && is_new(&model, case.user, &event) {
                let profile = Profile::new(&model, &[case.user], &[]);
                visit(number, (&model, &profile, Question::Next), &[event], random(number));
            }
            if case.starts_basket && baskets <= MOST_LISTS {
                let mut basket = basket_from(holdout.all.stored(case.user), case.place);
                let mut random = random(number);
                let given = 1 + random.below(3.min(basket.len() - 1));
                let mut take = |_| basket.swap_remove(random.below(basket.len()));
                let given =
                    Vec::from_iter((0..given).map(&mut take).map(|event| (event.item, 1.0)));
                let profile = Profile::new(&model, &[], &given);
                visit(number, (&model, &profile, Question::Together), &basket, random);
            }
        }
        holdout.teach(&mut model, case);
    }
}

/// Whether the event is one that [`Question::Next`] is to predict.
pub(crate) fn is_new(model: &Model, user: u32, event: &Event) -> bool {
    event.is_liked() && model.histories.attitudes(user)(event.item).is_none()
}

/// Some of the rows of [`Lists`], as the booster reads them.
pub(crate) struct Selected<'a> {
    lists: &'a Lists,
    features: &'a [Feature],
    rows: Vec<u32>,
}

impl TrainingSet for Selected<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn id(&self, row: usize) -> u64 {
        let (case, place, _) = self.lists.labels[self.rows[row] as usize];
        u64::from(case) << 16 | u64::from(place)
    }

    fn value(&self, row: usize, feature: usize) -> f64 {
        self.lists.rows[self.rows[row] as usize][self.features[feature]].into()
    }

    fn target(&self, row: usize) -> f64 {
        self.lists.labels[self.rows[row] as usize].2.into()
    }
}

impl BoostSet for Selected<'_> {
    fn list(&self, row: usize) -> u64 {
        self.id(row) >> 16
    }
}
