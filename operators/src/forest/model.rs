//! Trees, their leaves, and how a forest predicts.
//!
//! A row is a slice with one number for each feature: the value itself, the index of a category,
//! or NaN where the value is missing or the category unknown.

use serde::{Deserialize, Serialize};

/// A question about one value that is present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// Passed by numbers greater than this one.
    Above(f64),
    /// Passed by these categories, which are in ascending order.
    In(Box<[u32]>),
    /// Passed by all but these categories, which are in ascending order.
    NotIn(Box<[u32]>),
}

/// An inner node: it sends each row to one of two children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The feature that is tested.
    pub feature: u32,
    /// The test.
    pub test: Test,
    /// Whether a missing value goes with those that pass.
    pub missing_passes: bool,
    /// Where rows go that fail, and that pass.
    pub children: [Node; 2],
}

impl Split {
    /// Whether `row` goes to the second child.
    #[inline]
    pub fn passes(&self, row: &[f64]) -> bool {
        let value = row[self.feature as usize];
        match &self.test {
            _ if value.is_nan() => self.missing_passes,
            Test::Above(threshold) => value > *threshold,
            Test::In(set) => set.binary_search(&(value as u32)).is_ok(),
            Test::NotIn(set) => set.binary_search(&(value as u32)).is_err(),
        }
    }
}

/// A place in a [`Tree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    /// An index into [`Tree::splits`].
    Split(u32),
    /// An index into [`Tree::leaves`].
    Leaf(u32),
}

/// What is known of the targets of the rows that reached a leaf. A row counts by its weight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Leaf {
    /// The number of rows of each class that has any, in the order of the classes.
    Classes(Vec<(u32, f64)>),
    /// The mean of a numeric target.
    Mean {
        /// The mean.
        mean: f64,
        /// The number of rows.
        count: f64,
    },
}

impl Leaf {
    /// The number of rows.
    pub fn count(&self) -> f64 {
        match self {
            Leaf::Classes(counts) => counts.iter().map(|(_, count)| count).sum(),
            Leaf::Mean { count, .. } => *count,
        }
    }

    /// Counts rows, each a class below `classes` and a weight.
    pub(super) fn of_classes(classes: usize, rows: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut counts = vec![0.0; classes];
        rows.for_each(|(class, weight)| counts[class as usize] += weight);
        let mut met = Vec::with_capacity(counts.iter().filter(|&&count| count > 0.0).count());
        met.extend((0..).zip(counts).filter(|&(_, count)| count > 0.0));
        Leaf::Classes(met)
    }

    /// The mean, or the share of `class`.
    pub(super) fn value(&self, class: u32) -> f64 {
        match self {
            Leaf::Mean { mean, .. } => *mean,
            Leaf::Classes(counts) => match counts.binary_search_by_key(&class, |it| it.0) {
                Ok(found) if counts[found].1 > 0.0 => counts[found].1 / self.count(),
                _ => 0.0,
            },
        }
    }

    /// The squared distance from the values of `whole`, which holds these rows, times their number.
    fn spread_from(&self, whole: &Leaf) -> f64 {
        let square = |class| (self.value(class) - whole.value(class)).powi(2);
        self.count()
            * match whole {
                Leaf::Classes(counts) => counts.iter().map(|&(class, _)| square(class)).sum(),
                Leaf::Mean { .. } => square(0),
            }
    }

    /// Adds the rows of `other`.
    ///
    /// # Panics
    /// If one leaf counts classes and the other holds a mean.
    pub fn merge(&mut self, other: &Leaf) {
        match (self, other) {
            (Leaf::Classes(counts), Leaf::Classes(more)) => {
                for &(class, count) in more {
                    match counts.binary_search_by_key(&class, |&(class, _)| class) {
                        Ok(found) => counts[found].1 += count,
                        Err(place) => counts.insert(place, (class, count)),
                    }
                }
            }
            (Leaf::Mean { mean, count }, Leaf::Mean { mean: other_mean, count: more }) => {
                if *more > 0.0 {
                    *count += more;
                    *mean += more / *count * (other_mean - *mean);
                }
            }
            _ => panic!("the leaves of one forest are of one kind"),
        }
    }
}

/// A binary decision tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// The inner nodes. Children come before their parent, so the root is the last.
    pub splits: Vec<Split>,
    /// The leaves: one more than there are splits.
    pub leaves: Vec<Leaf>,
    /// The tree's weight in the forest's average.
    pub weight: f64,
}

impl Tree {
    /// Where every row starts.
    pub fn root(&self) -> Node {
        self.splits.len().checked_sub(1).map_or(Node::Leaf(0), |last| Node::Split(last as u32))
    }

    /// Walks down from the root, taking the second child wherever `passes` says so, and returns
    /// the index of the leaf at the end.
    #[inline]
    pub fn descend(&self, mut passes: impl FnMut(&Split) -> bool) -> usize {
        let mut node = self.root();
        loop {
            match node {
                Node::Leaf(leaf) => return leaf as usize,
                Node::Split(split) => {
                    let split = &self.splits[split as usize];
                    node = split.children[usize::from(passes(split))];
                }
            }
        }
    }

    /// The index of the leaf that `row` reaches.
    pub fn leaf_of(&self, row: &[f64]) -> usize {
        self.descend(|split| split.passes(row))
    }

    /// The number of rows that reached each split.
    pub fn split_counts(&self) -> Vec<f64> {
        self.fold(Leaf::count, |failed, passed| failed + passed)
    }

    /// The number of splits on the longest path.
    pub fn depth(&self) -> usize {
        self.fold(|_| 0, |failed, passed| 1 + failed.max(passed)).pop().unwrap_or(0)
    }

    /// A value for each split, made from those of its children.
    fn fold<T: Copy>(&self, of_leaf: impl Fn(&Leaf) -> T, join: impl Fn(T, T) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.splits.len());
        for split in &self.splits {
            let [failed, passed] = split.children.map(|child| match child {
                Node::Split(split) => values[split as usize],
                Node::Leaf(leaf) => of_leaf(&self.leaves[leaf as usize]),
            });
            values.push(join(failed, passed));
        }
        values
    }
}

/// Trees that answer together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forest {
    /// The trees: at least one.
    pub trees: Vec<Tree>,
}

impl Forest {
    /// The weighted average over the trees of each class's share of the leaf that `row` reaches.
    /// `probabilities` has a place for every class.
    pub fn classify(&self, row: &[f64], probabilities: &mut [f64]) {
        probabilities.fill(0.0);
        for tree in &self.trees {
            let leaf = &tree.leaves[tree.leaf_of(row)];
            if let Leaf::Classes(counts) = leaf {
                let rows = leaf.count();
                for &(class, count) in counts {
                    probabilities[class as usize] += tree.weight * (count / rows);
                }
            }
        }
        let weight = self.weight();
        probabilities.iter_mut().for_each(|probability| *probability /= weight);
    }

    /// The weighted average over the trees of the mean of the leaf that `row` reaches.
    pub fn regress(&self, row: &[f64]) -> f64 {
        let terms = self.trees.iter().map(|tree| match tree.leaves[tree.leaf_of(row)] {
            Leaf::Mean { mean, .. } => tree.weight * mean,
            Leaf::Classes(_) => f64::NAN,
        });
        terms.sum::<f64>() / self.weight()
    }

    /// How often each of `features` is used to split, weighted by rows. The values sum to 1, or
    /// are all 0 in a forest without splits.
    pub fn importances(&self, features: usize) -> Vec<f64> {
        importances(&self.trees, features)
    }

    /// For each of `features`, how much the splits on it reduced the squared error of the counted
    /// rows: of their targets, or of their classes as 0 or 1, which is Gini impurity.
    pub fn gains(&self, features: usize) -> Vec<f64> {
        let mut gains = vec![0.0; features];
        for tree in &self.trees {
            let mut merged: Vec<Leaf> = Vec::with_capacity(tree.splits.len());
            for split in &tree.splits {
                let [failed, passed] = split.children.map(|child| match child {
                    Node::Split(split) => &merged[split as usize],
                    Node::Leaf(leaf) => &tree.leaves[leaf as usize],
                });
                let mut both = failed.clone();
                both.merge(passed);
                let gain = failed.spread_from(&both) + passed.spread_from(&both);
                gains[split.feature as usize] += tree.weight * gain;
                merged.push(both);
            }
        }
        gains
    }

    fn weight(&self) -> f64 {
        self.trees.iter().map(|tree| tree.weight).sum()
    }
}

/// As [`Forest::importances`], for any trees.
pub fn importances(trees: &[Tree], features: usize) -> Vec<f64> {
    let mut visits = vec![0.0; features];
    for tree in trees {
        for (split, count) in tree.splits.iter().zip(tree.split_counts()) {
            visits[split.feature as usize] += count;
        }
    }
    let all: f64 = visits.iter().sum();
    visits.iter().map(|visits| if all > 0.0 { visits / all } else { 0.0 }).collect()
}

/// The index of the greatest probability; the lowest one on a tie.
pub fn most_probable(probabilities: &[f64]) -> usize {
    let better = |best: usize, class: usize| probabilities[class] > probabilities[best];
    (1..probabilities.len()).fold(0, |best, class| if better(best, class) { class } else { best })
}
