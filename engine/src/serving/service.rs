//! The app's routes: queries, and writes that are durable before they are acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::heavy::{Kind, Throttle};
use super::intake::{Intake, SMALL_BODY_BYTES, handler_failed};
use super::meters::Meters;
use super::served_model::{ServedModel, View};
use super::settings::Settings;
use super::snapshot::Overview;
use super::waiters::Waiters;
use crate::api::Endpoint;
use crate::app::{AnyModel, AnyNotes, Effect, Plugin};
use crate::clock::now_ms;
use crate::control::{ERASE, Erasure};
use crate::deployment::Deployment;
use crate::error::Error;
use crate::http::Answer;
use crate::topic::{Block, Position, Role, WriteTag};
use crate::updates::Commit;
use crate::upload::{self, Write};
use crate::{ApiError, Request, Spool};

pub(super) struct Serving {
    pub settings: Settings,
    pub deployment: Arc<Deployment>,
    pub plugin: Arc<dyn Plugin>,
    pub served: ServedModel,
    pub meters: Meters,
    waiters: Waiters,
    pub overview: Mutex<Overview>,
    intake: Intake,
    pub throttle: Throttle,
    /// The app's, and after them the engine's.
    pub endpoints: Vec<Endpoint>,
    pub effects: Vec<Effect>,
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
        own_routes: impl Iterator<Item = Endpoint>,
    ) -> Self {
        let (mut endpoints, effects): (Vec<_>, Vec<_>) = plugin.routes().into_iter().unzip();
        endpoints.extend(own_routes);
        Self {
            settings,
            deployment,
            served: ServedModel::new(&*plugin),
            plugin,
            intake,
            throttle: Throttle::new(endpoints.len()),
            meters: Meters::default(),
            waiters: Waiters::default(),
            overview: Mutex::default(),
            endpoints,
            effects,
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
        let is_current = self.served.view.borrow().is_current;
        let explain = || self.explain_no_model(is_current);
        self.served
            .read(|model, notes| read(model.filter(|_| is_current).ok_or(&explain as _), notes))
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

    /// Returns a position at or after the write's end, and the number of its records.
    async fn store(
        self: &Arc<Self>,
        route: usize,
        role: Role,
        request: Request,
    ) -> Result<(Position, u64), ApiError> {
        let turn = self.throttle.admit_write(request.body_bytes).await;
        if role == Role::Input && request.body_bytes <= SMALL_BODY_BYTES {
            return self.intake.store(route, request).await;
        }
        self.blocking(move |serving| {
            let (_turn, write) = (turn, serving.check(route, role, &request)?);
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
            Some(reached) => self.wait_for(reached, |_| true).await,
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

    pub async fn query(
        self: Arc<Self>,
        route: usize,
        request: Request,
    ) -> Result<Answer, ApiError> {
        let kind = Kind::of(route, &request);
        let turn = self.throttle.admit_query(kind).await;
        // The closure holds the turn, since the work goes on even if the client hangs up.
        let query = move |serving: &Self| {
            let reply = serving.consult(|model, notes| {
                let started = Instant::now();
                let reply = serving.plugin.query(route, model, notes, &request);
                reply.inspect(|it| serving.throttle.learn(kind, it.rows(), started.elapsed()))
            })?;
            Ok(match turn {
                Some(turn) => Answer::Heavy(reply, Box::new(turn)),
                None => Answer::Reply(reply),
            })
        };
        self.blocking(query).await
    }

    /// An erasure always waits: whoever asked for it must be able to rely on the reply.
    pub async fn erase(self: Arc<Self>, request: Request) -> Result<Answer, ApiError> {
        let store = move |serving: &Self| {
            let before = serving
                .deployment
                .topic(Role::Input)
                .and_then(|it| it.bounds())
                .map_err(Error::from)?
                .end;
            let (subject, requested_ms) = (request.segments()[0].clone(), Some(now_ms()));
            let erasure = Erasure { subject, before, requested_ms };
            Ok(serving.command(ERASE, &serde_json::json!(erasure).to_string())?)
        };
        let end = self.blocking(store).await?;
        Ok(self
            .wait_until(|view| {
                view.control >= end && view.served.as_ref().is_none_or(|it| it.erased >= end)
            })
            .await)
    }
}
