//! Writes a booster as PMML: a sum of trees, or for classes a chain of such sums and their link.

use std::collections::BTreeSet;

use operators::boost::{Booster, Loss};
use operators::forest::Tree;

use crate::pmml::{Attribute, Writer};
use crate::predictor::{Predictor, Problem, write_nodes};

const REGRESSION: Attribute = ("functionName", &"regression");
const CLASSIFICATION: Attribute = ("functionName", &"classification");

pub(super) fn write(model: &Predictor<Booster>, problem: &Problem) -> String {
    let (mut writer, document) = (Writer::start(false), Document { model, problem });
    writer.dictionary(&problem.schema, &model.categories);
    let function = if problem.classifies { CLASSIFICATION } else { REGRESSION };
    writer.element("MiningModel", &[function], |writer| {
        writer.mining_schema(&problem.schema, "importance", &model.importances);
        if problem.classifies { document.chain(writer) } else { document.sum(writer, 0) }
    });
    writer.finish()
}

struct Document<'a> {
    model: &'a Predictor<Booster>,
    problem: &'a Problem,
}

impl Document<'_> {
    /// The segments that add up to one output's margin. The first is a lone leaf with its base.
    fn sum(&self, writer: &mut Writer, output: usize) {
        let Booster { base, trees, .. } = &*self.model.ensemble;
        let attributes: [Attribute; 2] = [REGRESSION, ("missingValueStrategy", &"defaultChild")];
        writer.element("Segmentation", &[("multipleModelMethod", &"sum")], |writer| {
            segment(writer, "TreeModel", &[REGRESSION], |writer| {
                self.inputs(writer, []);
                writer.element("Node", &[("score", &base[output])], |it| it.empty("True", &[]));
            });
            for tree in trees.iter().skip(output).step_by(base.len()) {
                segment(writer, "TreeModel", &attributes, |writer| {
                    self.inputs(writer, [tree]);
                    write_nodes(writer, self.problem, &self.model.categories, tree);
                });
            }
        });
    }

    fn chain(&self, writer: &mut Writer) {
        let (booster, margins) = (&self.model.ensemble, self.margin_names());
        writer.element("Segmentation", &[("multipleModelMethod", &"modelChain")], |writer| {
            for (output, name) in margins.iter().enumerate() {
                segment(writer, "MiningModel", &[REGRESSION], |writer| {
                    self.inputs(writer, &booster.trees);
                    let field: [Attribute; 4] = [
                        ("name", name),
                        ("optype", &"continuous"),
                        ("dataType", &"double"),
                        ("isFinalResult", &false),
                    ];
                    writer.element("Output", &[], |writer| writer.empty("OutputField", &field));
                    self.sum(writer, output);
                });
            }
            self.link(writer, &margins);
        });
    }

    /// The softmax of the margins. Of two classes, the first has none, which counts as 0.
    fn link(&self, writer: &mut Writer, margins: &[String]) {
        let schema = &self.problem.schema;
        let attributes: [Attribute; 2] = [CLASSIFICATION, ("normalizationMethod", &"softmax")];
        segment(writer, "RegressionModel", &attributes, |writer| {
            writer.element("MiningSchema", &[], |writer| {
                for name in schema.target.iter().map(|&column| &schema.names[column]) {
                    writer.empty("MiningField", &[("name", name), ("usageType", &"predicted")]);
                }
                margins.iter().for_each(|name| writer.empty("MiningField", &[("name", name)]));
            });
            let without = usize::from(self.model.ensemble.loss == Loss::Logistic);
            for (place, class) in self.model.classes().iter().enumerate() {
                let table: [Attribute; 2] = [("intercept", &0), ("targetCategory", class)];
                writer.element("RegressionTable", &table, |writer| {
                    if let Some(output) = place.checked_sub(without) {
                        let term: [Attribute; 2] =
                            [("name", &margins[output]), ("coefficient", &1)];
                        writer.empty("NumericPredictor", &term);
                    }
                });
            }
        });
    }

    /// The `MiningSchema` of the columns that `trees` test, and of the first, since it may not be empty.
    fn inputs<'t>(&self, writer: &mut Writer, trees: impl IntoIterator<Item = &'t Tree>) {
        let schema = &self.problem.schema;
        let splits = trees.into_iter().flat_map(|tree| &tree.splits);
        writer.element("MiningSchema", &[], |writer| {
            for feature in
                BTreeSet::from_iter(splits.map(|split| split.feature as usize).chain([0]))
            {
                writer.empty("MiningField", &[("name", &schema.names[schema.active[feature]])]);
            }
        });
    }

    /// A name for each output that no column has.
    fn margin_names(&self) -> Vec<String> {
        let mut prefix = String::from("margin_");
        while self.problem.schema.names.iter().any(|name| name.starts_with(&prefix)) {
            prefix.push('_');
        }
        (0..self.model.ensemble.base.len()).map(|output| format!("{prefix}{output}")).collect()
    }
}

fn segment(
    writer: &mut Writer,
    model: &str,
    attributes: &[Attribute],
    content: impl FnOnce(&mut Writer),
) {
    writer.element("Segment", &[], |writer| {
        writer.empty("True", &[]);
        writer.element(model, attributes, content);
    });
}
