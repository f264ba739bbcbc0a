//! The routes for keys, presets and experiments, and merges. Each change is checked against all
//! that the control topic holds, and this server has applied it before it replies.

use clap::ValueEnum;
use serde_json::{Value, json};

use super::service::{Handler, Serving};
use crate::Method::{self, Delete, Get, Post, Put};
use crate::api::{Caller, Endpoint, Scope};
use crate::control::{self, Change, Preset, State, check_name};
use crate::experiments::{self, Report};
use crate::http::Answer;
use crate::merges::MAX_IDS;
use crate::{ApiError, Param, Reply, Request, Shape};

const OBJECT: Option<Shape> = Some(Shape::Custom(r#"{"type":"object"}"#));
const LIST: Option<Shape> = Some(Shape::Custom(r#"{"type":"array","items":{"type":"object"}}"#));
const TOKEN_SECONDS: i64 = 3600;
const MAX_ID_BYTES: usize = 1024;

/// The routes that an app with these endpoints has a use for.
pub(super) fn routes(of_app: &[Endpoint]) -> Vec<(Endpoint, Handler)> {
    let route = |scope: Scope| {
        move |method: Method, path, summary, shape| {
            Endpoint::new(method, path, summary, shape, Some(scope))
        }
    };
    let (admin, catalogue) = (route(Scope::Admin), route(Scope::Catalogue));
    let scopes = ("scope", Param::Texts, "read, write, catalogue or admin");
    let create =
        admin(Post, "/admin/keys/{name}", "Make a key, which is shown only this once", OBJECT);
    let mut routes: Vec<(_, Handler)> = vec![
        (admin(Get, "/admin/keys", "The keys, without their secrets", LIST), list_keys),
        (Endpoint { params: vec![scopes], ..create }, create_key),
        (
            admin(
                Delete,
                "/admin/keys/{name}",
                "Revoke a key, and the tokens that it signed",
                None,
            ),
            revoke_key,
        ),
    ];
    if of_app.iter().any(|endpoint| endpoint.is_for_pages) {
        let summary = "A token of the caller's key, with which a page acts for this user alone";
        let token = Endpoint::new(Post, "/token/{user}", summary, Some(Shape::Raw), None);
        let seconds = ("seconds", Param::Integer, "How long it is valid; 3600 if absent");
        routes.push((Endpoint { params: vec![seconds], ..token }, sign));
    }
    if of_app.iter().any(|endpoint| endpoint.is_list) {
        let (preset, experiment) = ("/presets/{name}", "/admin/experiments/{name}");
        let rules =
            Some("Parameters, as in tag=sale&atMost=2:brand:, or the same as a JSON object");
        let design = Some(
            r#"JSON such as {"goal": "buy", "arms": [{"name": "popular", "source": "popular"}, {"name": "model"}]}"#,
        );
        let of_lists: [(_, Handler); 9] = [
            (catalogue(Get, "/presets", "The stored parameters of lists", OBJECT), list_presets),
            (catalogue(Get, preset, "One preset", OBJECT), get_preset),
            (
                Endpoint { body: rules, ..catalogue(Put, preset, "Store a preset", None) },
                put_preset,
            ),
            (catalogue(Delete, preset, "Delete a preset", None), delete_preset),
            (
                admin(Get, "/admin/experiments", "The report of every experiment", LIST),
                list_experiments,
            ),
            (admin(Get, experiment, "An experiment's report", OBJECT), get_experiment),
            (
                Endpoint { body: design, ..admin(Put, experiment, "Start an experiment", None) },
                start_experiment,
            ),
            (
                admin(
                    Post,
                    "/admin/experiments/{name}/stop",
                    "Stop an experiment, and keep its report",
                    None,
                ),
                stop_experiment,
            ),
            (
                admin(Delete, experiment, "Delete an experiment and all that it recorded", None),
                delete_experiment,
            ),
        ];
        routes.extend(of_lists);
    }
    routes
}

/// These methods block.
impl Serving {
    fn apply(&self, change: Option<Change>) -> Result<Answer, ApiError> {
        Ok(match self.await_commands(control::store(&self.deployment, change.as_slice())?) {
            true => Answer::Empty(204),
            false => Answer::Accepted("stored, but not yet in effect; see /admin/status".into()),
        })
    }

    fn change(
        &self,
        make: impl FnOnce(&State) -> Result<Option<Change>, ApiError>,
    ) -> Result<Answer, ApiError> {
        let _one_at_a_time = self.managing.lock();
        self.apply(make(self.current_state()?)?)
    }

    /// The path names the account, and then the visitor.
    pub fn merge(&self, request: &Request) -> Result<Answer, ApiError> {
        let [user, visitor] = request.segments() else {
            return Err(ApiError::bad_request("a merge names an account and a visitor"));
        };
        if user.len().max(visitor.len()) > MAX_ID_BYTES {
            return Err(ApiError::bad_request(format_args!(
                "an id has at most {MAX_ID_BYTES} bytes"
            )));
        }
        let merges = self.current_state()?.merges.read();
        let (account, earlier) = (merges.account(user), merges.account(visitor));
        let change = if earlier == account {
            None
        } else if earlier != visitor {
            let remedy = "give a visitor a new id after signing out";
            return Err(ApiError::new(
                409,
                format_args!("{visitor:?} is part of another account; {remedy}"),
            ));
        } else if merges.ids_of(account).len() + merges.ids_of(visitor).len() > MAX_IDS {
            return Err(ApiError::new(409, format_args!("an account has at most {MAX_IDS} ids")));
        } else {
            Some(Change::Merge { visitor: visitor.clone(), account: account.into() })
        };
        drop(merges);
        self.apply(change)
    }

    /// The reports of the experiment with this name, or of all.
    fn reports(&self, only: Option<&str>) -> Result<Vec<Report>, ApiError> {
        self.recorder.flush(&self.deployment, &self.state)?;
        let definitions = self.current_state()?.definitions.read();
        let experiments = match only {
            Some(name) => [(name.to_owned(), definitions.experiment(name)?)].into(),
            None => definitions.experiments.clone(),
        };
        drop(definitions);
        let (mut reporter, app) = (self.reporter.lock(), (&self.deployment, &*self.plugin));
        let reports =
            experiments.iter().map(|(name, it)| reporter.report(app, &self.state, (name, it)));
        Ok(reports.collect::<Result<_, _>>()?)
    }
}

fn name(request: &Request) -> &str {
    &request.segments()[0]
}

fn list_keys(serving: &Serving, _: &Request) -> Result<Answer, ApiError> {
    Ok(Answer::json(serving.current_state()?.definitions.read().keys.describe()))
}

fn create_key(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    let scopes = request.values("scope").flat_map(|given| given.split(','));
    let scopes = scopes.map(|scope| Scope::from_str(scope, true).ok()).collect::<Option<Vec<_>>>();
    let scopes = scopes.filter(|scopes| !scopes.is_empty()).ok_or_else(|| {
        ApiError::bad_request("scope must name some of read, write, catalogue and admin")
    })?;
    if serving.settings.http.is_open() {
        return Err(ApiError::new(409, crate::http::OPEN_SERVER));
    }
    let mut shown = Value::Null;
    serving.change(|state| {
        let (key, secret) = state.definitions.read().keys.create(name(request), scopes)?;
        shown = key.describe(name(request));
        shown["key"] = secret.into();
        Ok(Some(Change::Key(name(request).into(), Some(key.into()))))
    })?;
    Ok(Answer::json(shown))
}

fn revoke_key(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    serving.change(|state| {
        state.definitions.read().keys.check_known(name(request))?;
        Ok(Some(Change::Key(name(request).into(), None)))
    })
}

fn sign(_: &Serving, request: &Request) -> Result<Answer, ApiError> {
    let Caller::Key { name: key, secret, .. } = &request.caller else {
        return Err(ApiError::bad_request("only a key signs tokens; send one as the bearer"));
    };
    let seconds = request.integer("seconds").map_err(ApiError::bad_request)?;
    let token = control::sign(key, secret, name(request), seconds.unwrap_or(TOKEN_SECONDS))?;
    Ok(Answer::Reply(Reply::raw(token)))
}

fn list_presets(serving: &Serving, _: &Request) -> Result<Answer, ApiError> {
    let definitions = serving.current_state()?.definitions.read();
    let presets = definitions.presets.iter().map(|(name, preset)| (name, preset.describe()));
    Ok(Answer::json(Value::from_iter(presets)))
}

fn known_preset(state: &State, request: &Request) -> Result<Preset, ApiError> {
    state.definitions.read().preset(name(request)).cloned().map_err(ApiError::not_found)
}

fn get_preset(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    Ok(Answer::json(known_preset(serving.current_state()?, request)?.describe()))
}

fn put_preset(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    check_name("a preset", name(request))?;
    let preset = Preset::parse(&request.text()?)?;
    preset.check(&*serving.plugin)?;
    serving.change(|_| Ok(Some(Change::Preset(name(request).into(), Some(preset)))))
}

fn delete_preset(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    serving.change(|state| {
        known_preset(state, request).map(|_| Some(Change::Preset(name(request).into(), None)))
    })
}

fn list_experiments(serving: &Serving, _: &Request) -> Result<Answer, ApiError> {
    Ok(Answer::json(serving.reports(None)?))
}

fn get_experiment(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    Ok(Answer::json(json!(serving.reports(Some(name(request)))?[0])))
}

/// Replies once this server can answer for every arm.
fn start_experiment(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    let (Serving { deployment, plugin, .. }, design) = (serving, request.text()?);
    let answer = serving
        .change(|it| experiments::start(deployment, &**plugin, it, name(request), &design))?;
    let generations = serving.state.definitions.read().generations();
    if generations.is_empty() {
        return Ok(answer);
    }
    let loaded = serving.wait_until(|view| generations.iter().all(|id| view.kept.contains_key(id)));
    Ok(tokio::runtime::Handle::current().block_on(loaded))
}

fn stop_experiment(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    serving.change(|state| experiments::stop(&serving.deployment, state, name(request)))
}

fn delete_experiment(serving: &Serving, request: &Request) -> Result<Answer, ApiError> {
    serving.change(|state| experiments::delete(state, name(request)))
}
