//! What a server answers from.

use std::sync::Arc;

use engine::{AppError, BadRecord, Generation};
use operators::kmeans::MAX_MAGNITUDE;

use super::clusters::{Cluster, Clusters};
use super::training::Training;
use crate::table::drift::Live;
use crate::table::{Row, Schema};

#[derive(Clone)]
pub(crate) struct ServedClusters {
    pub(super) clusters: Clusters,
    training: Option<Arc<Training>>,
    pub(super) drift: Live,
}

impl ServedClusters {
    pub(super) fn open(generation: &Generation, schema: &Schema) -> Result<Self, AppError> {
        Ok(Self {
            clusters: Clusters::open(generation, schema)?,
            training: Training::open(generation)?.map(Arc::new),
            drift: Live::open(generation, schema)?,
        })
    }

    /// The error says why there is none.
    pub(super) fn training(&self) -> Result<&Training, &'static str> {
        self.training.as_deref().ok_or(Training::LACKING)
    }

    /// The nearest cluster's id and distance.
    pub(super) fn assign(&self, row: Row) -> (u64, f64) {
        let (place, distance) = self.clusters.nearest(&mut self.clusters.encoding.point(row));
        (self.clusters.all[place].id, distance)
    }

    /// Applies an `UP`, which has a cluster's id, centre and size.
    pub(super) fn update(&mut self, payload: &str) -> Result<(), BadRecord> {
        let Clusters { all, encoding, .. } = &mut self.clusters;
        let (id, center, size): (u64, Vec<f64>, u64) =
            serde_json::from_str(payload).map_err(BadRecord::new)?;
        let is_sound = center.len() == encoding.width()
            && center.iter().all(|value| value.abs() <= MAX_MAGNITUDE);
        let place = all.binary_search_by_key(&id, |cluster| cluster.id).ok().filter(|_| is_sound);
        let place = place.ok_or_else(|| {
            BadRecord::new("an update must name a cluster of the model, with a centre of its width")
        })?;
        all[place] = Cluster { id, size, center };
        Ok(())
    }
}
