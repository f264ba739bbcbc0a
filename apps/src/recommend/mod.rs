//! The next item: several sources name candidates, and a learnt ranker orders them. The crate
//! `recommender` has the model; here are its names, files, layers and routes.

mod batch;
mod checkpoint;
mod evaluate;
mod files;
mod load;
mod messages;
mod record;
mod serving;
mod settings;
mod speed;
mod weights;

use std::borrow::Cow;
use std::path::Path;

use engine::{
    ApiError, App, AppError, AppInfo, BadRecord, Build, Config, ConfigError, Events, Export,
    Generation, History, Hyperparameter, InputError, Lines, NoteSpool, Request, Shards, Spool,
    Summary,
};
use operators::team::Team;

use self::record::Record;
use self::settings::Settings;
use crate::lists::Rescorers;
use crate::{catalogue, events};

pub(crate) struct Recommend {
    settings: Settings,
    rescorers: Rescorers,
}

impl Recommend {
    pub fn new(config: &Config, rescorers: &Rescorers) -> Result<Self, ConfigError> {
        Ok(Self {
            settings: Settings::read(config)?,
            rescorers: rescorers.chosen(config, "recommend.rescorer-provider-class")?,
        })
    }
}

impl App for Recommend {
    const INFO: AppInfo = {
        let about = "Recommend the next item, from rows of user, item, event and time";
        let mut info = AppInfo::new("recommend", about, include_str!("sample.csv"));
        info.sample_notes = include_str!("sample-items.csv");
        info.add_route = "/ingest";
        info.maps_columns = true;
        info.console = include_str!("panel.js");
        info.console_modules = crate::lists::CONSOLE_MODULES;
        info.defaults = &[include_str!("../../../conf/defaults-recommend.conf")];
        info.serving_keys = &["recommend.rescorer-provider-class"];
        info.learns_from_notes = true;
        info.refuses_unknown_parameters = true;
        info.evaluates = true;
        info.adopts = &["als", "recommend"];
        info
    };
    type Record<'a> = Record<'a>;
    type Trainer = batch::Builder;
    type Speed = engine::Streaming<speed::LiveHistories>;
    type Model = serving::Recommender;

    fn configure(config: &Config) -> Result<Self, ConfigError> {
        Self::new(config, &Rescorers::default())
    }

    #[inline(always)]
    fn parse<'a>(&self, message: &'a str) -> Result<Record<'a>, BadRecord> {
        Record::parse(message, &self.settings.weights)
    }

    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        files::read(&self.settings, lines, spool)
    }

    fn hyperparameters(&self) -> Vec<Hyperparameter> {
        vec![self.settings.leaves.clone()]
    }

    fn subject<'a>(&self, message: &'a str) -> Option<Cow<'a, str>> {
        events::user_of(message)
    }

    fn with_subject(&self, message: &str, user: &str) -> Option<String> {
        events::with_user(message, user)
    }

    fn conversion<'a>(&self, message: &'a str, goal: Option<&str>) -> Option<(Cow<'a, str>, i64)> {
        let Record { item, weight, time_ms, name, .. } = self.parse(message).ok()?;
        let is_goal =
            goal.map_or(weight? > 0.0, |goal| name != 0 && name == record::name_hash(goal));
        is_goal.then_some((item, time_ms))
    }

    fn check_goal(&self, goal: &str) -> Result<(), BadRecord> {
        let wrong = || {
            BadRecord::new(format_args!(
                "the goal must be an event's name, such as buy, not {goal:?}"
            ))
        };
        events::is_event_name(goal).then_some(()).ok_or_else(wrong)
    }

    fn check_rules(&self, request: &Request) -> Result<(), ApiError> {
        serving::check_rules(request, &self.settings.sources)
    }

    fn redact_shards(
        &self,
        team: &mut Team,
        generation: &Generation,
        subjects: &[String],
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        let model = team.agree(checkpoint::Checkpoint::open(generation))?;
        model.without(team, subjects).write(team, shards)
    }

    fn read_notes(&self, lines: &mut Lines, spool: &mut NoteSpool) -> Result<(), InputError> {
        catalogue::read(&self.settings.item_columns, lines, spool)
    }

    fn export_history(&self, history: &History, out: &mut Export) -> Result<(), AppError> {
        files::export(&self.settings, history, out)
    }

    fn export(&self, _generation: &Generation, _folder: &Path) -> Result<(), AppError> {
        Err(AppError::new("Oryx has no layout for this model; `gemsbok predict` writes its lists"))
    }

    fn adopt(&self, message: &str, arrived_ms: Option<i64>) -> Option<String> {
        record::adopt(message, arrived_ms, &self.settings.weights)
    }

    fn evaluate(
        &self,
        team: &mut Team,
        build: &Build,
        events: Events<Self>,
    ) -> Result<Summary, AppError> {
        evaluate::run(self, team, build, events)
    }
}
