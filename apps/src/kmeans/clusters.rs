//! The model, and its file in a generation.

use engine::{AppError, Artifacts, Generation};
use operators::kmeans::{DenseRows, Metric, fill_missing};
use serde::{Deserialize, Serialize};

use super::encoding::Encoding;
use crate::table::{Kind, Schema};

const FILE: &str = "clusters.json";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Clusters {
    /// At least one, in the order of their ids.
    pub all: Vec<Cluster>,
    pub metric: Metric,
    /// What stands in for a missing value of each coordinate.
    pub replacements: Vec<f64>,
    /// Older generations lack it, and have only numbers.
    #[serde(default)]
    pub encoding: Encoding,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cluster {
    pub id: u64,
    pub size: u64,
    pub center: Vec<f64>,
}

impl Clusters {
    pub fn open(generation: &Generation, schema: &Schema) -> Result<Self, AppError> {
        let mut clusters: Self = generation.json(FILE)?;
        if clusters.encoding.columns().is_empty() {
            clusters.encoding = vec![None; clusters.replacements.len()].into();
        }
        let columns = clusters.encoding.columns();
        let mut kinds = columns.iter().zip(schema.columns());
        let fits = schema.gained_since(columns.len()).is_some()
            && kinds
                .all(|(own, (_, kind))| own.categories.is_some() == (kind == Kind::Categorical));
        if fits {
            Ok(clusters)
        } else {
            Err(AppError::new(
                "the generation has other columns than oryx.input-schema; build a new one",
            ))
        }
    }

    /// Fills in what `point` lacks, and returns the nearest cluster's place and distance.
    pub fn nearest(&self, point: &mut [f64]) -> (usize, f64) {
        fill_missing(point, &self.replacements);
        let (place, squared) =
            self.metric.nearest(point, self.all.iter().map(|cluster| &cluster.center[..]));
        (place, squared.sqrt())
    }

    /// The centres in a later model's coordinates, whose rows have these `means`.
    pub fn centres_in(&self, later: &Encoding, means: &[f64]) -> DenseRows {
        let centres = self.all.iter().map(|it| later.translate(&self.encoding, &it.center, means));
        DenseRows::new(later.width(), centres.flatten().collect())
    }

    pub fn write(&self, out: &mut Artifacts) -> Result<(), AppError> {
        if !self.all.iter().flat_map(|cluster| &cluster.center).all(|value| value.is_finite()) {
            return Err(AppError::new(
                "the centres are not finite; scale the largest columns down",
            ));
        }
        out.json(FILE, self)
    }
}
