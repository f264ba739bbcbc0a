//! Factorises all of history.

use std::sync::Arc;

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Trainer,
};
use operators::als::{self, Factorisation, Factors, Training};
use operators::team::{Pending, Team};

use super::Als;
use super::checkpoint::{Checkpoint, Draft, SideDraft};
use super::evaluate::{Evaluation, Figures};
use super::pairs::Pairs;
use super::settings::Recipe;
use super::warnings;
use crate::ids::Names;
use crate::lists::loses_to_popularity;

/// A matrix by user, and by item.
type Both = [Arc<als::SparseRows>; 2];

pub(crate) struct Factoriser {
    recipes: Box<dyn Fn(&Params) -> Recipe>,
    /// Whether feedback is implicit, and whether strengths are logarithms.
    scale: (bool, bool),
    for_oryx: bool,
    iterations: usize,
    seed: u64,
    /// Only worker 0 has the names and the evaluation.
    users: Names,
    items: Names,
    evaluation: Evaluation,
    /// Of the best candidate so far: its merit, and its NDCG beside popularity's.
    best: Option<(f64, [f64; 2])>,
    min_item_users: usize,
    item_count: usize,
    all: Arc<als::SparseRows>,
    times: Vec<i64>,
    deleted: Vec<(u64, i64)>,
    popularity: Vec<f64>,
    /// What is being fitted: the training pairs, and in the end all.
    matrix: Option<Both>,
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
        // If all users were erased, an empty model must still replace the previous one.
        if users.count == 0 && *team.broadcast(team.is_leader().then_some(build.previous.is_none()))
        {
            return Err(AppError::new("there are no events to learn from"));
        }
        let evaluation = training
            .as_ref()
            .map(|training| Evaluation::set(team, &all, training, items.count, build.seed))
            .unwrap_or_default();
        Ok(Self {
            recipes: Box::new(app.settings.recipes(weighing)),
            scale: (weighing.implicit, app.settings.takes_log),
            for_oryx: app.settings.for_oryx,
            iterations: app.settings.iterations,
            seed: build.seed,
            matrix: training.map(|training| both(team, Arc::new(training), items.count)),
            item_count: items.count,
            all: Arc::new(all),
            users: users.names,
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
            .get_or_insert_with(|| both(team, self.all.clone(), self.item_count))
            .clone();
        let [by_user, by_item] = matrix.map(|rows| match recipe.epsilon {
            Some(_) => Arc::new(rows.map_strengths(|strength| recipe.felt(strength))),
            None => rows,
        });
        let training = Training {
            objective: recipe.objective,
            features: recipe.features,
            iterations: self.iterations,
            seed: self.seed,
        };
        let progress = progress.clone();
        let fit = als::train(team, training, by_user, by_item, move |done, total| {
            progress.set(done, total)
        });
        Ok(fit.map(move |factorisation| (recipe, factorisation)))
    }

    fn score(&mut self, _team: &mut Team, (recipe, model): &Self::Fitted) -> Option<Scores> {
        let items = Vec::from_iter(model.items.vectors().map(Some));
        let user = |user| Some(model.users.vector(user));
        let Figures { scores, merit, ndcgs } =
            self.evaluation.score(recipe, self.for_oryx, user, &items)?;
        if self.best.is_none_or(|(best, _)| merit > best) {
            self.best = Some((merit, ndcgs));
        }
        Some(scores)
    }

    fn score_served(
        &mut self,
        _team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        let Checkpoint { recipe, users, items, .. } = &Checkpoint::open(served)?;
        let (implicit, takes_log) = self.scale;
        if recipe.weighing.implicit != implicit
            || !implicit && recipe.epsilon.is_some() != takes_log
        {
            return Err(AppError::new(
                "its score is another measure, as implicit or logStrength differs",
            ));
        }
        let items =
            Vec::from_iter(self.items.iter().map(|name| items.vector(items.ids.find(name)?)));
        let user = |user| users.vector(users.ids.find(self.users.get(user))?);
        Ok(self.evaluation.score(recipe, self.for_oryx, user, &items).map(|it| it.scores))
    }

    fn publish(
        self,
        team: &mut Team,
        (recipe, model): Self::Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        let share = (self.matrix.expect("all pairs were fitted"), self.times, self.deleted);
        let (Some(shares), Some(out)) = (team.gather(share), out) else {
            return Ok(());
        };
        let by_item = shares.iter().flat_map(|(both, ..)| both[1].iter());
        let support = Vec::from_iter(by_item.map(|row| row.columns.len()));
        let is_exposed = !recipe.objective.is_implicit() && self.min_item_users == 1;
        let remedy = "`gemsbok recommend` may suit this data better";
        let warnings = [
            self.best.and_then(|(_, ndcgs)| loses_to_popularity(ndcgs, remedy)),
            is_exposed.then(|| warnings::of_obscure_items(&model, &support)).flatten(),
        ];
        warnings.into_iter().flatten().for_each(|warning| out.warn(warning));
        let side = |ids, factors: Factors, which: usize| {
            let pairs = Vec::from_iter(shares.iter().map(|(both, ..)| both[which].clone()));
            let is_felt = |row: als::Row| row.strengths.iter().any(|strength| !strength.is_nan());
            let has_vector =
                pairs.iter().flat_map(|rows| rows.iter()).map(is_felt).map(u8::from).collect();
            SideDraft {
                ids,
                vectors: Vec::from_iter(factors.vectors()).concat(),
                has_vector,
                pairs,
            }
        };
        let (users, items) = (side(self.users, model.users, 0), side(self.items, model.items, 1));
        let deleted = shares.iter().flat_map(|(.., deleted)| deleted).copied().collect();
        let times = shares.into_iter().map(|(_, times, _)| times).collect();
        let popularity = self.popularity;
        Draft { recipe, users, items, times, deleted, popularity }.write(out, self.for_oryx)
    }
}

fn both(team: &mut Team, by_user: Arc<als::SparseRows>, items: usize) -> Both {
    let by_item = Arc::new(by_user.transpose(team, items));
    [by_user, by_item]
}
