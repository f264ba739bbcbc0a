//! Writes a forest as PMML, in the layout that Oryx reads.

use engine::Params;
use operators::forest::{Forest, Tree};

use crate::pmml::{Attribute, Writer};
use crate::predictor::{Predictor, Problem, write_nodes};

pub(super) fn write(model: &Predictor<Forest>, problem: &Problem, params: &Params) -> String {
    let mut writer = Writer::start(problem.for_oryx);
    writer.dictionary(&problem.schema, &model.categories);
    let function = if problem.classifies { "classification" } else { "regression" };
    let mining_schema = |writer: &mut Writer| {
        writer.mining_schema(&problem.schema, "importance", &model.importances)
    };
    let write_tree = |writer: &mut Writer, tree: &Tree| {
        let attributes: [Attribute; 3] = [
            ("functionName", &function),
            ("splitCharacteristic", &"binarySplit"),
            ("missingValueStrategy", &"defaultChild"),
        ];
        writer.element("TreeModel", &attributes, |writer| {
            mining_schema(writer);
            write_nodes(writer, problem, &model.categories, tree);
        });
    };
    // The trees' probabilities are averaged. Oryx does the same, but calls it a vote.
    let method = if problem.for_oryx && problem.classifies {
        "weightedMajorityVote"
    } else {
        "weightedAverage"
    };
    match &model.ensemble.trees[..] {
        [only] => write_tree(&mut writer, only),
        trees => writer.element("MiningModel", &[("functionName", &function)], |writer| {
            mining_schema(writer);
            writer.element("Segmentation", &[("multipleModelMethod", &method)], |writer| {
                for (id, tree) in trees.iter().enumerate() {
                    writer.element("Segment", &[("id", &id), ("weight", &tree.weight)], |writer| {
                        writer.empty("True", &[]);
                        write_tree(writer, tree);
                    });
                }
            });
        }),
    }
    writer.extension("maxDepth", params.count("max-depth"));
    writer.extension("maxSplitCandidates", params.count("max-split-candidates"));
    writer.extension("impurity", params.choice("impurity"));
    writer.finish()
}
