//! `gemsbok evaluate`: builds a model without the latest events, and compares it with simpler ones.

use engine::{AppError, Build, Events, Summary, table};
use operators::team::Team;
use recommender::{Figures, Holdout, Interval};
use serde_json::{Map, Value, json};

use super::Recommend;
use super::load::Loaded;

pub(super) fn run(
    app: &Recommend,
    team: &mut Team,
    build: &Build,
    events: Events<Recommend>,
) -> Result<Summary, AppError> {
    let data = Loaded::new(app, team, build, events)?.data;
    let holdout = Holdout::for_test(team, &data);
    let models = recommender::compare(team, &data, &holdout, app.settings.first_leaves);
    let Some((_, Figures { events, .. })) = models.first() else {
        return Err(AppError::new(
            "there is nothing to predict; it takes users with two or more events of different items",
        ));
    };
    let (split, held_out) = match holdout.is_timed() {
        true => ("by-time", "from the latest tenth of all, in order"),
        false => ("last-of-each-user", "each user's last, given the one before as context"),
    };
    let cell = |Interval { value, low, high }| format!("{value:.4} ({low:.4} to {high:.4})");
    let rows = models.iter().map(|(name, it)| {
        [name.clone()].into_iter().chain([it.hit_rate, it.ndcg, it.coverage].map(cell)).collect()
    });
    let learnt = holdout.kept_events();
    let text = format!(
        "Learnt from {learnt} events, and predicted {events} of items new to their users: \
         {held_out}.\n\n{}\nIn brackets are 95% intervals, from resampling the users.\n",
        table(&["model", "hit rate at 10", "NDCG at 10", "coverage"], rows)
    );
    let models = models.iter().map(|(name, it)| {
        json!({ "model": name, "hit_rate_at_10": it.hit_rate, "ndcg_at_10": it.ndcg, "coverage": it.coverage })
    });
    let fields = [
        ("split", json!(split)),
        ("training_events", json!(learnt)),
        ("test_events", json!(events)),
        ("models", Value::from_iter(models)),
    ];
    let fields = Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value)));
    Ok(Summary { text, fields, ..Summary::default() })
}
