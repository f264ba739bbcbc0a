//! Reads a tree or a forest from PMML, whoever wrote it.

use std::sync::Arc;

use engine::AppError;
use foldhash::HashMap;
use operators::forest::{Forest, Leaf, MAX_CLASSES, Node, Split, Test, Tree};

use crate::pmml::{self, child, children, unsupported};
use crate::predictor::{Predictor, Problem};
use crate::table::{Fields, Kind};

type Element<'a> = roxmltree::Node<'a, 'a>;

pub(super) fn read(text: &str, problem: &Problem) -> Result<Predictor<Forest>, AppError> {
    let document = pmml::parse(text)?;
    let model = pmml::model(&document)?;
    if !["TreeModel", "MiningModel"].contains(&model.tag_name().name()) {
        return Err(unsupported(format_args!("{}, in the forest app,", model.tag_name().name())));
    }
    let fields = Fields::new(&document, &problem.schema)?;
    let categories = fields.categories();
    let codes = categories.iter().map(|names| names.iter().cloned().zip(0..).collect()).collect();
    let mut reader = Reader { fields, problem, categories, codes, votes: false };
    reader.check(model)?;
    let mut trees = Vec::new();
    if model.tag_name().name() == "TreeModel" {
        trees.push(reader.tree(model, 1.0)?);
    } else {
        let segmentation = child(model, "Segmentation")?;
        let method = segmentation.attribute("multipleModelMethod").unwrap_or_default();
        if !["average", "weightedAverage", "majorityVote", "weightedMajorityVote"].contains(&method)
        {
            return Err(unsupported(format_args!("multipleModelMethod {method}")));
        }
        // Oryx averages probabilities, but labels that a vote.
        let writer = children(document.root_element(), "Header")
            .flat_map(|it| children(it, "Application"))
            .find_map(|it| it.attribute("name"));
        reader.votes = method.ends_with("Vote") && !matches!(writer, Some("Oryx" | "Gemsbok"));
        for segment in children(segmentation, "Segment") {
            let mut parts =
                segment.children().filter(|it| it.is_element()).map(|it| it.tag_name().name());
            if let Some(other) =
                parts.find(|name| !["True", "TreeModel", "Extension"].contains(name))
            {
                return Err(unsupported(format_args!("{other} in a Segment")));
            }
            let weight = pmml::number(segment, "weight")?
                .filter(|_| method.starts_with("weighted"))
                .unwrap_or(1.0);
            let tree = child(segment, "TreeModel")?;
            reader.check(tree)?;
            trees.push(reader.tree(tree, weight.clamp(0.0, 1e100))?);
        }
    }
    if trees.iter().all(|tree| tree.weight == 0.0)
        || reader.categories[reader.categories.len() - 1].len() > MAX_CLASSES
    {
        return Err(AppError::new(format_args!(
            "the model needs a tree with a weight, and at most {MAX_CLASSES} classes"
        )));
    }
    let mut predictor = Predictor::new(Arc::new(Forest { trees }), Arc::new(reader.categories));
    let mut given = Vec::new();
    for (place, field) in reader.fields.mining_fields(model)? {
        let importance = pmml::number(field, "importance")?;
        given.extend(
            importance.filter(|_| place < predictor.importances.len()).map(|it| (place, it)),
        );
    }
    // Importances in the document are kept, however they were measured.
    if !given.is_empty() {
        predictor.importances.fill(0.0);
        given.into_iter().for_each(|(place, importance)| predictor.importances[place] = importance);
    }
    Ok(predictor)
}

struct Reader<'a> {
    fields: Fields<'a>,
    problem: &'a Problem,
    /// The dictionary's, and then any others that the trees name.
    categories: Vec<Vec<String>>,
    codes: Vec<HashMap<String, u32>>,
    /// Whether a tree gives all its weight to one class.
    votes: bool,
}

impl<'a> Reader<'a> {
    fn check(&self, model: Element<'a>) -> Result<(), AppError> {
        let due = if self.problem.classifies { "classification" } else { "regression" };
        if let Some(other) = model.attribute("functionName").filter(|name| *name != due) {
            return Err(AppError::new(format_args!(
                "the model is for {other}, but the target's type asks for {due}"
            )));
        }
        if self
            .fields
            .mining_fields(model)?
            .iter()
            .any(|(_, field)| field.has_attribute("missingValueReplacement"))
        {
            return Err(unsupported("missingValueReplacement, in a tree,"));
        }
        let mut changes = children(model, "Targets")
            .flat_map(|it| children(it, "Target"))
            .flat_map(|target| target.attributes());
        changes
            .find(|it| !["field", "optype"].contains(&it.name()))
            .map_or(Ok(()), |it| Err(unsupported(format_args!("Target with {}", it.name()))))
    }

    fn tree(&mut self, model: Element<'a>, weight: f64) -> Result<Tree, AppError> {
        if let Some(strategy @ ("weightedConfidence" | "aggregateNodes")) =
            model.attribute("missingValueStrategy")
        {
            return Err(unsupported(format_args!("missingValueStrategy {strategy}")));
        }
        let mut tree = Tree { splits: Vec::new(), leaves: Vec::new(), weight };
        self.node(child(model, "Node")?, &mut tree).map(|_| tree)
    }

    /// Several children become a chain of splits. The last takes every row that the others leave.
    fn node(&mut self, node: Element<'a>, tree: &mut Tree) -> Result<Node, AppError> {
        let mut branches: Vec<_> = children(node, "Node").collect();
        let is_always = |branch: Element| children(branch, "True").next().is_some();
        // Oryx's readers take a pair of children in either order.
        if branches.len() == 2
            && is_always(branches[0])
            && branches[1].attribute("id").is_some_and(|id| id.ends_with('+'))
        {
            branches.reverse();
        }
        branches.truncate(
            branches
                .iter()
                .position(|&branch| is_always(branch))
                .map_or(usize::MAX, |first| first + 1),
        );
        let Some(&last) = branches.last() else { return self.leaf(node, tree) };
        // A compact tree leaves the rows that pass no test with the parent's own score.
        let keeps_rest = !is_always(last)
            && node.has_attribute("score")
            && !(branches.len() > 1 && node.has_attribute("defaultChild"));
        let mut rest = if keeps_rest {
            self.leaf(node, tree)?
        } else {
            branches.pop();
            (!is_always(last)).then(|| self.test(last)).transpose()?;
            self.node(last, tree)?
        };
        for branch in branches.into_iter().rev() {
            let ((feature, test, is_negated), taken) =
                (self.test(branch)?, self.node(branch, tree)?);
            let is_default = branch.has_attribute("id")
                && branch.attribute("id") == node.attribute("defaultChild");
            let children = if is_negated { [taken, rest] } else { [rest, taken] };
            tree.splits.push(Split {
                feature,
                test,
                missing_passes: is_default != is_negated,
                children,
            });
            rest = Node::Split(tree.splits.len() as u32 - 1);
        }
        Ok(rest)
    }

    /// A branch's predicate as a feature, a test, and whether rows that fail the test take the branch.
    fn test(&mut self, branch: Element<'a>) -> Result<(u32, Test, bool), AppError> {
        let predicate = branch
            .children()
            .find(|it| it.is_element() && it.tag_name().name() != "Extension")
            .unwrap_or(branch);
        let kind = predicate.tag_name().name();
        if !["SimplePredicate", "SimpleSetPredicate"].contains(&kind) {
            return Err(unsupported(format_args!("{kind}, as a node's predicate,")));
        }
        let (place, entry) = self.fields.predictor(predicate)?;
        let operator = predicate
            .attribute("operator")
            .or(predicate.attribute("booleanOperator"))
            .unwrap_or_default();
        let is_numeric =
            self.problem.schema.kinds[self.problem.schema.active[place]] == Kind::Numeric;
        let (test, is_negated) = match (operator, is_numeric) {
            ("isMissing" | "isNotMissing", _) => {
                return Err(unsupported(format_args!("operator {operator}")));
            }
            ("greaterThan" | "lessOrEqual" | "greaterOrEqual" | "lessThan", true) => {
                let mut value = pmml::number(predicate, "value")?
                    .ok_or_else(|| AppError::new("a SimplePredicate lacks its value"))?;
                let is_single = entry.attribute("dataType") == Some("float") && value.abs() < 1e38;
                if is_single && entry.attribute("name") == predicate.attribute("field") {
                    value = (value as f32).into();
                }
                let value = if matches!(operator, "greaterOrEqual" | "lessThan") {
                    value.next_down().max(f64::MIN)
                } else {
                    value
                };
                (
                    Test::Above(if is_single { above_in_single_precision(value) } else { value }),
                    operator.starts_with("less"),
                )
            }
            ("equal" | "notEqual" | "isIn" | "isNotIn", false) => {
                let names = match predicate.attribute("value") {
                    Some(only) => vec![only.to_owned()],
                    None => pmml::list(child(predicate, "Array")?),
                };
                let set = std::collections::BTreeSet::from_iter(
                    names.iter().map(|name| self.code(place, name)),
                )
                .into_iter()
                .collect();
                (
                    if matches!(operator, "equal" | "isIn") {
                        Test::In(set)
                    } else {
                        Test::NotIn(set)
                    },
                    false,
                )
            }
            _ => {
                return Err(unsupported(format_args!(
                    "operator {operator}, on a {} field,",
                    if is_numeric { "numeric" } else { "categorical" }
                )));
            }
        };
        Ok((place as u32, test, is_negated))
    }

    fn leaf(&mut self, node: Element<'a>, tree: &mut Tree) -> Result<Node, AppError> {
        let rows = pmml::number(node, "recordCount")?.filter(|&count| count > 0.0).unwrap_or(1.0);
        let lacking = || AppError::new("a leaf has no score");
        let (target, mut counts) =
            (self.categories.len() - 1, std::collections::BTreeMap::<u32, f64>::new());
        tree.leaves.push(if self.problem.classifies {
            for share in children(node, "ScoreDistribution")
                .filter(|_| !(self.votes && node.has_attribute("score")))
                .collect::<Vec<_>>()
            {
                let count = pmml::number(share, "probability")?
                    .map(|it| it * rows)
                    .or(pmml::number(share, "recordCount")?);
                let class = self.code(target, share.attribute("value").ok_or_else(lacking)?);
                counts.extend(
                    count
                        .filter(|count| (f64::MIN_POSITIVE..1e100).contains(count))
                        .map(|count| (class, count)),
                );
            }
            if counts.is_empty() {
                counts
                    .insert(self.code(target, node.attribute("score").ok_or_else(lacking)?), rows);
            }
            Leaf::Classes(counts.into_iter().collect())
        } else {
            Leaf::Mean { mean: pmml::number(node, "score")?.ok_or_else(lacking)?, count: rows }
        });
        Ok(Node::Leaf(tree.leaves.len() as u32 - 1))
    }

    fn code(&mut self, place: usize, name: &str) -> u32 {
        *self.codes[place].entry(name.to_owned()).or_insert_with(|| {
            self.categories[place].push(name.to_owned());
            self.categories[place].len() as u32 - 1
        })
    }
}

/// The threshold above which a number, once rounded to `f32`, is above `value`.
fn above_in_single_precision(value: f64) -> f64 {
    let rounded = value as f32;
    let below = if f64::from(rounded) > value { rounded.next_down() } else { rounded };
    f64::from(below).midpoint(below.next_up().into())
}
