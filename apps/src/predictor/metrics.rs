//! Measures of predictions against the truth. Every row counts by its weight.

use operators::sum::ReproducibleSum;
use operators::team::Team;

use crate::float_key::float_key;

/// A forest can give the true class no chance at all, which would make the log loss infinite.
const LEAST_PROBABILITY: f64 = 1e-6;

/// What a model made of one test row.
pub(super) struct Outcome {
    pub weight: f64,
    /// A number, or a class's place.
    pub actual: f64,
    /// Likewise; -1 for a class that no row has.
    pub estimate: f64,
    /// The probability that the actual class got.
    pub likelihood: f64,
    /// Of every class, or empty.
    pub probabilities: Vec<f64>,
}

/// One worker's outcomes. Each measure is a collective, and is of those of all workers.
pub(super) struct Outcomes<'a> {
    pub team: &'a mut Team,
    pub own: Vec<Outcome>,
}

pub(super) fn log_loss(likelihood: f64) -> f64 {
    // Not a negation, which would turn 0 into -0.
    0.0 - likelihood.clamp(LEAST_PROBABILITY, 1.0).ln()
}

impl Outcomes<'_> {
    pub fn count(&mut self, keep: impl Fn(&Outcome) -> bool) -> usize {
        self.team.all_sum(vec![self.own.iter().filter(|it| keep(it)).count()])[0]
    }

    pub fn mean(&mut self, of: impl Fn(&Outcome) -> f64) -> f64 {
        let [sum, weight] =
            sums(self.team, self.own.iter().map(|it| [it.weight * of(it), it.weight]));
        sum / weight
    }

    /// The RMSE, the MAE and R².
    pub fn errors(&mut self, estimate: impl Fn(&Outcome) -> f64) -> [f64; 3] {
        let squared = self.mean(|it| (it.actual - estimate(it)).powi(2));
        let centre = self.mean(|it| it.actual);
        let variance = self.mean(|it| (it.actual - centre).powi(2));
        [squared.sqrt(), self.mean(|it| (it.actual - estimate(it)).abs()), 1.0 - squared / variance]
    }

    /// The chance that a row of `class` gets a higher probability of it than another row does, where
    /// a tie counts half. `None` unless there are rows of both kinds.
    pub fn auc(&mut self, class: usize) -> Option<f64> {
        let entry = |it: &Outcome| {
            Some((float_key(*it.probabilities.get(class)?), it.actual == class as f64, it.weight))
        };
        let ranked = self.team.sort_by_key(self.own.iter().filter_map(entry).collect(), |it| it.0);
        let weight = |rows: &[(u64, bool, f64)], is_own| {
            rows.iter().filter(|it| it.1 == is_own).map(|it| it.2).sum::<f64>()
        };
        let by_worker = self.team.all_reduce(vec![weight(&ranked, false)], Vec::extend);
        let mut lower: f64 = by_worker[..self.team.index()].iter().sum();
        let terms = ranked.chunk_by(|a, b| a.0 == b.0).map(|tied| {
            let (own, others) = (weight(tied, true), weight(tied, false));
            lower += others;
            [own * (lower - others / 2.0), own, others]
        });
        let [pairs, own, others] = sums(self.team, terms);
        (own > 0.0 && others > 0.0).then(|| pairs / own / others)
    }

    /// The precision and the recall. `None` where no row was given the class, or has it.
    pub fn precision_and_recall(&mut self, class: usize) -> [Option<f64>; 2] {
        let class = class as f64;
        let terms =
            self.own.iter().filter(|it| it.actual == class || it.estimate == class).map(|it| {
                [it.actual == it.estimate, it.estimate == class, it.actual == class]
                    .map(|counts| f64::from(counts) * it.weight)
            });
        let [right, given, actual] = sums(self.team, terms);
        [given, actual].map(|all| (all > 0.0).then(|| right / all))
    }
}

/// Adds up the `terms` of all workers, place by place, with a result that does not depend on the
/// workers. It is NaN if a term is not finite.
fn sums<const N: usize>(team: &mut Team, terms: impl Iterator<Item = [f64; N]>) -> [f64; N] {
    let (mut sums, mut is_finite) = (vec![ReproducibleSum::default(); N], true);
    for terms in terms {
        is_finite &= terms.iter().all(|term| term.is_finite());
        sums.iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
    }
    let (sums, is_finite) = team.all_reduce((sums, is_finite), |all, (sums, is_finite)| {
        all.0.iter_mut().zip(&sums).for_each(|(sum, more)| sum.merge(more));
        all.1 &= is_finite;
    });
    std::array::from_fn(|at| if is_finite { sums[at].value() } else { f64::NAN })
}
