//! Admits each request, and passes it to the app's route or the engine's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use super::admin;
use super::lists::Assignment;
use super::service::Serving;
use super::throttle::QueryKind;
use crate::api::{Caller, Endpoint, Remarks, request_faults};
use crate::app::Effect;
use crate::control::Keys;
use crate::http::{Answer, GENERATION_HEADER, Service};
use crate::{ApiError, AppInfo, Method, Request};

type Answering = BoxFuture<'static, Result<Answer, ApiError>>;

/// The most warnings about one request.
const MAX_WARNINGS: usize = 8;
/// A client that keeps sending the same must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

impl Serving {
    fn route(self: Arc<Self>, endpoint: usize, request: Request) -> Answering {
        match self.effects.get(endpoint) {
            Some(Effect::Query) => Box::pin(self.query(endpoint, request)),
            Some(Effect::Write) => Box::pin(self.write(endpoint, request)),
            Some(Effect::Note) => Box::pin(self.note(endpoint, request)),
            Some(Effect::Erase) => Box::pin(self.erase(request)),
            Some(Effect::Merge) => {
                Box::pin(async move { self.blocking(move |it| it.merge(&request)).await })
            }
            None => {
                match (endpoint - self.effects.len()).checked_sub(admin::ROUTES.len()) {
                    None => {
                        Box::pin(admin::ROUTES[endpoint - self.effects.len()].handle(self, request))
                    }
                    Some(at) => Box::pin(async move {
                        self.blocking(move |it| it.handlers[at](it, &request)).await
                    }),
                }
            }
        }
    }

    async fn query(
        self: Arc<Self>,
        route: usize,
        mut request: Request,
    ) -> Result<Answer, ApiError> {
        let assignment = match &self.endpoints[route] {
            list if list.is_list => self.assign(list, &mut request)?,
            _ => Assignment::default(),
        };
        let kind = QueryKind::of(route, &request);
        let turn = self.throttle.admit_query(kind).await;
        // The closure holds the turn, since the work goes on even if the client hangs up.
        let query = move |serving: &Self| {
            let (reply, generation) =
                serving.consult_generation(assignment.generation, |model, notes| {
                    let started = Instant::now();
                    let reply = serving.plugin.query(route, model, notes, &request);
                    reply.inspect(|it| serving.throttle.record(kind, it.rows(), started.elapsed()))
                });
            let mut reply = reply?;
            if assignment.generation.is_none_or(|wanted| Some(wanted) == generation) {
                reply = serving.record(assignment, reply);
            }
            if let Some(generation) = generation {
                reply = reply.with_header(GENERATION_HEADER, generation);
            }
            Ok(match turn {
                Some(turn) => Answer::Heavy(reply, Box::new(turn)),
                None => Answer::Reply(reply),
            })
        };
        self.blocking(query).await
    }

    fn log_warnings(&self, endpoint: usize, warnings: &[String]) {
        let mut logged = self.warned.lock();
        if logged.get(&endpoint).is_none_or(|when| when.elapsed() > WARNING_INTERVAL) {
            logged.insert(endpoint, Instant::now());
            let Endpoint { method, path, .. } = &self.endpoints[endpoint];
            warnings.iter().for_each(|it| tracing::warn!("{} {path}: {it}", method.name()));
        }
    }
}

impl Service for Serving {
    fn info(&self) -> &AppInfo {
        self.plugin.info()
    }

    fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    fn caller(&self, bearer: &str) -> Result<Option<Caller>, ApiError> {
        match Keys::has_known_prefix(bearer) {
            false => Ok(None),
            true if self.served.view.borrow().has_commands => {
                Ok(self.state.definitions.read().keys.caller(bearer))
            }
            true => {
                Err(ApiError::unavailable("this server is starting, and has yet to read the keys"))
            }
        }
    }

    fn generation(&self) -> Option<u64> {
        self.served.view.borrow().served.as_ref()?.base.generation()
    }

    fn admit(&self, endpoint: usize) -> Result<(), ApiError> {
        let (effect, Endpoint { method, scope, .. }) =
            (self.effects.get(endpoint), &self.endpoints[endpoint]);
        let changes =
            effect.map_or(*method != Method::Get && scope.is_some(), |it| *it != Effect::Query);
        if changes && self.settings.http.read_only {
            return Err(ApiError::new(
                403,
                "this server is read-only (oryx.serving.api.read-only)",
            ));
        }
        if effect == Some(&Effect::Write)
            && let Some(lag) = self.lag().filter(|&lag| lag > self.settings.max_lag_records)
        {
            return Err(ApiError::new(
                429,
                format_args!(
                    "the answers trail the input by {lag} records, more than oryx.serving.max-lag-records; try again shortly"
                ),
            ));
        }
        Ok(())
    }

    fn handle(self: Arc<Self>, endpoint: usize, mut request: Request) -> Answering {
        request.merges = Some(self.state.merges.clone());
        if request.body_bytes == 0 && request.query.is_empty() && !self.endpoints[endpoint].is_list
        {
            return self.route(endpoint, request);
        }
        let remarks = request.remarks.insert(Arc::default()).clone();
        for (name, fault) in request_faults(&self.endpoints[endpoint], &request) {
            match name {
                _ if self.info().refuses_unknown_parameters
                    || endpoint >= self.effects.len() + admin::ROUTES.len() =>
                {
                    return Box::pin(std::future::ready(Err(ApiError::bad_request(fault))));
                }
                Some(name) => remarks.lock().unread.push((name, fault)),
                None => request.warn(fault),
            }
        }
        Box::pin(async move {
            let answer = self.clone().route(endpoint, request).await?;
            let Remarks { warnings, unread } = std::mem::take(&mut *remarks.lock());
            let all = unread.into_iter().map(|(_, fault)| fault).chain(warnings);
            let warnings = Vec::from_iter(all.take(MAX_WARNINGS));
            if warnings.is_empty() {
                return Ok(answer);
            }
            self.log_warnings(endpoint, &warnings);
            Ok(Answer::Warned(answer.into(), warnings))
        })
    }

    fn observe(&self, endpoint: Option<usize>, status: u16, elapsed: Duration) {
        *self.meters.answers.lock().entry((endpoint, status)).or_default() += 1;
        if endpoint.is_some_and(|endpoint| endpoint < self.effects.len()) {
            self.meters.requests.record(elapsed);
        }
    }
}
