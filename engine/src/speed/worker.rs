//! Opening a run on every worker, and the life of the workers other than worker 0.

use std::collections::HashMap;

use operators::team::Team;

use super::blocking::{BlockingDriver, BlockingRun};
use super::command::{Command, OpenArguments};
use super::dataflow::DataflowDriver;
use super::driver::Driver;
use crate::app::{OpenedSpeed, Plugin};
use crate::deployment::Deployment;
use crate::{AppError, Generation, shared_storage};

/// Opens the run `id` on all workers, from worker 0.
pub(super) fn open_run(
    team: &mut Team,
    plugin: &dyn Plugin,
    id: u64,
    generation: Generation,
    arguments: OpenArguments,
) -> Result<Box<dyn Driver>, AppError> {
    Command::Open(id, arguments.clone()).send_to_all(team);
    Ok(match open(team, plugin, None, Some(generation), &arguments)? {
        OpenedSpeed::Dataflow(build) => Box::new(DataflowDriver::install(team, build)),
        OpenedSpeed::Blocking(speed) => Box::new(BlockingDriver::new(id, BlockingRun::new(speed))),
    })
}

/// Works until worker 0 says stop. Dataflows run while it waits for a command. A failure is
/// ignored here, since worker 0 gets it too.
pub(super) fn follow(team: &mut Team, plugin: &dyn Plugin, deployment: &Deployment) {
    let mut blocking_runs = HashMap::new();
    loop {
        match team.scatter(None) {
            Command::Open(id, arguments) => {
                match open(team, plugin, Some(deployment), None, &arguments) {
                    Ok(OpenedSpeed::Dataflow(build)) => drop(DataflowDriver::install(team, build)),
                    Ok(OpenedSpeed::Blocking(speed)) => {
                        blocking_runs.insert(id, BlockingRun::new(speed));
                    }
                    Err(_) => {}
                }
            }
            Command::Step(id, input) => {
                _ = blocking_runs.get_mut(&id).expect("the run was opened").step(team, *input);
            }
            Command::Close(id) => drop(blocking_runs.remove(&id)),
            Command::Stop => return,
        }
    }
}

/// A collective.
fn open(
    team: &mut Team,
    plugin: &dyn Plugin,
    deployment: Option<&Deployment>,
    generation: Option<Generation>,
    OpenArguments { erased, limits }: &OpenArguments,
) -> Result<OpenedSpeed, AppError> {
    let generation = shared_storage::share(team, deployment, generation)?;
    let opened = plugin.speed(team, &generation, erased, limits);
    team.agree(opened)
}
