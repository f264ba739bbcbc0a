//! Writes the model as a PMML `ClusteringModel`.

use engine::{AppError, Artifacts};

use super::KMeans;
use super::clusters::{Cluster, Clusters};
use super::encoding::Column;
use crate::pmml::{Attribute, Writer};
use crate::table::Schema;

pub(super) fn write(model: &Clusters, app: &KMeans, out: &mut Artifacts) -> Result<(), AppError> {
    let (schema, columns) = (&app.schema, model.encoding.columns());
    let fields = field_names(columns, schema);
    let replacement = |column: &Column| match column.categories {
        None => model.replacements[column.span.start],
        Some(_) => f64::NAN,
    };
    let mut writer = Writer::start(app.for_oryx);
    // With no categories listed, an unseen one is valid, and counts among the others.
    writer.dictionary(schema, &[]);
    let attributes: [Attribute; 3] = [
        ("functionName", &"clustering"),
        ("modelClass", &"centerBased"),
        ("numberOfClusters", &model.all.len()),
    ];
    writer.element("ClusteringModel", &attributes, |writer| {
        let replacements = Vec::from_iter(columns.iter().map(replacement));
        writer.mining_schema(schema, "missingValueReplacement", &replacements);
        if !model.encoding.is_numeric() {
            writer.element("LocalTransformations", &[], |writer| {
                for (column, (name, _)) in columns.iter().zip(schema.columns()) {
                    indicators(writer, name, column, &fields, &model.replacements);
                }
            });
        }
        writer.element("ComparisonMeasure", &[("kind", &"distance")], |writer| {
            writer.empty("squaredEuclidean", &[])
        });
        for (field, weight) in fields.iter().zip(model.metric.weights()) {
            writer.empty(
                "ClusteringField",
                &[("field", field), ("isCenterField", &true), ("fieldWeight", weight)],
            );
        }
        for Cluster { id, size, center } in &model.all {
            writer.element("Cluster", &[("id", id), ("size", size)], |writer| {
                let values = center.iter().copied().map(engine::java_number);
                writer.element("Array", &[("type", &"real"), ("n", &center.len())], |writer| {
                    writer.list(values)
                });
            });
        }
    });
    out.file("model.pmml", writer.finish().as_bytes())
}

/// A name for each coordinate. An indicator's is no column's, and no other indicator's.
fn field_names(columns: &[Column], schema: &Schema) -> Vec<String> {
    let mut taken = foldhash::HashSet::from_iter(schema.names.iter().cloned());
    let mut fields = Vec::new();
    for (column, (name, _)) in columns.iter().zip(schema.columns()) {
        let Some(categories) = &column.categories else {
            fields.push(name.to_owned());
            continue;
        };
        for category in categories.iter().map(String::as_str).chain(["(other)"]) {
            let mut field = format!("{name}={category}");
            while !taken.insert(field.clone()) {
                field.push('_');
            }
            fields.push(field);
        }
    }
    fields
}

/// The derived fields of a categorical column. The last is 1 less the sum of the others.
fn indicators(writer: &mut Writer, name: &str, column: &Column, fields: &[String], shares: &[f64]) {
    let Some(categories) = &column.categories else { return };
    let mut derive = |at: usize, content: &dyn Fn(&mut Writer)| {
        let attributes: [Attribute; 3] =
            [("name", &fields[at]), ("optype", &"continuous"), ("dataType", &"double")];
        writer.element("DerivedField", &attributes, content);
    };
    for (category, at) in categories.iter().zip(column.span.clone()) {
        let attributes: [Attribute; 3] =
            [("field", &name), ("value", category), ("mapMissingTo", &shares[at])];
        derive(at, &|writer| writer.empty("NormDiscrete", &attributes));
    }
    let one = |writer: &mut Writer| {
        writer.element("Constant", &[("dataType", &"double")], |writer| writer.list(["1"]))
    };
    let named = &fields[column.span.start..column.span.end - 1];
    derive(column.span.end - 1, &|writer| match named {
        [] => one(writer),
        _ => writer.element("Apply", &[("function", &"-")], |writer| {
            one(writer);
            writer.element("Apply", &[("function", &"sum")], |writer| {
                named.iter().for_each(|field| writer.empty("FieldRef", &[("field", field)]))
            });
        }),
    });
}
