//! Makes a [`Plugin`] of an [`App`].

use std::any::Any;
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use operators::team::{Pending, Team};

use super::plugin::{
    AnyModel, AnyNotes, AnySpeed, AnyTrainer, Effect, Fitted, OpenedSpeed, Plugin,
};
use super::route::Action;
use super::{Feed, Limits, Screen};
use crate::api::Endpoint;
use crate::*;

type Configure = dyn Fn(&Config) -> Result<Arc<dyn Plugin>, ConfigError> + Send + Sync;

/// An app that a program was built with.
pub(crate) struct Registered {
    pub info: AppInfo,
    pub configure: Box<Configure>,
    pub infer: fn(&Config, FirstInput) -> Result<Inferred, AppError>,
    pub revise: fn(&Config, Revision) -> Result<Inferred, AppError>,
    pub as_up: fn(&str, &str) -> Option<String>,
}

impl Registered {
    pub fn new<A: App>(
        make: impl Fn(&Config) -> Result<A, ConfigError> + Send + Sync + 'static,
    ) -> Self {
        let configure = move |config: &Config| {
            let adapter =
                Adapter { app: Arc::new(make(config)?), info: A::INFO, routes: A::Model::routes() };
            Ok(Arc::new(adapter) as Arc<dyn Plugin>)
        };
        Self {
            info: A::INFO,
            configure: Box::new(configure),
            infer: A::infer,
            revise: A::revise,
            as_up: A::as_up,
        }
    }
}

struct Adapter<A: App> {
    app: Arc<A>,
    info: AppInfo,
    routes: Vec<Route<A>>,
}

/// One of an app's values, with the app.
struct With<A, T>(Arc<A>, T);

fn own<T: Any>(value: &dyn Any) -> &T {
    value.downcast_ref().expect("an app is given only its own values")
}

impl<A: App> Plugin for Adapter<A> {
    fn info(&self) -> &AppInfo {
        &self.info
    }

    fn check(&self, message: &str, screen: &mut Screen) -> Result<(), BadRecord> {
        let record = self.app.parse(message)?;
        screen.admit(|check| self.app.checked_value(&record, check))
    }

    fn outlier_checks(&self) -> Vec<OutlierCheck> {
        self.app.outlier_checks()
    }

    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        self.app.read(lines, spool)
    }

    fn read_notes(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        self.app.read_notes(lines, &mut NoteSpool(spool))
    }

    fn hyperparameters(&self) -> Vec<Hyperparameter> {
        self.app.hyperparameters()
    }

    fn live_metric(&self) -> &'static str {
        self.app.live_metric()
    }

    fn subject<'a>(&self, message: &'a str) -> Option<Cow<'a, str>> {
        self.app.subject(message)
    }

    fn with_subject(&self, message: &str, subject: &str) -> Option<String> {
        self.app.with_subject(message, subject)
    }

    fn conversion<'a>(&self, message: &'a str, goal: Option<&str>) -> Option<(Cow<'a, str>, i64)> {
        self.app.conversion(message, goal)
    }

    fn check_goal(&self, goal: &str) -> Result<(), BadRecord> {
        self.app.check_goal(goal)
    }

    fn check_rules(&self, request: &Request) -> Result<(), ApiError> {
        self.app.check_rules(request)
    }

    fn redact(
        &self,
        team: &mut Team,
        from: &Generation,
        subjects: &[String],
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        self.app.redact_shards(team, from, subjects, shards)
    }

    fn import(&self, model: &str, rest: ForeignParts, out: &mut Artifacts) -> Result<(), AppError> {
        self.app.import(model, rest, out)
    }

    fn export(&self, generation: &Generation, folder: &Path) -> Result<(), AppError> {
        self.app.export(generation, folder)
    }

    fn export_history(&self, history: &History, out: &mut Export) -> Result<(), AppError> {
        self.app.export_history(history, out)
    }

    fn announce(
        &self,
        from: &Generation,
        send: &mut dyn FnMut(&str) -> Result<(), AppError>,
    ) -> Result<(), AppError> {
        self.app.announce(from, send)
    }

    fn trainer(
        &self,
        team: &mut Team,
        build: &Build,
        feed: &mut dyn Feed,
        screen: &mut Screen,
    ) -> Result<Box<dyn AnyTrainer>, AppError> {
        let trainer =
            A::Trainer::load(&self.app, team, build, Events { app: &self.app, feed, screen })?;
        Ok(Box::new(With(self.app.clone(), trainer)))
    }

    fn evaluate(
        &self,
        team: &mut Team,
        build: &Build,
        feed: &mut dyn Feed,
        screen: &mut Screen,
    ) -> Result<Summary, AppError> {
        self.app.evaluate(team, build, Events { app: &self.app, feed, screen })
    }

    fn adopt(&self, message: &str, arrived_ms: Option<i64>) -> Option<String> {
        self.app.adopt(message, arrived_ms)
    }

    fn speed(
        &self,
        team: &mut Team,
        from: &Generation,
        erased: &[String],
        limits: &Limits,
    ) -> Result<OpenedSpeed, AppError> {
        let (app, screen) = (self.app.clone(), Screen::new(self.outlier_checks(), limits));
        if let Some(open) = A::Speed::DATAFLOW {
            return open.0(app, from, screen).map(OpenedSpeed::Dataflow);
        }
        let speed = A::Speed::open(&app, team, from, erased)?;
        Ok(OpenedSpeed::Blocking(Box::new(With(app, (speed, screen)))))
    }

    fn model(&self, generation: &Generation) -> Result<Box<dyn AnyModel>, AppError> {
        Ok(Box::new(With(self.app.clone(), A::Model::load(&self.app, generation)?)))
    }

    fn notes(&self) -> Box<dyn AnyNotes> {
        Box::new(<A::Model as Model<A>>::Notes::default())
    }

    fn combine_notes(&self, note: &mut Option<Note>, change: Option<Note>) {
        <A::Model as Model<A>>::Notes::combine(note, change);
    }

    fn routes(&self) -> Vec<(Endpoint, Effect)> {
        let effect = |action: &Action<A>| match action {
            Action::Query(_) => Effect::Query,
            Action::Write(_) => Effect::Write,
            Action::Note(_) => Effect::Note,
            Action::Erase => Effect::Erase,
            Action::Merge => Effect::Merge,
        };
        self.routes.iter().map(|route| (route.endpoint.clone(), effect(&route.action))).collect()
    }

    fn query(
        &self,
        route: usize,
        model: Result<&dyn AnyModel, &dyn Fn() -> ApiError>,
        notes: &dyn AnyNotes,
        request: &Request,
    ) -> Result<Reply, ApiError> {
        let Action::Query(handler) = &self.routes[route].action else {
            unreachable!("it is a query")
        };
        let model = model.map(|model| &own::<With<A, A::Model>>(model).1);
        handler(&Served { app: &self.app, notes: own(notes), model }, request)
    }

    fn write(&self, route: usize, request: &Request, spool: &mut Spool) -> Result<(), ApiError> {
        match &self.routes[route].action {
            Action::Write(handler) | Action::Note(handler) => handler(&self.app, request, spool),
            _ => unreachable!("it is a write"),
        }
    }
}

impl<A: App> AnyTrainer for With<A, A::Trainer> {
    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Fitted>, AppError> {
        Ok(self.1.fit(team, params, rows, progress)?.map(|fitted| Box::new(fitted) as Fitted))
    }

    fn score(&mut self, team: &mut Team, fitted: &Fitted) -> Option<Scores> {
        self.1.score(team, own(&**fitted))
    }

    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        self.1.score_served(team, served)
    }

    fn publish(
        self: Box<Self>,
        team: &mut Team,
        fitted: Fitted,
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        self.1.publish_shards(team, *fitted.downcast().expect("this trainer fitted it"), shards)
    }
}

impl<A: App> AnySpeed for With<A, (A::Speed, Screen)> {
    fn learn(
        &mut self,
        team: &mut Team,
        feed: &mut dyn Feed,
        quality: &mut Quality,
    ) -> Result<(), AppError> {
        let With(app, (speed, screen)) = self;
        speed.learn(team, Events { app, feed, screen }, quality)
    }

    fn emit(&mut self, team: &mut Team, frame: &mut Frame) {
        self.1.0.emit(team, frame);
    }
}

impl<A: App> AnyModel for With<A, A::Model> {
    fn duplicate(&self) -> Box<dyn AnyModel> {
        Box::new(Self(self.0.clone(), self.1.clone()))
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        self.1.apply(key, payload)
    }

    fn apply_oryx(&mut self, payload: &str) -> Result<(), BadRecord> {
        self.1.apply_oryx(payload)
    }

    fn settle(&mut self, notes: &dyn AnyNotes) {
        self.1.settle(own(notes));
    }

    fn apply_notes(&mut self, notes: &dyn AnyNotes, changed: Option<&[String]>) {
        self.1.apply_notes(own(notes), changed);
    }

    fn summary(&self, notes: &dyn AnyNotes) -> Summary {
        self.1.summary(&self.0, own(notes))
    }

    fn drift(&self) -> Option<Drift> {
        self.1.drift(&self.0)
    }

    fn predict(
        &self,
        notes: &dyn AnyNotes,
        input: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        self.1.predict_with(&self.0, own(notes), input, options, write)
    }
}

impl<N: Notes> AnyNotes for N {
    fn patch(&mut self, key: &str, fields: Option<&Note>) {
        Notes::patch(self, key, fields);
    }
}
