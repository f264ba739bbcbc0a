//! Each feature's contribution to one prediction: the Shapley values of path-dependent TreeSHAP
//! (Lundberg et al. 2018), where an unknown feature sends a row both ways, as the counted rows went.
//!
//! On the way to a leaf, let `z` be the share of rows that a feature's tests let through, and `o`
//! be 1 if they let this row through. The feature's part in the leaf's value is `o - z` times the
//! integral from 0 to 1 of the product of `z + (o - z) t` over the other features. That is a
//! polynomial, so a few Gauss-Legendre points give it exactly, and one walk serves every leaf. A
//! tree costs its nodes times its depth, where the paper's algorithm takes the depth squared.

use std::f64::consts::PI;

use super::model::{Node, Tree};

/// The most quadrature points. They are exact for twice as many distinct features on one path,
/// which only an imported tree can exceed.
const MAX_POINTS: usize = 64;

/// How one row's output comes about: it is the base plus the contributions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The row's own output.
    pub output: f64,
    /// The mean output of the rows that the leaves count.
    pub base: f64,
    /// One for each feature.
    pub contributions: Vec<f64>,
}

/// Explains the predictions of some trees, as their leaves are now.
pub struct Explainer<'a> {
    trees: &'a [Tree],
    features: usize,
    /// For each tree: how many rows reached each split, and how many points it needs.
    shapes: Vec<(Vec<f64>, usize)>,
    /// The quadrature rule for each number of points; empty where no tree needs it.
    rules: Vec<Quadrature>,
}

impl<'a> Explainer<'a> {
    /// Prepares for rows of `features` values, in time proportional to the trees' size.
    pub fn new(trees: &'a [Tree], features: usize) -> Self {
        let points = |tree: &Tree| tree.depth().min(features).div_ceil(2).clamp(1, MAX_POINTS);
        let shapes = Vec::from_iter(trees.iter().map(|tree| (tree.split_counts(), points(tree))));
        let is_needed = |count| shapes.iter().any(|&(_, points)| points == count);
        let rule =
            |count| if is_needed(count) { Quadrature::new(count) } else { Quadrature::default() };
        Self { trees, features, rules: (0..=MAX_POINTS).map(rule).collect(), shapes }
    }

    /// Explains the sum over the trees of `factors[tree]` times the value of the leaf that `row`
    /// reaches: its mean, or its share of `class`.
    pub fn explain(&self, row: &[f64], class: usize, factors: &[f64]) -> Explanation {
        let mut walk = Walk {
            row,
            class: class as u32,
            base: 0.0,
            contributions: vec![0.0; self.features],
            paths: vec![Path { share: 1.0, is_followed: true }; self.features],
            products: Vec::new(),
            sums: Vec::new(),
            steps: Vec::new(),
        };
        let mut output = 0.0;
        for ((tree, (counts, points)), &factor) in self.trees.iter().zip(&self.shapes).zip(factors)
        {
            if factor != 0.0 {
                output += factor * tree.leaves[tree.leaf_of(row)].value(class as u32);
                walk.tree(tree, counts, &self.rules[*points], factor);
            }
        }
        Explanation { output, base: walk.base, contributions: walk.contributions }
    }
}

/// The points and weights of Gauss-Legendre quadrature from 0 to 1.
#[derive(Default)]
struct Quadrature {
    points: Vec<f64>,
    weights: Vec<f64>,
}

impl Quadrature {
    fn new(count: usize) -> Self {
        let degree = count as f64;
        // The Legendre polynomial and its slope.
        let legendre = |x: f64| {
            let next = |(before, last), k: f64| {
                (last, ((2.0 * k + 1.0) * x * last - k * before) / (k + 1.0))
            };
            let (before, last) = (1..count).map(|k| k as f64).fold((1.0, x), next);
            (last, degree * (x * last - before) / (x * x - 1.0))
        };
        let point = |index: usize| {
            let guess = (PI * (index as f64 + 0.75) / (degree + 0.5)).cos();
            let root = (0..8).fold(guess, |x, _| x - legendre(x).0 / legendre(x).1);
            ((1.0 + root) / 2.0, 1.0 / ((1.0 - root * root) * legendre(root).1.powi(2)))
        };
        let (points, weights) = (0..count).map(point).unzip();
        Self { points, weights }
    }
}

/// What one feature's tests do on the way to a node: `z` and `o`.
#[derive(Clone, Copy)]
struct Path {
    share: f64,
    is_followed: bool,
}

impl Path {
    #[inline]
    fn term(self, t: f64) -> f64 {
        self.share + (f64::from(self.is_followed) - self.share) * t
    }

    /// `o - z` over the term, which takes the feature out of a product again.
    #[inline]
    fn slope(self, t: f64) -> f64 {
        if self.is_followed { (1.0 - self.share) / self.term(t) } else { 1.0 / (t - 1.0) }
    }
}

/// An entry of the walk's explicit stack, since an imported tree may be too deep for recursion.
enum Step {
    /// `test` is what the parent's split does, and `reach` the share of all rows that come here.
    Enter {
        node: Node,
        feature: usize,
        test: Path,
        reach: f64,
    },
    Leave {
        feature: usize,
        before: Path,
    },
}

struct Walk<'a> {
    row: &'a [f64],
    class: u32,
    base: f64,
    contributions: Vec<f64>,
    paths: Vec<Path>,
    /// For each node from the root to here, at each point: the product of the features' terms.
    products: Vec<f64>,
    /// In the same layout: the sum of value times product over the leaves visited below the node.
    sums: Vec<f64>,
    steps: Vec<Step>,
}

impl Walk<'_> {
    fn tree(&mut self, tree: &Tree, counts: &[f64], rule: &Quadrature, factor: f64) {
        let width = rule.points.len();
        self.products.clear();
        self.products.resize(width, 1.0);
        self.sums.clear();
        self.sums.resize(width, 0.0);
        let (mut top, mut next) = (0, Some((tree.root(), 1.0)));
        loop {
            match next.take() {
                Some((Node::Leaf(leaf), reach)) => {
                    let value = factor * tree.leaves[leaf as usize].value(self.class);
                    self.base += reach * value;
                    let pairs = self.sums[top..][..width].iter_mut().zip(&self.products[top..]);
                    pairs.for_each(|(sum, product)| *sum = value * product);
                }
                Some((Node::Split(split), reach)) => self.branch(tree, counts, split, reach),
                None => {}
            }
            match self.steps.pop() {
                Some(Step::Enter { node, feature, test, reach }) => {
                    self.enter(top, rule, feature, test);
                    (top, next) = (top + width, Some((node, reach)));
                }
                Some(Step::Leave { feature, before }) => {
                    top -= width;
                    self.leave(top, rule, feature, before);
                }
                None => return,
            }
        }
    }

    #[inline]
    fn branch(&mut self, tree: &Tree, counts: &[f64], at: u32, reach: f64) {
        let (split, all) = (&tree.splits[at as usize], counts[at as usize]);
        let taken = usize::from(split.passes(self.row));
        for (side, node) in split.children.into_iter().enumerate() {
            let count = match node {
                Node::Split(split) => counts[split as usize],
                Node::Leaf(leaf) => tree.leaves[leaf as usize].count(),
            };
            let share = if all > 0.0 && all.is_finite() { count / all } else { 0.5 };
            let (feature, test) =
                (split.feature as usize, Path { share, is_followed: side == taken });
            self.steps.push(Step::Enter { node, feature, test, reach: reach * share });
        }
    }

    #[inline]
    fn enter(&mut self, parent: usize, rule: &Quadrature, feature: usize, test: Path) {
        let (width, before) = (rule.points.len(), self.paths[feature]);
        let is_followed = before.is_followed && test.is_followed;
        let after = Path { share: before.share * test.share, is_followed };
        if self.products.len() < parent + 2 * width {
            self.products.resize(parent + 2 * width, 0.0);
            self.sums.resize(parent + 2 * width, 0.0);
        }
        let (above, below) = self.products[parent..][..2 * width].split_at_mut(width);
        let pairs = below.iter_mut().zip(&*above);
        if before.is_followed {
            for ((below, above), &t) in pairs.zip(&rule.points) {
                *below = above * after.term(t) / before.term(t);
            }
        } else {
            pairs.for_each(|(below, above)| *below = above * test.share);
        }
        self.sums[parent + width..][..width].fill(0.0);
        self.paths[feature] = after;
        self.steps.push(Step::Leave { feature, before });
    }

    /// Where a feature is tested again, the later test takes back what the earlier one gave.
    #[inline]
    fn leave(&mut self, parent: usize, rule: &Quadrature, feature: usize, before: Path) {
        let (width, after) =
            (rule.points.len(), std::mem::replace(&mut self.paths[feature], before));
        let (above, below) = self.sums[parent..][..2 * width].split_at_mut(width);
        if before.is_followed {
            for ((sum, &t), weight) in below.iter().zip(&rule.points).zip(&rule.weights) {
                self.contributions[feature] += weight * sum * (after.slope(t) - before.slope(t));
            }
        }
        above.iter_mut().zip(&*below).for_each(|(above, below)| *above += below);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forest::{Leaf, Split, Test};
    use crate::random::Random;

    const FEATURES: usize = 6;

    /// Odd features are categories. Some leaves count no row.
    fn grow(tree: &mut Tree, depth: usize, classifies: bool, random: &mut Random) -> Node {
        if depth == 0 || random.unit() < 0.2 {
            let count = random.below(6) as f64;
            tree.leaves.push(match classifies {
                true => Leaf::Classes(vec![(random.below(2) as u32, count), (2, 1.0)]),
                false => Leaf::Mean { mean: 10.0 * random.unit() - 3.0, count },
            });
            return Node::Leaf(tree.leaves.len() as u32 - 1);
        }
        let children = [(); 2].map(|()| grow(tree, depth - 1, classifies, random));
        let (feature, set) = (random.below(FEATURES) as u32, random.below(16));
        let set = (0..4).filter(|bit| set >> bit & 1 == 1).collect();
        let test = match (feature % 2, random.below(2)) {
            (0, _) => Test::Above(4.0 * random.unit()),
            (_, 0) => Test::In(set),
            _ => Test::NotIn(set),
        };
        tree.splits.push(Split { feature, test, missing_passes: random.below(2) == 0, children });
        Node::Split(tree.splits.len() as u32 - 1)
    }

    fn rows(tree: &Tree, node: Node) -> f64 {
        match node {
            Node::Leaf(leaf) => tree.leaves[leaf as usize].count(),
            Node::Split(at) => {
                tree.splits[at as usize].children.map(|it| rows(tree, it)).iter().sum()
            }
        }
    }

    /// The tree's mean value when only the features in the bits of `known` are known.
    fn expected(tree: &Tree, node: Node, row: &[f64], known: usize) -> f64 {
        let split = match node {
            Node::Leaf(leaf) => return tree.leaves[leaf as usize].value(1),
            Node::Split(at) => &tree.splits[at as usize],
        };
        let values = split.children.map(|child| expected(tree, child, row, known));
        match split.children.map(|child| rows(tree, child)) {
            _ if known >> split.feature & 1 == 1 => values[usize::from(split.passes(row))],
            [0.0, 0.0] => values[0].midpoint(values[1]),
            [failed, passed] => (failed * values[0] + passed * values[1]) / (failed + passed),
        }
    }

    #[test]
    fn contributions_are_the_shapley_values_over_all_subsets() {
        let factorial = |n: usize| (1..=n).product::<usize>() as f64;
        for seed in 0..120 {
            let mut random = Random::new(seed);
            let trees = [(); 2].map(|()| {
                let mut tree = Tree { splits: Vec::new(), leaves: Vec::new(), weight: 1.0 };
                grow(&mut tree, seed as usize % 8, seed % 3 == 0, &mut random);
                tree
            });
            let row = [(); FEATURES].map(|()| [0.0, 1.0, 2.0, 3.0, f64::NAN][random.below(5)]);
            let factors = [0.25, -2.0];
            let worth = Vec::from_iter((0..1 << FEATURES).map(|known| {
                let values = trees.iter().map(|tree| expected(tree, tree.root(), &row, known));
                values.zip(factors).map(|(value, factor)| value * factor).sum::<f64>()
            }));
            let Explanation { output, base, contributions } =
                Explainer::new(&trees, FEATURES).explain(&row, 1, &factors);
            assert!((base - worth[0]).abs() < 1e-11, "seed {seed}");
            assert!((output - worth[worth.len() - 1]).abs() < 1e-11, "seed {seed}");
            for (feature, found) in contributions.iter().enumerate() {
                let others = (0..worth.len()).filter(|known| known >> feature & 1 == 0);
                let gains = others.map(|known| {
                    let size = known.count_ones() as usize;
                    let orders = factorial(size) * factorial(FEATURES - 1 - size);
                    orders / factorial(FEATURES) * (worth[known | 1 << feature] - worth[known])
                });
                let due: f64 = gains.sum();
                assert!((found - due).abs() < 1e-11, "seed {seed}, {feature}: {found} vs {due}");
            }
        }
    }

    #[test]
    fn every_rule_integrates_its_highest_power() {
        for count in 1..=MAX_POINTS {
            let Quadrature { points, weights } = Quadrature::new(count);
            let terms = points.iter().zip(weights).map(|(t, w)| w * t.powi(2 * count as i32 - 1));
            assert!((terms.sum::<f64>() * 2.0 * count as f64 - 1.0).abs() < 1e-11, "{count}");
        }
    }
}
