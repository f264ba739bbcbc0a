//! The app's routes: queries, and writes that are durable before they are acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::intake::{Intake, SMALL_BODY_BYTES, handler_failed};
use super::meters::Meters;
use super::recorder::Recorder;
use super::served_model::{ServedModel, View};
use super::settings::Settings;
use super::snapshot::Overview;
use super::throttle::Throttle;
use super::waiters::Waiters;
use crate::api::Endpoint;
use crate::app::{AnyModel, AnyNotes, Effect, Plugin};
use crate::clock::now_ms;
use crate::control::{Command, ERASE, Erasure, State};
use crate::deployment::Deployment;
use crate::error::Error;
use crate::experiments::Reporter;
use crate::http::Answer;
use crate::input::Reader;
use crate::topic::{Block, Position, Role, WriteTag};
use crate::updates::Commit;
use crate::upload::{self, Write};
use crate::{ApiError, Request, Spool};

/// Answers one of the engine's routes, and may block.
pub(super) type Handler = fn(&Serving, &Request) -> Result<Answer, ApiError>;

pub(super) struct Serving {
    pub settings: Settings,
    pub deployment: Arc<Deployment>,
    pub plugin: Arc<dyn Plugin>,
    pub served: ServedModel,
    pub state: State,
    /// Held from checking a change to the state until it is applied.
    pub managing: Mutex<()>,
    /// Held from looking for a file until it is stored, so that only one upload reports it.
    storing_once: Mutex<()>,
    pub recorder: Recorder,
    pub reporter: Mutex<Reporter>,
    pub meters: Meters,
    waiters: Waiters,
    pub overview: Mutex<Overview>,
    intake: Intake,
    pub throttle: Throttle,
    /// The app's, and after them the engine's.
    pub endpoints: Vec<Endpoint>,
    pub effects: Vec<Effect>,
    /// For the last of the endpoints.
    pub handlers: Vec<Handler>,
    /// When each endpoint's warnings were last logged.
    pub warned: Mutex<BTreeMap<usize, Instant>>,
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(error) => error.into(),
            Error::Refused(reason) => Self::new(409, reason),
            other => Self::unavailable(other),
        }
    }
}

impl Serving {
    pub fn new(
        settings: Settings,
        deployment: Arc<Deployment>,
        intake: Intake,
        plugin: Arc<dyn Plugin>,
        own_routes: impl FnOnce(&[Endpoint]) -> (Vec<Endpoint>, Vec<Handler>),
    ) -> Self {
        let (mut endpoints, effects): (Vec<_>, Vec<_>) = plugin.routes().into_iter().unzip();
        let (own, handlers) = own_routes(&endpoints);
        endpoints.extend(own);
        Self {
            settings,
            deployment,
            served: ServedModel::new(&*plugin),
            plugin,
            intake,
            storing_once: Mutex::default(),
            throttle: Throttle::new(endpoints.len()),
            meters: Meters::default(),
            waiters: Waiters::default(),
            overview: Mutex::default(),
            endpoints,
            effects,
            handlers,
            state: State::default(),
            managing: Mutex::default(),
            recorder: Recorder::default(),
            reporter: Mutex::default(),
            warned: Mutex::default(),
        }
    }

    /// Runs `work` where it may block.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let serving = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&serving)).await;
        outcome.unwrap_or_else(|_| Err(handler_failed()))
    }

    /// Runs `read` on the notes and on the model, or on the reason why there is none.
    pub fn consult<T>(
        &self,
        read: impl FnOnce(Result<&dyn AnyModel, &dyn Fn() -> ApiError>, &dyn AnyNotes) -> T,
    ) -> T {
        self.consult_generation(None, read).0
    }

    /// As [`Self::consult`], on the `wanted` generation if that is kept. It says which one it was.
    pub fn consult_generation<T>(
        &self,
        wanted: Option<u64>,
        read: impl FnOnce(Result<&dyn AnyModel, &dyn Fn() -> ApiError>, &dyn AnyNotes) -> T,
    ) -> (T, Option<u64>) {
        let is_current = self.served.view.borrow().is_current;
        let explain = || self.explain_no_model(is_current);
        self.served.read(wanted, |model, notes| {
            read(model.filter(|_| is_current).ok_or(&explain as _), notes)
        })
    }

    pub fn apply_commands(&self, commands: Vec<(u64, Command)>) {
        self.state.apply(&commands);
        self.served.apply_commands(commands);
    }

    /// Applies a frame if it is the next one of the served run, and says whether it was.
    pub fn continue_run(&self, commit: &Commit, blocks: &[Block]) -> bool {
        let is_applied = self.served.continue_run(commit, blocks);
        if is_applied {
            self.reflect(&commit.position);
        }
        is_applied
    }

    /// To be called once the answers reflect the input up to `position`.
    pub fn reflect(&self, position: &Position) {
        self.meters.reflect(position);
        self.waiters.wake(position);
    }

    /// 204 once the view passes `test`, or 202 if that takes too long.
    pub async fn wait_until(&self, test: impl FnMut(&View) -> bool) -> Answer {
        self.wait_for(std::future::ready(()), test).await
    }

    /// As [`Self::wait_until`], after `first`.
    async fn wait_for(&self, first: impl Future, mut test: impl FnMut(&View) -> bool) -> Answer {
        let passed = async {
            first.await;
            _ = self.served.view.subscribe().wait_for(|view| view.is_current && test(view)).await;
        };
        match tokio::time::timeout(self.settings.wait_timeout, passed).await {
            Ok(_) => Answer::Empty(204),
            Err(_) => Answer::Accepted(
                "stored, but not yet reflected in the answers; see /admin/status".into(),
            ),
        }
    }

    /// Appends to the control topic, and returns the offset after the command.
    pub fn command(&self, key: &str, payload: &str) -> Result<u64, Error> {
        Ok(self.deployment.topic(Role::Control)?.append(vec![Block::of(key, payload)])?.get(0))
    }

    /// Has the app turn a request into messages.
    pub fn check(&self, route: usize, role: Role, request: &Request) -> Result<Write, ApiError> {
        let mut spool = Spool::new(self.deployment.dir.clone());
        self.plugin.write(route, request, &mut spool)?;
        let tag = request.idempotency_key.as_ref().filter(|_| role == Role::Input).map(|key| {
            let digest = blake3::keyed_hash(
                request.digest().as_bytes(),
                &[&route.to_le_bytes(), &key[..]].concat(),
            );
            WriteTag::of(digest, Some(now_ms()))
        });
        Ok((spool, tag))
    }

    pub fn append(&self, role: Role, writes: Vec<Write>) -> Result<Position, ApiError> {
        if crate::fail::sabotaged("append") {
            return Ok(Position::default());
        }
        let end = upload::append(&self.deployment, role, &*self.plugin, writes);
        self.overview.lock().write_error =
            end.as_ref().err().map(|it| (it.to_string(), Instant::now()));
        Ok(end?)
    }

    /// Stores a file under the tag that the command line would give it, unless it is there already.
    fn store_once(&self, route: usize, request: &Request) -> Result<(Position, u64), ApiError> {
        let (spool, _) = self.check(route, Role::Input, request)?;
        let records = spool.accepted();
        let tag = WriteTag::of_file(request.file_digest.borrow().finish(), records);
        let _alone = self.storing_once.lock();
        if records > 0 && Reader::ledger_now(&self.deployment)?.count(&tag.id) >= records {
            request.warn("this file was already ingested, so it is skipped");
            let end = self.deployment.topic(Role::Input).and_then(|topic| topic.bounds());
            return Ok((end.map_err(Error::from)?.end, 0));
        }
        Ok((self.append(Role::Input, vec![(spool, Some(tag))])?, records))
    }

    /// Returns a position at or after the write's end, and the number of its records.
    async fn store(
        self: &Arc<Self>,
        route: usize,
        role: Role,
        request: Request,
    ) -> Result<(Position, u64), ApiError> {
        let turn = self.throttle.admit_write(request.body_bytes).await;
        let is_once = self.endpoints[route].is_upload && request.flag("once");
        if role == Role::Input && request.body_bytes <= SMALL_BODY_BYTES && !is_once {
            return self.intake.store(route, request).await;
        }
        self.blocking(move |serving| {
            let _turn = turn;
            if is_once {
                return serving.store_once(route, &request);
            }
            let write = serving.check(route, role, &request)?;
            let records = write.0.accepted();
            Ok((serving.append(role, vec![write])?, records))
        })
        .await
    }

    pub async fn write(
        self: Arc<Self>,
        route: usize,
        request: Request,
    ) -> Result<Answer, ApiError> {
        let (arrived, waits) = (Instant::now(), request.flag("wait"));
        let (end, records) = self.store(route, Role::Input, request).await?;
        self.overview.lock().input_end.advance_to(&end);
        self.meters.await_reflection(end.clone(), arrived);
        let reached = (waits && end != Position::default()).then(|| self.waiters.add(end.clone()));
        // The frame may have overtaken this thread.
        let served =
            self.served.view.borrow().served.as_ref().map(|served| served.position.clone());
        served.filter(|served| served.covers(&end)).inspect(|served| self.reflect(served));
        let answer = match reached {
            Some(reached) => {
                self.wait_for(reached, |view| view.kept.values().all(|it| it.position.covers(&end)))
                    .await
            }
            None => Answer::Empty(204),
        };
        Ok(Answer::Stored(answer.into(), records))
    }

    pub async fn note(self: Arc<Self>, route: usize, request: Request) -> Result<Answer, ApiError> {
        let waits = request.flag("wait");
        let (end, records) = self.store(route, Role::Control, request).await?;
        let answer = match waits {
            true => self.wait_until(|view| view.control >= end.get(0)).await,
            false => Answer::Empty(204),
        };
        Ok(Answer::Stored(answer.into(), records))
    }

    /// An erasure always waits: whoever asked for it must be able to rely on the reply. It covers
    /// every id of the person.
    pub async fn erase(self: Arc<Self>, request: Request) -> Result<Answer, ApiError> {
        let store = move |serving: &Self| {
            if serving.effects.contains(&Effect::Merge) {
                serving.recorder.flush(&serving.deployment, &serving.state)?;
                serving.current_state()?;
            }
            let topic = |role| serving.deployment.topic(role).map_err(Error::from);
            let before = topic(Role::Input)?.bounds().map_err(Error::from)?.end;
            let mut block = Block::default();
            // The account goes last, so that a retry after a failure still finds its other ids.
            for subject in request.ids_of(&request.segments()[0]).into_iter().rev() {
                let erasure =
                    Erasure { subject, before: before.clone(), requested_ms: Some(now_ms()) };
                block.push(ERASE.as_bytes(), serde_json::json!(erasure).to_string().as_bytes());
            }
            Ok(topic(Role::Control)?.append(vec![block]).map_err(Error::from)?.get(0))
        };
        let end = self.blocking(store).await?;
        let is_erased = |view: &View| {
            view.control >= end
                && view.served.iter().chain(view.kept.values()).all(|it| it.erased >= end)
        };
        Ok(self.wait_until(is_erased).await)
    }

    /// Blocks until this server has applied the commands before `end`, and says whether it has.
    pub fn await_commands(&self, end: u64) -> bool {
        let mut view = self.served.view.subscribe();
        let applied = view.wait_for(|view| view.has_commands && view.control >= end);
        let applied = tokio::time::timeout(self.settings.wait_timeout, applied);
        tokio::runtime::Handle::current().block_on(applied).is_ok()
    }

    /// The state, once it has all that any replica has acknowledged.
    pub fn current_state(&self) -> Result<&State, ApiError> {
        let bounds = self.deployment.topic(Role::Control).and_then(|topic| topic.bounds());
        match self.await_commands(bounds.map_err(Error::from)?.end.get(0)) {
            true => Ok(&self.state),
            false => Err(ApiError::unavailable("this server is behind the control topic")),
        }
    }
}
