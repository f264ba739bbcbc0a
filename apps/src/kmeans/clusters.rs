//! The model, as a generation's files and as PMML.

use engine::{AppError, Artifacts, Generation};
use operators::kmeans::{MAX_MAGNITUDE, Metric, fill_missing};
use serde::{Deserialize, Serialize};

use super::KMeans;
use crate::pmml::{self, Attribute, Writer, child, children, unsupported};
use crate::table::{Fields, Schema};

const FILE: &str = "clusters.json";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Clusters {
    /// At least one, in the order of their ids.
    pub(super) all: Vec<Cluster>,
    pub(super) metric: Metric,
    /// What stands in for a missing value of each column.
    pub(super) replacements: Vec<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cluster {
    pub id: u64,
    pub size: u64,
    pub center: Vec<f64>,
}

impl Clusters {
    pub(super) fn open(generation: &Generation, schema: &Schema) -> Result<Self, AppError> {
        let clusters: Self = generation.json(FILE)?;
        let fits = clusters.replacements.len() == schema.active.len();
        if fits {
            Ok(clusters)
        } else {
            Err(AppError::new(
                "the generation has other columns than oryx.input-schema; build a new one",
            ))
        }
    }

    /// Fills in what `point` lacks, and returns the nearest cluster's place and distance.
    pub(super) fn nearest(&self, point: &mut [f64]) -> (usize, f64) {
        fill_missing(point, &self.replacements);
        let (place, squared) =
            self.metric.nearest(point, self.all.iter().map(|cluster| &cluster.center[..]));
        (place, squared.sqrt())
    }

    pub(super) fn write(&self, app: &KMeans, out: &mut Artifacts) -> Result<(), AppError> {
        if !self.all.iter().flat_map(|cluster| &cluster.center).all(|value| value.is_finite()) {
            return Err(AppError::new(
                "the centres are not finite; scale the largest columns down",
            ));
        }
        out.json(FILE, self)?;
        out.file("model.pmml", self.to_pmml(app).as_bytes())
    }

    fn to_pmml(&self, KMeans { schema, for_oryx, .. }: &KMeans) -> String {
        let mut writer = Writer::start(*for_oryx);
        writer.dictionary(schema, &[]);
        let attributes: [Attribute; 3] = [
            ("functionName", &"clustering"),
            ("modelClass", &"centerBased"),
            ("numberOfClusters", &self.all.len()),
        ];
        writer.element("ClusteringModel", &attributes, |writer| {
            writer.mining_schema(schema, "missingValueReplacement", &self.replacements);
            writer.element("ComparisonMeasure", &[("kind", &"distance")], |writer| {
                writer.empty("squaredEuclidean", &[])
            });
            for (&column, weight) in schema.active.iter().zip(self.metric.weights()) {
                writer.empty(
                    "ClusteringField",
                    &[
                        ("field", &schema.names[column]),
                        ("isCenterField", &true),
                        ("fieldWeight", weight),
                    ],
                );
            }
            for Cluster { id, size, center } in &self.all {
                writer.element("Cluster", &[("id", id), ("size", size)], |writer| {
                    let values = center.iter().copied().map(engine::java_number);
                    writer.element("Array", &[("type", &"real"), ("n", &center.len())], |writer| {
                        writer.list(values)
                    });
                });
            }
        });
        writer.finish()
    }

    pub(super) fn from_pmml(text: &str, schema: &Schema) -> Result<Self, AppError> {
        let document = pmml::parse(text)?;
        let model = pmml::model(&document)?;
        if model.tag_name().name() != "ClusteringModel" {
            return Err(unsupported(format_args!(
                "{}, in the k-means app,",
                model.tag_name().name()
            )));
        }
        let (fields, width, measure) = (
            Fields::new(&document, schema)?,
            schema.active.len(),
            child(model, "ComparisonMeasure")?,
        );
        let measures =
            measure.children().filter(|it| it.is_element()).map(|it| it.tag_name().name());
        let functions = children(model, "ClusteringField")
            .chain([measure])
            .filter_map(|it| it.attribute("compareFunction"));
        let known = ["squaredEuclidean", "euclidean", "Extension", "absDiff", "centerBased"];
        if let Some(other) = measures
            .chain(functions)
            .chain(model.attribute("modelClass"))
            .find(|name| !known.contains(name))
        {
            return Err(unsupported(other));
        }
        // A column that the model does not compare weighs nothing.
        let (mut weights, mut places) = (vec![0.0; width], Vec::new());
        for field in children(model, "ClusteringField")
            .filter(|it| it.attribute("isCenterField") != Some("false"))
        {
            weights[*places.push_mut(fields.predictor(field)?.0)] =
                pmml::number(field, "fieldWeight")?.unwrap_or(1.0).clamp(0.0, MAX_MAGNITUDE);
        }
        let mut all = Vec::new();
        for (nth, cluster) in (0..).zip(children(model, "Cluster")) {
            let values = pmml::list(child(cluster, "Array")?)
                .into_iter()
                .map(|it| it.parse().ok().filter(|it: &f64| it.abs() <= MAX_MAGNITUDE));
            let values = values
                .collect::<Option<Vec<_>>>()
                .filter(|values| values.len() == places.len() && !places.is_empty());
            let values = values.ok_or_else(|| {
                AppError::new(format_args!("cluster {nth} needs a number for each ClusteringField"))
            })?;
            let mut center = vec![0.0; width];
            places.iter().zip(values).for_each(|(&place, value)| center[place] = value);
            let id = cluster.attribute("id").and_then(|id| id.parse().ok()).unwrap_or(nth);
            all.push(Cluster {
                id,
                size: pmml::number(cluster, "size")?.unwrap_or(1.0).min(1e15) as u64,
                center,
            });
        }
        all.sort_by_key(|cluster| cluster.id);
        if all.is_empty() || all.windows(2).any(|pair| pair[0].id == pair[1].id) {
            return Err(AppError::new(
                "the model needs at least one Cluster, and no two with the same id",
            ));
        }
        let mut replacements: Vec<f64> = (0..width)
            .map(|at| all.iter().map(|it| it.center[at]).sum::<f64>() / all.len() as f64)
            .collect();
        for (place, field) in fields.mining_fields(model)? {
            replacements[place] =
                pmml::number(field, "missingValueReplacement")?.unwrap_or(replacements[place]);
        }
        Ok(Self { all, metric: Metric::weighted(weights), replacements })
    }
}
