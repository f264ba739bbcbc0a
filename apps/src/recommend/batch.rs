//! Builds the sources and the rankers, and scores them beside popularity and the served generation.

use std::sync::Arc;

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Shards, Trainer,
};
use foldhash::HashMap;
use operators::team::{Pending, Team};
use recommender::{Description, Figures, Rankers, Served, Sources, Trial};
use serde_json::json;

use super::Recommend;
use super::checkpoint::{Checkpoint, Draft};
use super::load::Loaded;
use crate::events::require_events;
use crate::ids::stable_hash;
use crate::lists::loses_to_popularity;

/// Fewer test events give no score.
const MIN_TESTS: usize = 10;
/// With fewer fresh events than this, older ones are tested too.
const ENOUGH_FRESH: usize = 100;

pub(crate) struct Builder {
    loaded: Loaded,
    test_fraction: f64,
    /// Made by the first fit, and shared by all.
    trial: Option<Trial>,
    /// Which of the trial's events are tested, and whether all of those are fresh.
    tests: (Vec<bool>, bool),
    /// The best candidate's NDCG so far, and popularity's.
    best: Option<[f64; 2]>,
}

impl Builder {
    fn choose_tests(&self, trial: &Trial) -> (Vec<bool>, bool) {
        let [fresh, any] = [true, false].map(|it| trial.choose_tests(self.test_fraction, it));
        let is_enough = fresh == any || fresh.iter().filter(|&&it| it).count() >= ENOUGH_FRESH;
        (if is_enough { fresh } else { any }, is_enough)
    }
}

fn scores(figures: &Figures) -> Scores {
    Scores::new(figures.ndcg.value)
        .with("hit_rate_at_10", figures.hit_rate.value)
        .with("ndcg_at_10", figures.ndcg.value)
        .with("test_events", figures.events)
}

impl Trainer<Recommend> for Builder {
    /// Only the last fit has the sources.
    type Fitted = (Arc<Rankers>, Option<Sources>);

    fn load(
        app: &Recommend,
        team: &mut Team,
        build: &Build,
        events: Events<Recommend>,
    ) -> Result<Self, AppError> {
        let loaded = Loaded::new(app, team, build, events)?;
        require_events(team, build, &loaded.users)?;
        let test_fraction = build.test_fraction;
        Ok(Self { loaded, test_fraction, trial: None, tests: Default::default(), best: None })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Self::Fitted>, AppError> {
        let (data, leaves) = (&self.loaded.data, params.count("leaves"));
        let report = |done, total| progress.set(done, total);
        let trial = self.trial.take().unwrap_or_else(|| Trial::new(team, data.clone(), &report));
        Ok(Pending::ready(match rows {
            Rows::Training => {
                self.tests = self.choose_tests(&trial);
                (self.trial.insert(trial).fit(team, leaves, &self.tests.0), None)
            }
            Rows::All => (trial.fit(team, leaves, &[]), Some(trial.finish(team, &report))),
        }))
    }

    fn score(&mut self, team: &mut Team, (rankers, _): &Self::Fitted) -> Option<Scores> {
        let [own, popular] = recommender::score(team, self.trial.as_ref()?, rankers, &self.tests.0)
            .filter(|[own, _]| own.events >= MIN_TESTS)?;
        if self.best.is_none_or(|[best, _]| own.ndcg.value > best) {
            self.best = Some([own.ndcg.value, popular.ndcg.value]);
        }
        let popular =
            json!({ "hit_rate_at_10": popular.hit_rate.value, "ndcg_at_10": popular.ndcg.value });
        Some(scores(&own).with("popularity", popular))
    }

    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        let (Some(trial), (tests, are_fresh)) = (&self.trial, &self.tests) else { return Ok(None) };
        let (mut served, loaded) = (team.agree(Checkpoint::open(served))?, &self.loaded);
        let mut model = served.model();
        let items = Vec::from_iter(loaded.items.iter().map(|name| {
            let item = served.items.find_or_add(name);
            if item as usize == model.items() {
                model.add_item(stable_hash(name));
            }
            item
        }));
        for description @ Description { item, .. } in loaded.data.descriptions.iter() {
            model.describe_all(&[Description {
                item: items[*item as usize],
                ..description.clone()
            }]);
        }
        let own = trial
            .users(tests)
            .filter_map(|it| Some((it, served.users.find(loaded.users.get(it)?)?)));
        let users = HashMap::from_iter(team.all_reduce(Vec::from_iter(own), Vec::extend));
        let served = Served { model, items, user: &|user| users.get(&user).copied() };
        let scores = recommender::score_served(team, trial, served, tests).map(|it| scores(&it));
        Ok(scores.map(|scores| if *are_fresh { scores } else { scores.on_learnt_rows() }))
    }

    fn publish(
        self,
        team: &mut Team,
        fitted: Self::Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        self.publish_shards(team, fitted, &mut out.into())
    }

    fn publish_shards(
        self,
        team: &mut Team,
        (rankers, sources): Self::Fitted,
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        let remedy = "there may be too few events for each user, or too few tested to tell";
        let warning = self.best.and_then(|ndcgs| loses_to_popularity(ndcgs, remedy));
        if let Some((warning, out)) = warning.zip(shards.artifacts(team)) {
            out.warn(warning);
        }
        let Loaded { data, users, items, deleted } = self.loaded;
        let items = team.even_share(items.len()).map(|item| items.get(item as u32)).collect();
        let (users, sources) = (users.names, sources.expect("the last fit is to all rows"));
        Draft { users, items, histories: data.histories, sources, rankers, deleted }
            .write(team, shards)
    }
}
