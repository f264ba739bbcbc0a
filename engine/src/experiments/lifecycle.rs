//! Checks a request to start, stop or delete an experiment, and gives the change that does it.

use crate::ApiError;
use crate::api::Endpoint;
use crate::app::Plugin;
use crate::clock::now_ms;
use crate::control::{
    Arm, Change, Definitions, Design, Experiment, Moment, Preset, State, check_name,
};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::topic::Role;

const MAX_ARMS: usize = 10;

fn now(deployment: &Deployment) -> Result<Moment> {
    Ok(Moment { position: deployment.topic(Role::Input)?.bounds()?.end, time_ms: now_ms() })
}

fn lists(plugin: &dyn Plugin) -> Vec<Endpoint> {
    plugin.routes().into_iter().map(|(endpoint, _)| endpoint).filter(|it| it.is_list).collect()
}

fn routes_of(lists: &[Endpoint]) -> Vec<String> {
    let mut routes = Vec::from_iter(lists.iter().map(|list| list.first_segment().to_owned()));
    routes.sort_unstable();
    routes.dedup();
    routes
}

/// `None` if the same experiment is running, so that a request can be repeated.
pub(crate) fn start(
    deployment: &Deployment,
    plugin: &dyn Plugin,
    state: &State,
    name: &str,
    json: &str,
) -> Result<Option<Change>, ApiError> {
    check_name("an experiment", name)?;
    let design: Design = serde_json::from_str(json)
        .map_err(|error| ApiError::bad_request(format_args!("the experiment is wrong: {error}")))?;
    let (releases, started) = (deployment.models.releases()?, now(deployment)?);
    let (definitions, lists) = (state.definitions.read(), lists(plugin));
    match definitions.experiments.get(name) {
        Some(known) if known.design == design && known.stopped.is_none() => return Ok(None),
        Some(_) => {
            let remedy = "delete it, or take another name";
            return Err(ApiError::new(
                409,
                format_args!("there is an experiment {name}; {remedy}"),
            ));
        }
        None => {}
    }
    check_arms(&design.arms)?;
    design.goal.iter().try_for_each(|goal| plugin.check_goal(goal))?;
    check_requests(&design, &definitions, &lists)?;
    if let Some(id) = design.generations().find(|&id| releases.sound().all(|it| it.id != id)) {
        let cause = format_args!("generation {id} is not kept; `models list` shows those that are");
        return Err(ApiError::bad_request(cause));
    }
    let rules = design.arms.iter().map(|arm| {
        let rules = rules_of(arm, &design, &definitions, &lists);
        rules
            .and_then(|it| it.check(plugin).map(|()| it))
            .map_err(|error| error.in_file(Some(&arm.name)))
    });
    let rules = rules.collect::<Result<_, _>>()?;
    let experiment = Experiment { design, rules, started, stopped: None, is_canary: false };
    Ok(Some(Change::Experiment(name.into(), Some(experiment.into()))))
}

fn check_arms(arms: &[Arm]) -> Result<(), ApiError> {
    arms.iter().try_for_each(|arm| check_name("an arm", &arm.name))?;
    let shares = || arms.iter().filter_map(|arm| arm.share);
    let is_repeat = |(at, arm): (usize, &Arm)| arms[..at].iter().any(|it| it.name == arm.name);
    Err(ApiError::bad_request(if !(2..=MAX_ARMS).contains(&arms.len()) {
        format!("an experiment has 2 to {MAX_ARMS} arms")
    } else if arms.iter().enumerate().any(is_repeat) {
        "two arms have one name".into()
    } else if ![0, arms.len()].contains(&shares().count()) {
        "give every arm a share, or none".into()
    } else if shares().any(|share| !(1e-4..=1e4).contains(&share)) {
        "an arm's share must be from 0.0001 to 10000".into()
    } else {
        return Ok(());
    }))
}

/// The requests that take part must exist, and be in no other experiment.
fn check_requests(
    design: &Design,
    definitions: &Definitions,
    lists: &[Endpoint],
) -> Result<(), ApiError> {
    let known = routes_of(lists);
    if design.routes.is_empty() || design.routes.iter().any(|route| !known.contains(route)) {
        let cause = format_args!("routes must be some of these: {}", known.join(", "));
        return Err(ApiError::bad_request(cause));
    }
    design.on_preset.iter().try_for_each(|name| definitions.preset(name).map(drop))?;
    let overlaps = |other: &Design| {
        other.routes.iter().any(|route| design.routes.contains(route))
            && other.on_preset.as_ref().zip(design.on_preset.as_ref()).is_none_or(|(a, b)| a == b)
    };
    match definitions.running().find(|(_, other)| !other.is_canary && overlaps(&other.design)) {
        None => Ok(()),
        Some((other, _)) => Err(ApiError::new(
            409,
            format_args!(
                "the experiment {other} runs on the same requests; stop it, or part them by routes or on_preset"
            ),
        )),
    }
}

fn rules_of(
    arm: &Arm,
    design: &Design,
    definitions: &Definitions,
    lists: &[Endpoint],
) -> Result<Preset, ApiError> {
    let mut rules = Vec::from_iter(arm.source.clone().map(|source| ("rankBy".to_owned(), source)));
    let mut covered =
        lists.iter().filter(|it| design.routes.iter().any(|route| route == it.first_segment()));
    let lacks_source = |list: &&Endpoint| list.params.iter().all(|(name, ..)| *name != "rankBy");
    if let Some(list) = covered.find(lacks_source).filter(|_| arm.source.is_some()) {
        return Err(ApiError::bad_request(format_args!(
            "{} takes no source",
            list.first_segment()
        )));
    }
    if let Some(name) = &arm.preset {
        rules.extend(definitions.preset(name)?.0.iter().cloned());
    }
    Ok(Preset(rules))
}

/// Gives `share` of the users the generation `id`, on every list.
pub(crate) fn canary(
    deployment: &Deployment,
    plugin: &dyn Plugin,
    id: u64,
    share: f64,
    goal: Option<String>,
) -> Result<Change> {
    let arm = |name: &str, share, generation| Arm {
        name: name.into(),
        share: Some(share),
        generation,
        ..Arm::default()
    };
    let arms = vec![arm("served", 1.0 - share, None), arm("new", share, Some(id))];
    let experiment = Experiment {
        design: Design { arms, goal, routes: routes_of(&lists(plugin)), on_preset: None },
        rules: vec![Preset::default(); 2],
        started: now(deployment)?,
        stopped: None,
        is_canary: true,
    };
    Ok(Change::Experiment(format!("generation-{id}"), Some(experiment.into())))
}

pub(crate) fn stopped(deployment: &Deployment, name: &str, running: &Experiment) -> Result<Change> {
    let experiment = Experiment { stopped: Some(now(deployment)?), ..running.clone() };
    Ok(Change::Experiment(name.into(), Some(experiment.into())))
}

/// `None` if it has stopped already.
pub(crate) fn stop(
    deployment: &Deployment,
    state: &State,
    name: &str,
) -> Result<Option<Change>, ApiError> {
    let experiment = own(state, name)?;
    Ok(experiment.stopped.is_none().then(|| stopped(deployment, name, &experiment)).transpose()?)
}

pub(crate) fn delete(state: &State, name: &str) -> Result<Option<Change>, ApiError> {
    own(state, name).map(|_| Some(Change::Experiment(name.into(), None)))
}

/// An experiment that is not the batch layer's to end.
fn own(state: &State, name: &str) -> Result<std::sync::Arc<Experiment>, ApiError> {
    let experiment = state.definitions.read().experiment(name)?;
    if experiment.is_canary && experiment.stopped.is_none() {
        let remedy = "`models release` serves that to all, and `models rollback` to none";
        return Err(ApiError::new(409, format_args!("{name} tries a new generation; {remedy}")));
    }
    Ok(experiment)
}
