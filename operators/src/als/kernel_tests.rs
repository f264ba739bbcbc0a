//! Every kernel, at every instruction set, against equations written out and solved in `f64`.

use super::axes::Axes;
use super::conjugate::{Effort, Improve};
use super::iterative::Spectrum;
use super::precision::Precision;
use super::*;
use crate::random::Random;
use crate::simd::Level;

const IMPLICIT: Objective = Objective { feedback: Feedback::Implicit { alpha: 2.0 }, lambda: 0.1 };
const EXPLICIT: Objective = Objective { feedback: Feedback::Explicit, lambda: 0.1 };
const THOROUGH: Effort =
    Effort { steps: 40, tolerance: 1e-13, negligible: 0.0, trusts_sample: false };

/// One row's pairs with some of the other side's vectors.
struct Case {
    others: Vec<Vec<f32>>,
    columns: Vec<u32>,
    strengths: Vec<f32>,
}

impl Case {
    fn new(features: usize, others: usize, pairs: usize) -> Self {
        let mut random = Random::new(features as u64);
        let mut vector = |_| (0..features).map(|_| random.normal() as f32 * 0.3).collect();
        let others: Vec<_> = (0..others).map(&mut vector).collect();
        let columns = (0..pairs).map(|pair| (pair * others.len() / pairs) as u32).collect();
        let strengths = (0..pairs).map(|pair| [3.0, 1.0, -2.0, 0.0, 5.0][pair % 5]).collect();
        Case { others, columns, strengths }
    }

    fn pairs(&self) -> impl Iterator<Item = (&[f32], f32)> {
        let vectors = self.columns.iter().map(|&column| &self.others[column as usize][..]);
        vectors.zip(self.strengths.iter().copied())
    }

    fn gram(&self) -> Vec<f64> {
        gram(self.others[0].len(), self.others.iter().map(Vec::as_slice))
    }

    fn solver(&self, level: Level, objective: Objective) -> Solver {
        Solver::at_level(level, objective, self.others[0].len(), &self.gram())
    }

    /// The row's vector after some `rounds` of training, turned back from the axes.
    fn trained(
        &self,
        level: Level,
        objective: Objective,
        (effort, precision): (Effort, Precision),
        rounds: usize,
    ) -> Vec<f32> {
        let features = self.others[0].len();
        let axes = Axes::of(features, &self.gram());
        let turned = |vectors: &[Vec<f32>]| {
            let padding = vec![0.0; stride(features) - features];
            let mut all =
                Vec::from_iter(vectors.iter().flat_map(|it| [&it[..], &padding].concat()));
            axes.rotate(level, &mut all);
            all
        };
        let (others, mut vector) = (turned(&self.others), turned(&self.others[..1]));
        let others = precision.pack(&others, stride(features));
        for _ in 0..rounds {
            let rows = [Row { columns: &self.columns, strengths: &self.strengths }].into_iter();
            let (others, spreads, vectors) = (&others[..], &axes.spreads[..], &mut vector[..]);
            level.dispatch(Improve {
                objective,
                effort,
                others,
                precision,
                spreads,
                rows,
                vectors,
            });
        }
        assert!(vector[features..].iter().all(|&padding| padding == 0.0));
        let unit = |axis| Vec::from_iter((0..features).map(|at| f32::from(at == axis)));
        (0..features).map(|axis| dot(&turned(&[unit(axis)]), &vector) as f32).collect()
    }

    /// Weighted least squares over every column, by Gauss-Jordan elimination.
    fn plain_solution(&self, objective: Objective) -> Vec<f64> {
        let size = self.others[0].len();
        let mut system = vec![vec![0.0; size + 1]; size];
        let row = Row { columns: &self.columns, strengths: &self.strengths };
        for (column, other) in (0..).zip(&self.others) {
            let (confidence, wanted, counts) = match (objective.feedback, row.strength(column)) {
                (Feedback::Explicit, None) => continue,
                (Feedback::Explicit, Some(rating)) => (1.0, rating, true),
                (Feedback::Implicit { .. }, None) => (1.0, 0.0, false),
                (Feedback::Implicit { alpha }, Some(r)) => {
                    (1.0 + alpha * r.abs(), f32::from(r > 0.0), r > 0.0)
                }
            };
            for (i, equation) in system.iter_mut().enumerate() {
                for (entry, &value) in equation.iter_mut().zip(other.iter().chain([&wanted])) {
                    *entry += f64::from(confidence) * f64::from(other[i]) * f64::from(value);
                }
                equation[i] += f64::from(objective.lambda) * f64::from(counts);
            }
        }
        for i in 0..size {
            let pivot: Vec<f64> = system[i].iter().map(|entry| entry / system[i][i]).collect();
            for equation in &mut system {
                let factor = equation[i];
                equation.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= factor * pivot);
            }
            system[i] = pivot;
        }
        system.iter().map(|equation| equation[size]).collect()
    }
}

#[test]
fn a_row_that_is_too_long_for_the_cache_converges_through_its_sample() {
    let case = Case::new(12, 4000, 3000);
    for (level, objective) in
        Level::tested().flat_map(|level| [(level, IMPLICIT), (level, EXPLICIT)])
    {
        for (steps, trusts_sample) in [(8, false), (1, true)] {
            let effort = Effort { steps, tolerance: 0.01, negligible: 0.0, trusts_sample };
            let vector = case.trained(level, objective, (effort, Precision::Whole), 10);
            assert_close(&vector, &case.plain_solution(objective), 1e-3, level.name());
        }
    }
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f64], tolerance: f64, context: &str) {
    let scale = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert_eq!(actual.len(), expected.len());
    for (&actual, expected) in actual.iter().zip(expected) {
        let error = (f64::from(actual) - expected).abs();
        assert!(error <= tolerance * scale, "{context}: {actual} is not {expected}");
    }
}

fn for_each_case(check: impl Fn(&Case, Level, Objective) -> Vec<f32>) {
    for (features, pairs) in [(1, 1), (3, 7), (10, 140), (17, 8), (33, 21), (70, 9)] {
        let case = Case::new(features, 150, pairs);
        for objective in [IMPLICIT, EXPLICIT] {
            let expected = case.plain_solution(objective);
            for level in Level::tested() {
                let context = format!("{level}, {features} features, {objective:?}");
                assert_close(&check(&case, level, objective), &expected, 1e-4, &context);
            }
        }
    }
}

#[test]
fn a_direct_solve_equals_the_plain_one() {
    for_each_case(|case, level, objective| case.solver(level, objective).solve(case.pairs()));
}

#[test]
fn a_live_solve_iterates_where_that_is_exact_and_factorises_where_it_is_not() {
    for (features, pairs, heaviest) in
        [(24, 1, 1.0), (40, 61, 5.0), (64, 300, 1.0), (64, 30, 1e4), (64, 30, 1e6)]
    {
        let mut case = Case::new(features, 2000, pairs);
        case.strengths[0] = heaviest;
        let (expected, spectrum) =
            (case.plain_solution(IMPLICIT), Spectrum::of(features, &case.gram()));
        let terms = Vec::from_iter(case.pairs().map(|(other, it)| (other, IMPLICIT.term(it))));
        let ridge = terms.iter().map(|(_, term)| term.ridge).sum();
        for level in Level::tested() {
            let iterated =
                spectrum.as_ref().unwrap().solve(level, &terms, ridge, &vec![0.0; features]);
            let solved = case.solver(level, IMPLICIT).solve(case.pairs());
            let context = format!("{level}, {features} features, a strength of {heaviest}");
            assert_eq!(iterated.is_some(), heaviest < 1e6, "{context}");
            // Both methods sum in `f32`, so one huge weight costs them digits.
            let tolerance = f64::from(heaviest * 5e-8).max(1e-4);
            assert_close(&solved, &expected, tolerance, &context);
            iterated.inspect(|iterated| assert_close(iterated, &expected, tolerance, &context));
        }
    }
    let case = Case::new(32, 10, 3);
    let singular = Spectrum::of(32, &case.gram()).unwrap();
    assert_eq!(singular.solve(Level::current(), &[], 0.0, &[1.0; 32]), None);
}

#[test]
fn conjugate_gradient_converges_to_the_plain_solve() {
    for_each_case(|case, level, objective| {
        case.trained(level, objective, (THOROUGH, Precision::Whole), 1)
    });
}

#[test]
fn half_precision_moves_a_solve_by_little() {
    for features in [17, 50, 96, 128] {
        let case = Case::new(features, 300, 200);
        for objective in [IMPLICIT, EXPLICIT] {
            let expected = case.plain_solution(objective);
            for level in Level::tested() {
                let vector = case.trained(level, objective, (THOROUGH, Precision::Half), 1);
                assert_close(&vector, &expected, 0.01, level.name());
            }
        }
    }
}

#[test]
fn halves_round_to_the_nearest_and_pair_the_front_with_the_back() {
    let vector = [1.003, -1.005, 0.0, 2.0];
    assert_eq!(Precision::Half.pack(&vector, 4), [0x3f80_0000, 0xbf81_4000]);
}

#[test]
fn adjusting_with_every_pair_equals_solving_afresh() {
    for_each_case(|case, level, objective| {
        let solver = case.solver(level, objective);
        let (deleted, (changed, now)) = (&case.others[149][..], case.pairs().next().unwrap());
        let solved = solver.solve(case.pairs().skip(1).chain([(changed, -1.0), (deleted, 2.0)]));
        let changes = [
            Change { other: changed, before: Some(-1.0), after: Some(now) },
            Change { other: deleted, before: Some(2.0), after: None },
        ];
        solver.adjust(
            &solved,
            changes,
            case.pairs().map(|(other, strength)| (other, strength, 1.0)),
        )
    });
}

#[test]
fn tiny_factors_are_not_called_singular() {
    let unpenalised = Objective { lambda: 0.0, ..IMPLICIT };
    let mut case = Case::new(8, 40, 5);
    let fold_in =
        |case: &Case| FoldIn::new(true, 8, &case.gram()).step(None, &case.others[0], 1.0).unwrap();
    let magnified =
        |values: Vec<f32>| values.iter().map(|&v| f64::from(v) * 1e4).collect::<Vec<_>>();
    let solve = |case: &Case| case.solver(Level::current(), unpenalised).solve(case.pairs());
    let (folded, solved) = (magnified(fold_in(&case)), magnified(solve(&case)));
    case.others.iter_mut().flatten().for_each(|value| *value *= 1e-4);
    assert_close(&fold_in(&case), &folded, 1e-4, "fold-in");
    assert_close(&solve(&case), &solved, 1e-4, "solve");
}

#[test]
fn fewer_vectors_than_features_still_give_a_solution() {
    let case = Case::new(15, 3, 3);
    let solved =
        case.solver(Level::current(), Objective { lambda: 0.0, ..EXPLICIT }).solve(case.pairs());
    for (other, rating) in case.pairs() {
        assert!((dot(&solved, other) - f64::from(rating)).abs() < 1e-3);
    }
}

#[test]
fn fold_in_moves_an_estimate_to_its_target() {
    // With orthonormal vectors the Gram matrix is the identity, and a step lands on its target.
    let (item, fold_in) = ([0.6, 0.8], FoldIn::new(true, 2, &[1.0, 0.0, 0.0, 1.0]));
    let liked = fold_in.step(None, &item, 1.0).unwrap();
    assert!((dot(&liked, &item) - 0.75).abs() < 1e-6);
    let disliked = fold_in.step(Some(&liked), &item, -3.0).unwrap();
    assert!((dot(&disliked, &item) - 0.1875).abs() < 1e-6);
    assert_eq!(fold_in.step(Some(&[3.0, 4.0]), &item, 1.0), None);
}

#[test]
fn shares_are_balanced_by_pairs_around_a_huge_row() {
    let mut pairs = vec![68; 31];
    pairs[0] = 100_000;
    assert_eq!(balance(&pairs, 4), [0..1, 1..11, 11..21, 21..31]);
    assert_eq!(balance(&[5], 3), [0..1, 1..1, 1..1]);
}
