//! Recommendations by matrix factorisation.

mod batch;
mod checkpoint;
mod draft;
mod evaluate;
mod files;
mod messages;
mod oryx;
mod pairs;
mod pmml_out;
mod record;
mod serving;
mod settings;
mod speed;
mod warnings;

use std::borrow::Cow;
use std::path::Path;

use engine::{
    ApiError, App, AppError, AppInfo, Artifacts, BadRecord, Config, ConfigError, Export,
    ForeignParts, Generation, History, Hyperparameter, Inferred, InputError, Lines, NoteSpool,
    OutlierCheck, Request, Revision, Shards, Spool,
};
use operators::team::Team;

use self::checkpoint::Checkpoint;
use self::draft::Draft;
use self::messages::VectorUpdate;
use self::record::Preference;
use self::settings::Settings;
use crate::lists::Rescorers;
use crate::{catalogue, events};

pub(crate) struct Als {
    settings: Settings,
    rescorers: Rescorers,
}

impl Als {
    pub fn new(config: &Config, rescorers: &Rescorers) -> Result<Self, ConfigError> {
        Ok(Self {
            settings: Settings::read(config)?,
            rescorers: rescorers.chosen(config, "als.rescorer-provider-class")?,
        })
    }

    fn goal_strength(&self, goal: &str) -> Option<f32> {
        self.settings
            .strength(goal)
            .ok()
            .or_else(|| events::usual_strength(goal))
            .filter(|&it| it > 0.0)
    }
}

impl App for Als {
    const INFO: AppInfo = {
        let mut info = AppInfo::new(
            "als",
            "Recommend items from rows of user, item, strength and time",
            include_str!("sample.csv"),
        );
        info.add_route = "/ingest";
        info.maps_columns = true;
        info.console = include_str!("panel.js");
        info.console_modules = crate::lists::CONSOLE_MODULES;
        info.defaults = &[include_str!("../../../conf/defaults-als.conf")];
        info.sample_settings = &[("oryx.als.hyperparams.features", "8")];
        info.serving_keys = &[
            "als.no-known-items",
            "als.sample-rate",
            "als.min-item-users",
            "als.rescorer-provider-class",
        ];
        info.oryx_defaults = "oryx.als.hyperparams { features = 10, lambda = 0.001, alpha = 1.0, epsilon = 0.00001 }";
        info.oryx_classes = &[
            "com.cloudera.oryx.app.batch.mllib.als.ALSUpdate",
            "com.cloudera.oryx.app.speed.als.ALSSpeedModelManager",
            "com.cloudera.oryx.app.serving.als.model.ALSServingModelManager",
        ];
        info
    };
    type Record<'a> = Preference<'a>;
    type Trainer = batch::Factoriser;
    type Speed = engine::Streaming<speed::LiveFactors>;
    type Model = serving::Recommender;

    fn configure(config: &Config) -> Result<Self, ConfigError> {
        Self::new(config, &Rescorers::default())
    }

    #[inline(always)]
    fn parse<'a>(&self, message: &'a str) -> Result<Preference<'a>, BadRecord> {
        Preference::parse(message, &self.settings)
    }

    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        files::read(&self.settings, lines, spool)
    }

    fn outlier_checks(&self) -> Vec<OutlierCheck> {
        let check = |factor| {
            OutlierCheck::new("the strength", factor).expecting(self.settings.largest_weight())
        };
        Vec::from_iter(self.settings.outlier_factor().map(check))
    }

    #[inline]
    fn checked_value(&self, record: &Preference, _index: usize) -> f64 {
        record.strength.map_or(f64::NAN, f64::from)
    }

    fn revise(config: &Config, revision: Revision) -> Result<Inferred, AppError> {
        let warning = warnings::of_changed_weights(config, revision.built_with);
        warning.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Inferred::default())
    }

    fn hyperparameters(&self) -> Vec<Hyperparameter> {
        self.settings.hyperparameters.clone()
    }

    fn live_metric(&self) -> &'static str {
        "hit_rate_at_10"
    }

    fn subject<'a>(&self, message: &'a str) -> Option<Cow<'a, str>> {
        events::user_of(message)
    }

    fn with_subject(&self, message: &str, user: &str) -> Option<String> {
        events::with_user(message, user)
    }

    /// History keeps no names, so an event is a goal's if it has at least that name's weight.
    fn conversion<'a>(&self, message: &'a str, goal: Option<&str>) -> Option<(Cow<'a, str>, i64)> {
        let Preference { item, strength, time_ms, .. } = self.parse(message).ok()?;
        let least = goal.map_or(Some(f32::MIN_POSITIVE), |goal| self.goal_strength(goal))?;
        (strength? >= least).then_some((item, time_ms))
    }

    fn check_goal(&self, goal: &str) -> Result<(), BadRecord> {
        self.goal_strength(goal).map(drop).ok_or_else(|| BadRecord::new(format_args!(
            "the goal {goal:?} is no event with a positive weight; take one such as buy, or set oryx.als.event-weights"
        )))
    }

    fn check_rules(&self, request: &Request) -> Result<(), ApiError> {
        serving::check_rules(request)
    }

    fn redact_shards(
        &self,
        team: &mut Team,
        generation: &Generation,
        subjects: &[String],
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        let model = team.agree(Checkpoint::open(generation))?;
        Draft::without(team, &model, subjects).write(team, shards, self.settings.for_oryx)
    }

    fn read_notes(&self, lines: &mut Lines, spool: &mut NoteSpool) -> Result<(), InputError> {
        catalogue::read(&self.settings.item_columns, lines, spool)
    }

    fn import(&self, model: &str, rest: ForeignParts, out: &mut Artifacts) -> Result<(), AppError> {
        oryx::import(&self.settings, model, rest)?.write_alone(out, self.settings.for_oryx)
    }

    fn export_history(&self, history: &History, out: &mut Export) -> Result<(), AppError> {
        files::export(&self.settings, history, out)
    }

    fn export(&self, generation: &Generation, folder: &Path) -> Result<(), AppError> {
        oryx::export(&Checkpoint::open(generation)?, folder, self.settings.for_oryx)
    }

    fn as_up(key: &str, payload: &str) -> Option<String> {
        (key == messages::VECTOR).then(|| VectorUpdate::decode(payload).ok())?.map(|it| it.to_up())
    }

    fn announce(
        &self,
        generation: &Generation,
        send: &mut dyn FnMut(&str) -> Result<(), AppError>,
    ) -> Result<(), AppError> {
        oryx::announce(&Checkpoint::open(generation)?, self.settings.has_known_items, send)
    }
}
