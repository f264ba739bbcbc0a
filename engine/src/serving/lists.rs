//! Adds presets to a request for a list, and puts its user in the arms of the running experiments.

use std::sync::Arc;

use super::service::Serving;
use crate::api::Endpoint;
use crate::clock::now_ms;
use crate::control::{Experiment, Shown};
use crate::{ApiError, Reply, Request};

/// A user's places in the experiments that cover a request.
#[derive(Default)]
pub(super) struct Assignment {
    user: String,
    arms: Vec<(String, Arc<Experiment>, usize)>,
    /// The generation that is to answer, if it is not the served one.
    pub generation: Option<u64>,
}

impl Serving {
    pub fn assign(
        &self,
        endpoint: &Endpoint,
        request: &mut Request,
    ) -> Result<Assignment, ApiError> {
        if !self.served.view.borrow().is_current {
            return Err(self.explain_no_model(false));
        }
        let presets = Vec::from_iter(request.peek("preset").map(String::from));
        let user = endpoint.users(request).next().map(|user| request.account(user));
        let (definitions, mut assignment) = (self.state.definitions.read(), Assignment::default());
        let covers = |experiment: &Experiment| {
            let design = &experiment.design;
            design.routes.iter().any(|route| route == endpoint.first_segment())
                && design.on_preset.as_ref().is_none_or(|name| presets.contains(name))
                // Until every arm can answer, none does, or the split would be uneven.
                && design.generations().all(|id| self.served.view.borrow().kept.contains_key(&id))
        };
        if let Some(user) = user {
            let find = |is_canary| {
                definitions.running().find(|(_, it)| it.is_canary == is_canary && covers(it))
            };
            let own = find(false);
            let sets_generations =
                own.is_some_and(|(_, it)| it.design.generations().next().is_some());
            for (name, experiment) in
                own.into_iter().chain(find(true).filter(|_| !sets_generations))
            {
                let arm = experiment.design.arm_of(name, &user);
                // First, so that nothing in the request can undo the arm.
                let own = request.query.len();
                experiment.rules[arm].add_to(request, endpoint);
                request.query.rotate_left(own);
                assignment.generation =
                    assignment.generation.or(experiment.design.arms[arm].generation);
                assignment.arms.push((name.clone(), experiment.clone(), arm));
            }
            assignment.user = user;
        }
        for name in &presets {
            definitions.preset(name)?.add_to(request, endpoint);
        }
        Ok(assignment)
    }

    /// Records that the user got this list, and names the arms in it.
    pub fn record(&self, Assignment { user, arms, .. }: Assignment, mut reply: Reply) -> Reply {
        for (name, experiment, arm) in arms {
            reply = reply
                .with_header("x-gemsbok-experiment", &name)
                .with_header("x-gemsbok-arm", &experiment.design.arms[arm].name);
            self.recorder.add(Shown {
                experiment: name,
                started_ms: experiment.started.time_ms,
                user: user.clone(),
                arm,
                time_ms: now_ms(),
                items: reply.entries().take(Shown::MAX_ITEMS).map(|(id, _)| id.into()).collect(),
            });
        }
        reply
    }
}
