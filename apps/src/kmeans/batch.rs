//! Clusters all of history.

use std::collections::BTreeSet;
use std::rc::Rc;

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Trainer,
};
use operators::kmeans::{self, Clustering, DenseRows, Metric, Points, Settings, Space};
use operators::random::Random;
use operators::team::{Pending, Team};

use super::clusters::{Cluster, Clusters};
use super::load::{Columns, Share, load};
use super::percentiles::Percentiles;
use super::search::{AUTO_K, Search, Strategy};
use super::training::Training;
use super::warnings::warnings;
use super::{KMeans, pmml_out};

const MIN_TEST_POINTS: u64 = 10;
/// Among fewer test rows than this, chance would pick k.
const MIN_SEARCH_POINTS: usize = 1000;
/// `k=auto` looks at about this many rows.
const AUTO_SAMPLE: f64 = 20_000.0;
/// Kaufman and Rousseeuw see no substantial structure below this silhouette.
const WEAK_SILHOUETTE: f64 = 0.25;

pub(crate) struct Clusterer {
    app: KMeans,
    build: Build,
    columns: Columns,
    /// Until the last fit takes them.
    all: Option<Share>,
    trial: Option<Trial>,
}

/// What candidates are fitted to and scored on.
struct Trial {
    training: Rc<Points>,
    /// Without it they are scored on the training rows. With no target to overfit, that adds
    /// little bias.
    test: Option<Points>,
}

pub(crate) struct Fitted {
    k: usize,
    points: Rc<Points>,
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
        let (all, is_test, columns) = load(app, team, build, events)?;
        let tests = team.all_reduce(is_test.iter().filter(|it| **it).count(), |a, b| *a += b);
        let own_rows = |team: &mut Team, rate: f64| {
            let random = Random::new(build.seed).named("auto");
            let sample = all.select(|row| random.at(all.ids[row]).unit() < rate);
            Some(Trial { training: prepare(team, app, &columns, sample), test: None })
        };
        let trial = match app.search {
            Search::Auto => own_rows(team, AUTO_SAMPLE / columns.rows as f64),
            _ if build.test_fraction == 0.0 => None,
            Search::Range if tests < MIN_SEARCH_POINTS => own_rows(team, 1.0),
            Search::Range | Search::AsSet => {
                let training = prepare(team, app, &columns, all.select(|row| !is_test[row]));
                let Share { points, ids } = all.select(|row| is_test[row]);
                let test = Points::prepare(team, points, ids, false)
                    .measured_by(training.space().metric().clone());
                Some(Trial { training, test: Some(test) })
            }
        };
        Ok(Self { app: app.clone(), build: build.clone(), columns, all: Some(all), trial })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Fitted>, AppError> {
        self.trial.take_if(|_| rows == Rows::All);
        let points = match &self.trial {
            Some(trial) => Some(trial.training.clone()),
            None => self.all.take().map(|all| prepare(team, &self.app, &self.columns, all)),
        };
        let points = points.filter(|points| points.total() > 0);
        let points = points.ok_or_else(|| AppError::new("there are no rows to cluster"))?;
        let (k, iterations, progress) = (params.count("k"), self.app.iterations, progress.clone());
        let settings = Settings { k, iterations, seeding: self.app.seeding, seed: self.build.seed };
        let fit =
            kmeans::fit(team, points.clone(), settings, move |done| progress.set(done, iterations));
        Ok(fit.map(move |clustering| Fitted { k, points, clustering }))
    }

    fn score(&mut self, team: &mut Team, fitted: &Fitted) -> Option<Scores> {
        self.score_centres(team, &fitted.clustering.centres)
    }

    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        let Some(trial) = &self.trial else { return Ok(None) };
        let served = Clusters::open(served, &self.app.schema)?;
        let centres = served.centres_in(&self.columns.encoding, trial.training.space().means());
        Ok(self.score_centres(team, &centres))
    }

    fn publish(
        self,
        team: &mut Team,
        Fitted { k, points, clustering }: Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        let percentiles = Percentiles::of(team, points.distances(&clustering.centres));
        let Some(out) = out else { return Ok(()) };
        let (space, columns) = (points.space(), &self.columns);
        if clustering.sizes.len() < k {
            out.warn(format_args!(
                "only {} of {k} clusters were found: there are too few distinct points",
                clustering.sizes.len()
            ));
        }
        if self.app.search == Search::Auto && k == *AUTO_K.end() as usize {
            out.warn(format_args!(
                "the best k is {k}, the most that auto tries; to look further, give \
                 oryx.kmeans.hyperparams.k a range such as [{k}, 100]"
            ));
        }
        warnings(&self.app, columns, space).into_iter().for_each(|warning| out.warn(warning));
        let model = Clusters {
            all: self.with_ids(clustering, space),
            metric: space.metric().clone(),
            replacements: space.means().to_vec(),
            encoding: columns.encoding.clone(),
        };
        model.write(out)?;
        let deviations = columns.encoding.columns().iter().zip(&columns.missing).flat_map(|it| {
            let present = (columns.rows - it.1).max(1) as f64;
            space.spreads()[it.0.span.clone()].iter().map(move |spread| (spread / present).sqrt())
        });
        let missing = columns.missing.clone();
        Training { deviations: deviations.collect(), missing, percentiles }.write(out)?;
        columns.profile.write(out)?;
        pmml_out::write(&model, &self.app, out)
    }
}

/// Sets the columns' weights in the distance, and fills missing values. A collective.
fn prepare(team: &mut Team, app: &KMeans, columns: &Columns, share: Share) -> Rc<Points> {
    let points = Points::prepare(team, share.points, share.ids, app.standardizes);
    let mut weights = points.space().metric().weights().to_vec();
    for (column, &missing) in columns.encoding.columns().iter().zip(&columns.missing) {
        if missing == columns.rows {
            weights[column.span.clone()].fill(0.0);
        } else if column.categories.is_some() {
            // Standardised indicators would put each rare category in a cluster of its own.
            weights[column.span.clone()].fill(1.0);
        }
    }
    Rc::new(points.measured_by(Metric::weighted(weights)))
}

impl Clusterer {
    /// The clusters in the order of their ids, which are those of the nearest served ones.
    fn with_ids(&self, clustering: Clustering, space: &Space) -> Vec<Cluster> {
        let previous = self.build.previous.as_ref();
        let previous = previous.and_then(|it| Clusters::open(it, &self.app.schema).ok());
        let inherited: Vec<Option<u64>> = match &previous {
            None => vec![None; clustering.sizes.len()],
            Some(old) => {
                let centres = old.centres_in(&self.columns.encoding, space.means());
                let matches = kmeans::match_centres(space.metric(), &centres, &clustering.centres);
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
        all
    }

    fn score_centres(&self, team: &mut Team, centres: &DenseRows) -> Option<Scores> {
        let Trial { training, test } = self.trial.as_ref()?;
        let points = match test {
            Some(test) => Some(test).filter(|test| test.total() >= MIN_TEST_POINTS)?,
            None => training,
        };
        let kmeans::Scores { sse, davies_bouldin, dunn, silhouette, .. } =
            kmeans::score(team, points, centres, self.build.seed);
        let score = match self.app.strategy {
            Strategy::Silhouette => silhouette?,
            Strategy::Sse => -sse,
            Strategy::DaviesBouldin => -davies_bouldin?,
            Strategy::Dunn => dunn?,
        };
        let scores = Scores::new(score)
            .with("silhouette", silhouette)
            .with("sse", sse)
            .with("davies_bouldin", davies_bouldin)
            .with("dunn", dunn);
        if test.is_some() {
            return Some(scores);
        }
        let mut note =
            format!("Each k was fitted to and scored on the same {} rows.", points.total());
        if silhouette.is_some_and(|it| it < WEAK_SILHOUETTE) {
            note += &format!(
                " With a silhouette below {WEAK_SILHOUETTE}, they form no clear clusters."
            );
        }
        Some(scores.with("note", note))
    }
}
