//! The PMML document of a model.

use operators::als::Feedback;

use super::settings::Recipe;
use crate::ids::Names;
use crate::pmml::Writer;

/// Oryx's document: the hyperparameters and the ids, without the vectors.
pub(super) fn to_pmml(
    recipe: &Recipe,
    users: Option<&Names>,
    items: &Names,
    for_oryx: bool,
) -> String {
    let mut writer = Writer::start(for_oryx);
    // The schema demands a dictionary with a field.
    writer.element("DataDictionary", &[("numberOfFields", &2)], |writer| {
        for name in ["user", "item"] {
            writer.empty(
                "DataField",
                &[("name", &name), ("optype", &"categorical"), ("dataType", &"string")],
            );
        }
    });
    writer.extension("X", "X/");
    writer.extension("Y", "Y/");
    writer.extension("features", recipe.features);
    writer.extension("lambda", engine::java_number(recipe.objective.lambda));
    writer.extension("implicit", recipe.objective.is_implicit());
    if let Feedback::Implicit { alpha } = recipe.objective.feedback {
        writer.extension("alpha", engine::java_number(alpha));
    }
    writer.extension("logStrength", recipe.epsilon.is_some());
    recipe
        .epsilon
        .into_iter()
        .for_each(|epsilon| writer.extension("epsilon", engine::java_number(epsilon)));
    for (name, ids) in users.map(|ids| ("XIDs", ids)).into_iter().chain([("YIDs", items)]) {
        writer.element("Extension", &[("name", &name)], |writer| writer.list(ids.iter()));
    }
    writer.finish()
}
