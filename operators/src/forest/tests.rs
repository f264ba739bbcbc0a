//! Forests trained on small tables, checked against plain searches and counts.

use std::sync::Arc;

use super::*;
use crate::random::Random;
use crate::team::{self, TeamConfig};

/// Rows whose last value is the target.
pub type Table = Vec<Vec<f64>>;

/// Every `peers`-th row of a table.
pub struct Stripe {
    pub table: Arc<Table>,
    pub worker: usize,
    pub peers: usize,
    pub weight: fn(u64) -> f64,
}

impl TrainingSet for Stripe {
    fn count(&self) -> usize {
        (self.worker..self.table.len()).step_by(self.peers).len()
    }

    fn id(&self, row: usize) -> u64 {
        (row * self.peers + self.worker) as u64
    }

    fn value(&self, row: usize, feature: usize) -> f64 {
        self.table[self.id(row) as usize][feature]
    }

    fn target(&self, row: usize) -> f64 {
        target(&self.table[self.id(row) as usize])
    }

    fn weight(&self, row: usize) -> f64 {
        (self.weight)(self.id(row))
    }
}

pub fn target(row: &[f64]) -> f64 {
    row[row.len() - 1]
}

fn train(table: &Table, features: &[Kind], params: &Params, workers: usize) -> Arc<Forest> {
    train_with(table, features, params, workers, |_| 1.0, usize::MAX)
}

fn train_with(
    table: &Table,
    features: &[Kind],
    params: &Params,
    workers: usize,
    weight: fn(u64) -> f64,
    max_leaves: usize,
) -> Arc<Forest> {
    let (table, features, params) = (Arc::new(table.clone()), features.to_vec(), params.clone());
    let forests = team::execute(TeamConfig::threads(workers), move |team| {
        let rows =
            Stripe { table: table.clone(), worker: team.index(), peers: team.peers(), weight };
        let pending = fit_pruned(team, &rows, &features, &params, max_leaves, |_| {});
        team.wait(pending)
    });
    forests.unwrap().remove(0)
}

fn one_tree(objective: Objective, max_depth: usize) -> Params {
    Params { trees: 1, max_depth, ..Params::new(objective) }
}

fn class_of(forest: &Forest, row: &[f64], classes: usize) -> f64 {
    let mut probabilities = vec![0.0; classes];
    forest.classify(row, &mut probabilities);
    most_probable(&probabilities) as f64
}

pub const MIXED: [Kind; 4] = [Kind::Numeric, Kind::Numeric, Kind::Categorical(6), Kind::Numeric];

/// Three noisy classes that depend on all but the last of [`MIXED`], with some values missing.
pub fn mixed(rows: usize, seed: u64) -> Table {
    let mut random = Random::new(seed);
    let row = |_| {
        let (x, y, category) = (random.below(20), random.below(30), random.below(6));
        let rule = usize::from(x + y > 25) + category % 2;
        let class = if random.unit() < 0.1 { random.below(3) } else { rule };
        let row = [x, y, category, random.below(40)].map(|value| value as f64);
        let row = row.map(|value| if random.unit() < 0.03 { f64::NAN } else { value });
        [&row[..], &[class as f64]].concat()
    };
    (0..rows).map(row).collect()
}

/// The impurity of `targets` times their number, straight from the definitions.
fn impurity(objective: Objective, targets: &[f64]) -> f64 {
    let rows = targets.len() as f64;
    let share = |class: &f64| targets.iter().filter(|&other| other == class).count() as f64 / rows;
    let mean = targets.iter().sum::<f64>() / rows;
    let loss = |target: &f64| match objective {
        Objective::Gini(_) => 1.0 - share(target),
        Objective::Entropy(_) => -share(target).ln(),
        Objective::Variance => (target - mean).powi(2),
    };
    targets.iter().map(loss).sum()
}

fn impurity_apart(objective: Objective, table: &Table, passes: impl Fn(&[f64]) -> bool) -> f64 {
    let side =
        |passed| table.iter().filter(|row| passes(row) == passed).map(|row| target(row)).collect();
    [true, false].map(side).iter().map(|targets: &Vec<f64>| impurity(objective, targets)).sum()
}

/// Asserts that no threshold or subset of [`MIXED`] leaves less impurity than `found` does.
#[track_caller]
pub fn assert_best_split(objective: Objective, table: &Table, found: &Split) {
    let thresholds = [0, 1, 3]
        .into_iter()
        .flat_map(|feature| (0..40).map(move |threshold| (feature, Test::Above(threshold.into()))));
    let subsets =
        (0..64).map(|set| (2, Test::In((0..6).filter(|bit| set >> bit & 1 == 1).collect())));
    let splits = thresholds.chain(subsets).flat_map(|(feature, test)| {
        [false, true].map(|missing_passes| Split {
            feature,
            test: test.clone(),
            missing_passes,
            children: [Node::Leaf(0); 2],
        })
    });
    let left_by = |split: &Split| impurity_apart(objective, table, |row| split.passes(row));
    let (best, found) =
        (splits.map(|split| left_by(&split)).fold(f64::MAX, f64::min), left_by(found));
    assert!((found - best).abs() < 1e-9, "{objective:?}: {found} vs {best}");
}

#[test]
fn a_stump_takes_the_best_of_all_thresholds_and_subsets() {
    for seed in 0..6 {
        let mut table = mixed(60, seed);
        table.iter_mut().for_each(|row| row[4] = f64::from(row[4] > (seed % 2) as f64));
        for objective in [Objective::Gini(2), Objective::Entropy(2), Objective::Variance] {
            let forest = train(&table, &MIXED, &one_tree(objective, 1), 2);
            assert_best_split(objective, &table, &forest.trees[0].splits[0]);
        }
    }
}

#[test]
fn a_classifier_is_the_same_for_any_workers_and_any_way_of_growing() {
    let table = mixed(1500, 1);
    let params = Params { trees: 5, ..Params::new(Objective::Entropy(3)) };
    let expected = train(&table, &MIXED, &params, 1);
    for (workers, subtree_rows) in [(1, 0), (3, 200), (4, 8192)] {
        let forest = train(&table, &MIXED, &Params { subtree_rows, ..params.clone() }, workers);
        assert!(forest == expected, "{workers} workers, subtrees of {subtree_rows} rows");
    }
    assert!(train(&table, &MIXED, &Params { seed: 1, ..params }, 1) != expected);
}

#[test]
fn a_forest_learns_the_rule_and_its_leaves_count_every_row_once() {
    let (table, unseen) = (mixed(2000, 2), mixed(1000, 3));
    let forest = train(&table, &MIXED, &Params::new(Objective::Gini(3)), 3);
    let right = unseen.iter().filter(|row| class_of(&forest, row, 3) == target(row)).count();
    assert!(right > 850, "{right} of 1000");
    let plain_leaves = |tree: &Tree| {
        let mut leaves = vec![Leaf::Classes(Vec::new()); tree.leaves.len()];
        for row in &table {
            leaves[tree.leaf_of(row)].merge(&Leaf::Classes(vec![(target(row) as u32, 1.0)]));
        }
        leaves
    };
    for tree in &forest.trees {
        assert!(tree.leaves == plain_leaves(tree) && tree.depth() <= 8);
    }
    // Such small trees are counted in a table, and the others by a sort.
    for tree in
        &train(&table, &MIXED, &Params { max_depth: 3, ..Params::new(Objective::Gini(3)) }, 2).trees
    {
        assert!(tree.leaves == plain_leaves(tree));
    }
    let importances = forest.importances(4);
    assert!((importances.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    assert!(importances[3] < importances[0].min(importances[1]), "{importances:?}");
}

#[test]
fn identical_rows_make_trees_of_one_leaf() {
    let table = vec![vec![1.0, 2.0, 3.0, 4.0, 0.25]; 5];
    let forest = train(&table, &MIXED, &Params::new(Objective::Variance), 8);
    assert!(forest.trees.iter().all(|tree| tree.leaves == [Leaf::Mean { mean: 0.25, count: 5.0 }]));
    assert_eq!(forest.importances(4), [0.0; 4]);
}

#[test]
fn a_large_offset_does_not_hide_a_small_step() {
    let table: Table = (0..80).map(|x| vec![x.into(), 1e12 + f64::from(x / 40)]).collect();
    let forest = train(&table, &[Kind::Numeric], &one_tree(Objective::Variance, 3), 2);
    assert_eq!([forest.regress(&[39.0]), forest.regress(&[40.0])], [1e12, 1e12 + 1.0]);
}

#[test]
fn one_split_parts_thousands_of_categories() {
    let class = |category: u64| Random::new(4).at(category).below(2) as f64;
    let table: Table = (0..6000).map(|row| vec![(row / 2) as f64, class(row / 2)]).collect();
    let forest = train(&table, &[Kind::Categorical(3000)], &one_tree(Objective::Gini(2), 1), 2);
    assert!(table.iter().all(|row| class_of(&forest, row, 2) == target(row)));
}

#[test]
fn being_missing_can_be_the_signal() {
    let row = |x: u32| if x % 4 == 1 { vec![f64::NAN, 1.0] } else { vec![(x % 5).into(), 0.0] };
    let table: Table = (0..100).map(row).collect();
    for kind in [Kind::Numeric, Kind::Categorical(5)] {
        let forest = train(&table, &[kind], &one_tree(Objective::Entropy(2), 1), 2);
        assert!(table.iter().all(|row| class_of(&forest, row, 2) == target(row)), "{kind:?}");
    }
}

#[test]
fn a_whole_weight_acts_as_so_many_copies_of_the_row() {
    let (table, weight) = (mixed(400, 5), |row| (1 + row % 5) as f64);
    let copies = (0..).zip(&table).flat_map(|(id, row)| vec![row.clone(); weight(id) as usize]);
    let copied: Table = copies.collect();
    for objective in [Objective::Gini(3), Objective::Entropy(3), Objective::Variance] {
        let params = one_tree(objective, 3);
        let weighted = train_with(&table, &MIXED, &params, 3, weight, usize::MAX);
        let [found, due, plain] =
            [weighted, train(&copied, &MIXED, &params, 1), train(&table, &MIXED, &params, 1)];
        let (found, due) = (&found.trees[0], &due.trees[0]);
        assert!(
            found.splits == due.splits && found.leaves != plain.trees[0].leaves,
            "{objective:?}"
        );
        for (found, due) in found.leaves.iter().zip(&due.leaves) {
            assert!(found.count() == due.count() && (found.value(1) - due.value(1)).abs() < 1e-12);
        }
    }
}

#[test]
fn deep_pruned_and_weighted_trees_split_alike_for_any_workers() {
    let classes = mixed(900, 6);
    let mut numbers = classes.clone();
    (0..).zip(&mut numbers).for_each(|(id, row)| row[4] += Random::new(7).at(id).unit());
    let weights: [fn(u64) -> f64; 2] = [|_| 1.0, |row| 0.1 + Random::new(8).at(row).unit()];
    for (table, objective) in [(&classes, Objective::Entropy(3)), (&numbers, Objective::Variance)] {
        for (weight, max_leaves) in weights.into_iter().flat_map(|it| [(it, 60), (it, usize::MAX)])
        {
            let params = Params { trees: 3, max_depth: 60, ..Params::new(objective) };
            let one = train_with(table, &MIXED, &params, 1, weight, max_leaves);
            let params = Params { subtree_rows: 100, ..params };
            let three = train_with(table, &MIXED, &params, 3, weight, max_leaves);
            for (one, three) in one.trees.iter().zip(&three.trees) {
                assert!(one.splits == three.splits, "{objective:?}, {max_leaves} leaves");
                assert!((40..=max_leaves).contains(&one.leaves.len()), "{}", one.leaves.len());
            }
        }
    }
}

#[test]
fn pruning_keeps_a_weak_split_that_leads_to_strong_ones() {
    // The sign of a product shows only after two splits. The third column adds a little.
    let row = |id: u32| {
        let [a, b, c] = [id & 1, id >> 1 & 1, id >> 2 & 1].map(f64::from);
        vec![a, b, c, 10.0 * f64::from(a == b) + 0.2 * a + 0.1 * c]
    };
    let (table, params) = ((0..64).map(row).collect(), one_tree(Objective::Variance, 9));
    let forest = train_with(&table, &[Kind::Numeric; 3], &params, 2, |_| 1.0, 4);
    assert_eq!(forest.trees[0].leaves.len(), 4);
    assert!(table.iter().all(|row| (forest.regress(row) - target(row)).abs() < 0.051));
}

#[test]
fn gains_add_up_to_the_impurity_that_the_leaves_removed() {
    let table = mixed(300, 9);
    for objective in [Objective::Gini(3), Objective::Variance] {
        let forest = train(&table, &MIXED, &one_tree(objective, 4), 1);
        let tree = &forest.trees[0];
        let of = |keep: &dyn Fn(usize) -> bool| {
            let rows = table.iter().filter(|row| keep(tree.leaf_of(row)));
            impurity(objective, &Vec::from_iter(rows.map(|row| target(row))))
        };
        let left: f64 = (0..tree.leaves.len()).map(|leaf| of(&|it| it == leaf)).sum();
        let gains = forest.gains(4);
        assert!((gains.iter().sum::<f64>() - (of(&|_| true) - left)).abs() < 1e-9);
        assert!(gains[3] < gains[2] / 10.0, "{gains:?}");
    }
}
