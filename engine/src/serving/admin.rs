//! The routes that every app has.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::metrics;

use super::service::Serving;
use crate::announce::announce;
use crate::api::{Endpoint, Scope};
use crate::control::BUILD;
use crate::error::Error;
use crate::http::Answer;
use crate::models::{self, Releases};
use crate::{ApiError, Method, Param, Request, Shape};

#[derive(Clone, Copy)]
pub(super) enum Route {
    Ready,
    Health,
    Metrics,
    Status,
    Summary,
    Rejected,
    Build,
    Models,
    RollBack,
    Release,
    Model,
}

pub(super) const ROUTES: [Route; 11] = {
    use Route::*;
    [Ready, Health, Metrics, Status, Summary, Rejected, Build, Models, RollBack, Release, Model]
};

impl Route {
    pub fn endpoint(&self) -> Endpoint {
        let object = Some(Shape::Custom(r#"{"type":"object"}"#));
        let list = Some(Shape::Custom(r#"{"type":"array","items":{"type":"object"}}"#));
        let (path, summary, shape) = match self {
            Self::Ready => {
                ("/ready", "200 once queries are answered, otherwise 503", Some(Shape::Raw))
            }
            Self::Health => ("/health", "200 while the server runs", Some(Shape::Raw)),
            Self::Metrics => ("/metrics", "Figures for Prometheus", Some(Shape::Raw)),
            Self::Status => ("/admin/status", "The state of every layer", object),
            Self::Summary => ("/admin/summary", "A short account of the served model", object),
            Self::Rejected => ("/admin/rejected", "The latest records that were set aside", list),
            Self::Models => ("/admin/models", "The kept generations", list),
            Self::Model => {
                ("/admin/models/{id}", "One generation, with its settings and candidates", object)
            }
            Self::Build => ("/admin/batch", "Build a generation now", None),
            Self::RollBack => {
                ("/admin/models/rollback", "Serve an older generation until it is released", None)
            }
            Self::Release => ("/admin/models/release", "Serve the newest generation again", None),
        };
        let id = ("id", Param::Integer, "The generation; by default the one before the served one");
        let params = Vec::from_iter(matches!(self, Self::RollBack).then_some(id));
        let method = if shape.is_some() { Method::Get } else { Method::Post };
        let scope = match self {
            Self::Ready | Self::Health => None,
            Self::Metrics => Some(Scope::Read),
            _ => Some(Scope::Admin),
        };
        Endpoint { params, ..Endpoint::new(method, path, summary, shape, scope) }
    }

    pub async fn handle(self, serving: Arc<Serving>, request: Request) -> Result<Answer, ApiError> {
        let waits = request.flag("wait");
        match self {
            Self::Build => build(&serving, waits).await,
            Self::RollBack => {
                let id = request.integer("id")?.map(i64::cast_unsigned);
                activate(&serving, waits, move |releases| models::roll_back(releases, id)).await
            }
            Self::Release => activate(&serving, waits, models::release).await,
            read => serving.blocking(move |serving| read.read(serving, &request)).await,
        }
    }

    fn read(self, serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
        let models = &serving.deployment.models;
        Ok(match self {
            Self::Ready => serving.consult(|model, _| {
                model.map(|_| Answer::Empty(200)).map_err(|explain| explain())
            })?,
            Self::Metrics => {
                Answer::Document("text/plain; version=0.0.4; charset=utf-8", metrics::text(serving))
            }
            Self::Status => Answer::json(serving.report()),
            Self::Summary => Answer::json(serving.consult(|model, notes| {
                model.map(|it| it.summary(notes)).map_err(|explain| explain())
            })?),
            Self::Rejected => {
                let view = serving.served.view.borrow();
                Answer::json(
                    view.served.as_ref().map_or(json!([]), |served| json!(served.tally.set_aside)),
                )
            }
            Self::Models => {
                let releases = models.releases()?;
                Answer::json(Vec::from_iter(
                    releases.entries.iter().map(|entry| releases.describe(entry)),
                ))
            }
            Self::Model => {
                let (releases, name) = (models.releases()?, &request.segments()[0]);
                let id = name.parse().ok().filter(|&id| releases.entry(id).is_ok());
                Answer::json(
                    models
                        .describe_fully(&releases, id.ok_or_else(|| ApiError::not_found(name))?)?,
                )
            }
            _ => Answer::Empty(200),
        })
    }
}

async fn activate(
    serving: &Arc<Serving>,
    waits: bool,
    change: impl FnMut(&mut Releases) -> Result<(), Error> + Send + 'static,
) -> Result<Answer, ApiError> {
    let store = |serving: &Serving| {
        let releases = serving.deployment.models.update(change)?;
        announce(&serving.deployment, &*serving.plugin, serving.settings.for_oryx)?;
        Ok(releases.activation)
    };
    let activation = serving.blocking(store).await?;
    Ok(if waits { await_activation(serving, activation).await } else { Answer::Empty(204) })
}

async fn await_activation(serving: &Serving, activation: u64) -> Answer {
    serving
        .wait_until(|view| {
            view.served.as_ref().and_then(|it| it.base.activation()).unwrap_or(0) >= activation
        })
        .await
}

/// A build may take any time, so the wait ends early only if the batch layer falls silent.
async fn build(serving: &Arc<Serving>, waits: bool) -> Result<Answer, ApiError> {
    let end = serving.blocking(|serving| Ok(serving.command(BUILD, "")?)).await?;
    let store = &serving.deployment.store;
    let mut heard = Instant::now();
    while waits && heard.elapsed() < serving.settings.wait_timeout {
        let read = |serving: &Serving| {
            serving.read_statuses();
            Ok(serving.overview.lock().batch.clone())
        };
        let batch = serving.blocking(read).await?;
        if let Some(build) = batch.layer.last_build.as_ref().filter(|build| build.control >= end) {
            if let Some(cause) = build.failure() {
                return Err(ApiError::new(409, format_args!("the build gave no model: {cause}")));
            }

            let activation =
                serving.blocking(|it| Ok(it.deployment.models.releases()?.activation)).await?;
            return Ok(await_activation(serving, activation).await);
        }
        if batch.is_healthy(store) {
            heard = Instant::now();
        }
        tokio::time::sleep(crate::status::interval(store) / 20).await;
    }
    Ok(Answer::Accepted("a build is requested; /admin/status shows how it goes".into()))
}
