//! Admits each request, and passes it to the app's route or the engine's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use super::service::Serving;
use super::{admin, parameters};
use crate::api::{Endpoint, Remarks};
use crate::app::Effect;
use crate::http::{Answer, Service};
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
            None => Box::pin(admin::ROUTES[endpoint - self.effects.len()].handle(self, request)),
        }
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

    fn admit(&self, endpoint: usize) -> Result<(), ApiError> {
        let effect = self.effects.get(endpoint);
        let changes = effect
            .map_or(self.endpoints[endpoint].method != Method::Get, |it| *it != Effect::Query);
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
        if request.body_bytes == 0 && request.query.is_empty() {
            return self.route(endpoint, request);
        }
        let remarks = request.remarks.insert(Arc::default()).clone();
        for (name, fault) in parameters::faults(&self.endpoints[endpoint], &request) {
            match name {
                _ if self.info().refuses_unknown_parameters => {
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
