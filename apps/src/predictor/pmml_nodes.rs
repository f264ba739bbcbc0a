//! Writes a tree's nodes as PMML, in the layout that Oryx reads.

use std::collections::BTreeMap;

use engine::java_number;
use operators::forest::{Leaf, Node, Split, Test, Tree};

use super::problem::Problem;
use crate::pmml::Writer;

/// The root `Node` of a `TreeModel` whose `missingValueStrategy` is `defaultChild`.
pub(crate) fn write_nodes(
    writer: &mut Writer,
    problem: &Problem,
    categories: &[Vec<String>],
    tree: &Tree,
) {
    let nodes = Nodes { problem, categories, tree, counts: tree.split_counts() };
    nodes.write(writer, tree.root(), "r", None);
}

/// Up to this many classes, a leaf also lists those that it has not seen, as some evaluators need.
const MOST_CLASSES_IN_FULL: usize = 64;

/// The parent's split, and whether the rows that come to a node pass it. `None` admits any row.
type Entry<'a> = Option<(&'a Split, bool)>;

struct Nodes<'a> {
    categories: &'a [Vec<String>],
    problem: &'a Problem,
    tree: &'a Tree,
    counts: Vec<f64>,
}

impl Nodes<'_> {
    fn write(&self, writer: &mut Writer, node: Node, id: &str, entry: Entry) {
        let leaf = match node {
            Node::Leaf(leaf) => &self.tree.leaves[leaf as usize],
            Node::Split(at) => {
                let (split, ids) =
                    (&self.tree.splits[at as usize], [format!("{id}-"), format!("{id}+")]);
                let default = &ids[usize::from(split.missing_passes)];
                // Some evaluators prefer a child that is always true to the default one, but Oryx
                // reads no other.
                let rest =
                    (split.missing_passes && !self.problem.for_oryx).then_some((split, false));
                return writer.element(
                    "Node",
                    &[
                        ("id", &id),
                        ("recordCount", &self.counts[at as usize]),
                        ("defaultChild", default),
                    ],
                    |writer| {
                        self.predicate(writer, entry);
                        self.write(writer, split.children[1], &ids[1], Some((split, true)));
                        self.write(writer, split.children[0], &ids[0], rest);
                    },
                );
            }
        };
        let (classes, total) = (&self.categories[self.categories.len() - 1], leaf.count());
        let (score, counts) = match leaf {
            Leaf::Mean { mean, .. } => (java_number(*mean), BTreeMap::new()),
            Leaf::Classes(counts) => {
                let commonest = counts.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1));
                let listed = if classes.len() <= MOST_CLASSES_IN_FULL { classes.len() } else { 0 };
                let zeros = (0..listed as u32).map(|class| (class, 0.0));
                let score = classes[commonest.map_or(0, |it| it.0 as usize)].clone();
                (score, zeros.chain(counts.iter().copied()).collect())
            }
        };
        writer.element(
            "Node",
            &[("id", &id), ("score", &score), ("recordCount", &total)],
            |writer| {
                self.predicate(writer, entry);
                for (class, count) in &counts {
                    writer.empty(
                        "ScoreDistribution",
                        &[
                            ("value", &classes[*class as usize]),
                            ("recordCount", count),
                            ("confidence", &(count / total)),
                        ],
                    );
                }
            },
        );
    }

    fn predicate(&self, writer: &mut Writer, entry: Entry) {
        let Some((Split { feature, test, .. }, passes)) = entry else {
            return writer.empty("True", &[]);
        };
        let field = &self.problem.schema.names[self.problem.schema.active[*feature as usize]];
        let (operator, set) = match test {
            Test::Above(value) => {
                return writer.empty(
                    "SimplePredicate",
                    &[
                        ("field", field),
                        ("operator", &if passes { "greaterThan" } else { "lessOrEqual" }),
                        ("value", &java_number(*value)),
                    ],
                );
            }
            Test::In(set) => (if passes { "isIn" } else { "isNotIn" }, set),
            Test::NotIn(set) => (if passes { "isNotIn" } else { "isIn" }, set),
        };
        writer.element(
            "SimpleSetPredicate",
            &[("field", field), ("booleanOperator", &operator)],
            |writer| {
                let names =
                    set.iter().map(|&code| &self.categories[*feature as usize][code as usize]);
                writer.element("Array", &[("type", &"string"), ("n", &set.len())], |writer| {
                    writer.list(names)
                });
            },
        );
    }
}
