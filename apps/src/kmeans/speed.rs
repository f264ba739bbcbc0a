//! Moves each centre to the mean of its points. A point joins the cluster that is nearest in the
//! generation, so its fate does not depend on the points around it.

use std::collections::BTreeSet;

use engine::{AppError, Events, Frame, Generation, Quality, Speed};
use operators::team::Team;

use super::KMeans;
use super::clusters::{Cluster, Clusters};

/// All workers assign points; worker 0 moves the centres.
pub(crate) struct LiveClusters {
    built: Clusters,
    moved: Vec<Cluster>,
    touched: BTreeSet<usize>,
}

impl Speed<KMeans> for LiveClusters {
    fn open(
        app: &KMeans,
        _team: &mut Team,
        generation: &Generation,
        _erased: &[String],
    ) -> Result<Self, AppError> {
        let built = Clusters::open(generation, &app.schema)?;
        Ok(Self { moved: built.all.clone(), built, touched: BTreeSet::new() })
    }

    fn learn(
        &mut self,
        team: &mut Team,
        events: Events<KMeans>,
        quality: &mut Quality,
    ) -> Result<(), AppError> {
        let mut assigned = Vec::new();
        events.for_each(team, |event| {
            let mut point = event.record.numbers;
            let (place, distance) = self.built.nearest(&mut point);
            quality.score(|| Some(distance));
            assigned.push((event.sequence, place, point));
        })?;
        let mut assigned: Vec<_> = team.gather(assigned).into_iter().flatten().flatten().collect();
        assigned.sort_by_key(|&(sequence, ..)| sequence);
        for (_, place, point) in assigned {
            let Cluster { size, center, .. } = &mut self.moved[place];
            *size += 1;
            center
                .iter_mut()
                .zip(point)
                .for_each(|(mean, value)| *mean += (value - *mean) / *size as f64);
            self.touched.insert(place);
        }
        Ok(())
    }

    fn emit(&mut self, _team: &mut Team, frame: &mut Frame) {
        for Cluster { id, size, center } in
            std::mem::take(&mut self.touched).into_iter().map(|place| &self.moved[place])
        {
            frame.up(&serde_json::json!([id, center, size]).to_string());
        }
    }
}
