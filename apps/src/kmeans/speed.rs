//! Moves each centre to the mean of its points. A point joins the cluster that is nearest in the
//! generation, so its cluster does not depend on the order of the points.
//!
//! ```text
//! rows ─► Assign ─sums, by cluster─► Centres ─► updates
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use engine::{AppError, Epochs, Generation, PerEpoch, SpeedDataflow, SpeedInput, Update};
use operators::sum::ReproducibleSum;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::vec::Map;
use operators::timely::dataflow::operators::{Concat, Exchange};
use serde::{Deserialize, Serialize};

use super::KMeans;
use super::clusters::{Cluster, Clusters};
use crate::table::drift::Monitor;

pub(crate) struct LiveClusters {
    built: Rc<Clusters>,
    monitor: Monitor,
}

/// Some of a cluster's live points.
#[derive(Clone, Default, Serialize, Deserialize)]
struct PointSums {
    count: u64,
    /// Of their offsets from the generation's centre.
    offsets: Vec<ReproducibleSum>,
}

impl PointSums {
    fn add(&mut self, point: &[f64], center: &[f64]) {
        self.count += 1;
        self.offsets.resize_with(center.len(), Default::default);
        for ((sum, value), mean) in self.offsets.iter_mut().zip(point).zip(center) {
            sum.add(value - mean);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.offsets.resize_with(other.offsets.len(), Default::default);
        self.offsets.iter_mut().zip(&other.offsets).for_each(|(sum, more)| sum.merge(more));
    }
}

impl SpeedDataflow<KMeans> for LiveClusters {
    fn open(app: &KMeans, generation: &Generation) -> Result<Self, AppError> {
        let built = Clusters::open(generation, &app.schema)?.into();
        Ok(Self { built, monitor: Monitor::open(generation, &app.schema)? })
    }

    fn build<'s>(self, input: SpeedInput<'s, KMeans>) -> StreamVec<'s, u64, Update> {
        let (built, monitor, epochs) = (self.built.clone(), self.monitor.clone(), &input.epochs);
        let rows = input.events.map(move |event| {
            let observation = monitor.observe(&event);
            (built.encoding.point(event.record), observation)
        });
        let drift = self.monitor.updates(rows.clone().map(|row| row.1), epochs);
        let sums = assign(rows.map(|row| row.0), epochs, self.built.clone());
        centres(sums.exchange(|(cluster, _)| *cluster as u64), epochs, self.built).concat(drift)
    }
}

/// Sums each worker's own points by cluster, once a frame.
fn assign<'s>(
    points: StreamVec<'s, u64, Vec<f64>>,
    epochs: &Epochs<'s>,
    built: Rc<Clusters>,
) -> StreamVec<'s, u64, (usize, PointSums)> {
    let mut sums = BTreeMap::<usize, PointSums>::new();
    points.per_epoch(epochs, "Assign", move |epoch, points, output| {
        for mut point in points {
            let (cluster, distance) = built.nearest(&mut point);
            output.score(|| Some(distance));
            sums.entry(cluster).or_default().add(&point, &built.all[cluster].center);
        }
        if epoch.ends_frame {
            output.extend(std::mem::take(&mut sums));
        }
    })
}

fn centres<'s>(
    sums: StreamVec<'s, u64, (usize, PointSums)>,
    epochs: &Epochs<'s>,
    built: Rc<Clusters>,
) -> StreamVec<'s, u64, Update> {
    let mut totals = BTreeMap::<usize, PointSums>::new();
    sums.per_epoch(epochs, "Centres", move |_, sums, output| {
        sums.iter().for_each(|(cluster, more)| totals.entry(*cluster).or_default().merge(more));
        for cluster in BTreeSet::from_iter(sums.iter().map(|(cluster, _)| *cluster)) {
            let (Cluster { id, size, center }, total) = (&built.all[cluster], &totals[&cluster]);
            let size = size + total.count;
            let moved = center.iter().zip(&total.offsets);
            let moved = Vec::from_iter(moved.map(|(mean, sum)| mean + sum.value() / size as f64));
            output.push(Update::up(serde_json::json!([id, moved, size]).to_string()));
        }
    })
}
