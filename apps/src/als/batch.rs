//! Factorises all of history.

use std::sync::Arc;

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Shards, Trainer,
};
use foldhash::HashMap;
use operators::als::{Factorisation, ShardedMatrix, SparseRows, Training};
use operators::team::{Pending, Team};

use super::Als;
use super::draft::{Draft, SideDraft};
use super::evaluate::{Evaluation, Figures};
use super::pairs::Pairs;
use super::settings::Recipe;
use super::warnings;
use crate::events::require_events;
use crate::ids::{Ids, NameRange, Names};
use crate::lists::loses_to_popularity;
use crate::sharding::own_rows;

pub(crate) struct Factoriser {
    recipes: Box<dyn Fn(&Params) -> Recipe>,
    /// Whether feedback is implicit, and whether strengths are logarithms.
    scale: (bool, bool),
    for_oryx: bool,
    iterations: usize,
    seed: u64,
    users: NameRange,
    /// Only worker 0 has them.
    items: Names,
    evaluation: Evaluation,
    /// Of the best candidate so far: its merit, and its NDCG beside popularity's.
    best: Option<(f64, [f64; 2])>,
    min_item_users: usize,
    item_count: usize,
    all: Arc<SparseRows>,
    times: Vec<i64>,
    deleted: Vec<(u64, i64)>,
    popularity: Vec<f64>,
    /// What is being fitted: the training pairs, and in the end all.
    matrix: Option<ShardedMatrix>,
}

impl Trainer<Als> for Factoriser {
    type Fitted = (Recipe, Factorisation);

    fn load(
        app: &Als,
        team: &mut Team,
        build: &Build,
        events: Events<Als>,
    ) -> Result<Self, AppError> {
        let mut weighing = app.settings.weighing;
        weighing.clock_ms = build.clock_ms;
        let Pairs { users, items, all, times, deleted, training, popularity } =
            Pairs::load(team, build, events, weighing)?;
        require_events(team, build, &users)?;
        let evaluation = training
            .as_ref()
            .map(|training| Evaluation::new(team, &all, training, items.count, build.seed))
            .unwrap_or_default();
        Ok(Self {
            recipes: Box::new(app.settings.recipes(weighing)),
            scale: (weighing.implicit, app.settings.takes_log),
            for_oryx: app.settings.for_oryx,
            iterations: app.settings.iterations,
            seed: build.seed,
            matrix: training
                .map(|training| ShardedMatrix::new(team, Arc::new(training), items.count)),
            item_count: items.count,
            all: Arc::new(all),
            users,
            items: items.names,
            evaluation,
            best: None,
            min_item_users: app.settings.min_item_users,
            times,
            deleted,
            popularity,
        })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Self::Fitted>, AppError> {
        let recipe = (self.recipes)(params);
        self.matrix.take_if(|_| rows == Rows::All);
        let matrix = self
            .matrix
            .get_or_insert_with(|| ShardedMatrix::new(team, self.all.clone(), self.item_count))
            .clone();
        let matrix = match recipe.epsilon {
            Some(_) => matrix.map_strengths(|strength| recipe.transformed(strength)),
            None => matrix,
        };
        let training = Training {
            objective: recipe.objective,
            features: recipe.features,
            iterations: self.iterations,
            seed: self.seed,
        };
        let progress = progress.clone();
        let fit = matrix.train(team, training, move |done, total| progress.set(done, total));
        Ok(fit.map(move |factorisation| (recipe, factorisation)))
    }

    fn score(&mut self, team: &mut Team, (recipe, model): &Self::Fitted) -> Option<Scores> {
        let items = Vec::from_iter(model.items.vectors().map(Some));
        let own = self.evaluation.own_users.iter().map(|&it| (it, model.users.vector(it).to_vec()));
        let users = gather_vectors(team, own.collect());
        let user = |user| users.get(&user).map(Vec::as_slice);
        let Figures { scores, merit, ndcgs } =
            self.evaluation.score(recipe, self.for_oryx, user, &items)?;
        if self.best.is_none_or(|(best, _)| merit > best) {
            self.best = Some((merit, ndcgs));
        }
        Some(scores)
    }

    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        let recipe: Recipe = team.agree(served.json("recipe.json"))?;
        let (implicit, takes_log) = self.scale;
        if recipe.weighing.implicit != implicit
            || !implicit && recipe.epsilon.is_some() != takes_log
        {
            return Err(AppError::new(
                "its score is another measure, as implicit or logStrength differs",
            ));
        }
        let own =
            self.evaluation.own_users.iter().filter_map(|&it| Some((it, self.users.get(it)?)));
        let own = Vec::from_iter(own.map(|(user, name)| (user, name.to_owned())));
        let names = team.all_reduce(own, Vec::extend);
        let found = served_users(team, served, recipe.features, &names);
        let found = team.agree(found)?;
        let users = gather_vectors(team, found);
        if !team.is_leader() {
            return Ok(None);
        }
        let (ids, vectors) = (Ids::open(served, "item")?, served.array::<f32>("item_vectors")?);
        let vector = |item: u32| &vectors[item as usize * recipe.features..][..recipe.features];
        let items = Vec::from_iter(self.items.iter().map(|name| ids.find(name).map(vector)));
        let user = |user| users.get(&user).map(Vec::as_slice);
        Ok(self.evaluation.score(&recipe, self.for_oryx, user, &items).map(|it| it.scores))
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
        (recipe, model): Self::Fitted,
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        let by_item = self.matrix.expect("all pairs were fitted").into_transposed(team);
        let remedy = "`gemsbok recommend` may suit this data better";
        let mut warnings =
            vec![self.best.and_then(|(_, ndcgs)| loses_to_popularity(ndcgs, remedy))];
        if !recipe.objective.is_implicit() && self.min_item_users == 1 {
            let support = Vec::from_iter(by_item.iter().map(|row| row.columns.len()));
            let support = team.all_reduce(support, Vec::extend);
            warnings.push(warnings::of_obscure_items(team, &model, &self.users, &support));
        }
        if let Some(out) = shards.artifacts(team) {
            warnings.into_iter().flatten().for_each(|warning| out.warn(warning));
        }
        let (names, by_user) = (team.broadcast(team.is_leader().then_some(self.items)), self.all);
        let own_items = by_item.numbers().map(|item| names.get(item)).collect();
        let draft = Draft {
            recipe,
            users: SideDraft::fitted(self.users.names, &model.users, &by_user),
            items: SideDraft::fitted(own_items, &model.items, &by_item),
            popularity: by_item.numbers().map(|item| self.popularity[item as usize]).collect(),
            by_user: Arc::unwrap_or_clone(by_user),
            by_item,
            times: self.times,
            deleted: self.deleted,
        };
        drop(model);
        draft.write(team, shards, self.for_oryx)
    }
}

/// Gives worker 0 every worker's vectors, by user. A collective.
fn gather_vectors(team: &mut Team, own: Vec<(u32, Vec<f32>)>) -> HashMap<u32, Vec<f32>> {
    team.gather(own).into_iter().flatten().flatten().collect()
}

/// The vectors of those of the named users that are this worker's in the `served` generation.
fn served_users(
    team: &Team,
    served: &Generation,
    features: usize,
    names: &[(u32, String)],
) -> Result<Vec<(u32, Vec<f32>)>, AppError> {
    let (ids, rows) =
        (Ids::open(served, "user")?, own_rows(team, &served.placement("user_pair_ends")?));
    let places = rows.start as usize * features..rows.end as usize * features;
    let vectors = served.slice::<f32>("user_vectors", places)?;
    let vector = |(user, name): &(u32, String)| {
        let row = ids.find(name).filter(|row| rows.contains(row))?;
        Some((*user, vectors[(row - rows.start) as usize * features..][..features].to_vec()))
    };
    Ok(names.iter().filter_map(vector).collect())
}
