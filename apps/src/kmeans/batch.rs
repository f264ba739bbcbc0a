//! Clusters all of history.

use std::collections::BTreeSet;
use std::rc::Rc;

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Trainer,
};
use operators::kmeans::{self, Clustering, Points, Settings, Space};
use operators::team::{Pending, Team};

use super::KMeans;
use super::clusters::{Cluster, Clusters};

const MIN_TEST_POINTS: u64 = 10;

#[derive(Clone, Copy)]
pub(super) enum Strategy {
    Silhouette,
    Sse,
    DaviesBouldin,
    Dunn,
}

impl Strategy {
    pub const NAMES: [(&str, Self); 4] = [
        ("SILHOUETTE", Self::Silhouette),
        ("SSE", Self::Sse),
        ("DAVIES_BOULDIN", Self::DaviesBouldin),
        ("DUNN", Self::Dunn),
    ];
}

/// Some of this worker's rows, each with its sequence number.
#[derive(Default)]
struct Share {
    values: Vec<f64>,
    ids: Vec<u64>,
}

pub(crate) struct Clusterer {
    app: KMeans,
    build: Build,
    all: Share,
    /// The points to train candidates on, and those to score them on.
    split: Option<(Rc<Points>, Points)>,
}

pub(crate) struct Fitted {
    k: usize,
    space: Space,
    clustering: Clustering,
}

impl Trainer<KMeans> for Clusterer {
    type Fitted = Fitted;

    fn load(
        app: &KMeans,
        team: &mut Team,
        build: &Build,
        events: Events<KMeans>,
    ) -> Result<Self, AppError> {
        let [mut all, mut training, mut test] = std::array::from_fn(|_| Share::default());
        events.for_each(team, |event| {
            let part = (build.test_fraction > 0.0).then_some(if build.holds_out(&event) {
                &mut test
            } else {
                &mut training
            });
            for share in part.into_iter().chain([&mut all]) {
                share.values.extend_from_slice(&event.record.numbers);
                share.ids.push(event.sequence);
            }
        })?;
        let rows = |share: Share| {
            (kmeans::DenseRows::new(app.schema.active.len(), share.values), share.ids)
        };
        let split = (build.test_fraction > 0.0).then(|| {
            let ((training, ids), (test, test_ids)) = (rows(training), rows(test));
            let training = Points::prepare(team, training, ids, app.standardizes);
            let test = Points::prepare(team, test, test_ids, false)
                .measured_by(training.space().metric().clone());
            (Rc::new(training), test)
        });
        Ok(Self { app: app.clone(), build: build.clone(), all, split })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Fitted>, AppError> {
        self.split.take_if(|_| rows == Rows::All);
        let points =
            self.split.as_ref().map(|(training, _)| training.clone()).unwrap_or_else(|| {
                let Share { values, ids } = std::mem::take(&mut self.all);
                Rc::new(Points::prepare(
                    team,
                    kmeans::DenseRows::new(self.app.schema.active.len(), values),
                    ids,
                    self.app.standardizes,
                ))
            });
        if points.total() == 0 {
            return Err(AppError::new("there are no rows to cluster"));
        }
        let (k, iterations, space, progress) =
            (params.count("k"), self.app.iterations, points.space().clone(), progress.clone());
        let settings = Settings { k, iterations, seeding: self.app.seeding, seed: self.build.seed };
        let fit = kmeans::fit(team, points, settings, move |done| progress.set(done, iterations));
        Ok(fit.map(move |clustering| Fitted { k, space, clustering }))
    }

    fn score(&mut self, team: &mut Team, fitted: &Fitted) -> Option<Scores> {
        self.score_centres(team, &fitted.clustering.centres)
    }

    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        Ok(self.score_centres(team, &centres(&Clusters::open(served, &self.app.schema)?)))
    }

    fn publish(
        self,
        _team: &mut Team,
        Fitted { k, space, clustering }: Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        let Some(out) = out else { return Ok(()) };
        if clustering.sizes.len() < k {
            out.warn(format_args!(
                "only {} of {k} clusters were found: there are too few distinct points",
                clustering.sizes.len()
            ));
        }
        let previous = self
            .build
            .previous
            .and_then(|previous| Clusters::open(&previous, &self.app.schema).ok());
        let inherited: Vec<Option<u64>> = match &previous {
            None => vec![None; clustering.sizes.len()],
            Some(old) => {
                let matches =
                    kmeans::match_centres(space.metric(), &centres(old), &clustering.centres);
                matches.into_iter().map(|place| Some(old.all[place?].id)).collect()
            }
        };
        let taken: BTreeSet<u64> = inherited.iter().flatten().copied().collect();
        let mut free = (0..).filter(|id| !taken.contains(id));
        let found = inherited.into_iter().zip(clustering.centres.iter()).zip(clustering.sizes);
        let cluster = |((id, center), size): ((Option<u64>, &[f64]), u64)| {
            Some(Cluster { id: id.or_else(|| free.next())?, size, center: center.to_vec() })
        };
        let mut all: Vec<_> = found.filter_map(cluster).collect();
        all.sort_by_key(|cluster| cluster.id);
        Clusters { all, metric: space.metric().clone(), replacements: space.means().to_vec() }
            .write(&self.app, out)
    }
}

fn centres(clusters: &Clusters) -> kmeans::DenseRows {
    kmeans::DenseRows::collect(
        clusters.replacements.len(),
        clusters.all.iter().map(|cluster| &cluster.center[..]),
    )
}

impl Clusterer {
    fn score_centres(&self, team: &mut Team, centres: &kmeans::DenseRows) -> Option<Scores> {
        let (_, test) = self.split.as_ref().filter(|(_, test)| test.total() >= MIN_TEST_POINTS)?;
        let kmeans::Scores { sse, davies_bouldin, dunn, silhouette, .. } =
            kmeans::score(team, test, centres, self.build.seed);
        let score = match self.app.strategy {
            Strategy::Silhouette => silhouette?,
            Strategy::Sse => -sse,
            Strategy::DaviesBouldin => -davies_bouldin?,
            Strategy::Dunn => dunn?,
        };
        Some(
            Scores::new(score)
                .with("silhouette", silhouette)
                .with("sse", sse)
                .with("davies_bouldin", davies_bouldin)
                .with("dunn", dunn),
        )
    }
}
