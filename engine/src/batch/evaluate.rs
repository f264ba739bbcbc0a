//! Runs an app's own evaluation on all of history, outside the layers. Nothing is stored.

use std::sync::Arc;

use operators::team::TeamConfig;

use super::feed::{Extent, HistoryFeed};
use super::history::{HistoryEnd, note_reader};
use super::schedule::Settings;
use crate::app::{Limits, Plugin, Screen};
use crate::clock::now_ms;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::{Build, Config, Summary};

pub(crate) fn evaluate(
    config: &Config,
    deployment: &Arc<Deployment>,
    plugin: &Arc<dyn Plugin>,
    workers: usize,
) -> Result<Summary> {
    let seed = Settings::read(config, plugin.hyperparameters())?.seed;
    let extent = Extent { end: HistoryEnd::now(deployment, plugin)?, fresh_from: None };
    let clock_ms = now_ms();
    let summaries = operators::team::execute(TeamConfig::threads(workers), |team| {
        let mut feed = HistoryFeed::new(deployment, plugin, team.is_leader().then_some(&extent));
        let build = Build {
            seed,
            clock_ms,
            test_fraction: 0.0,
            previous: None,
            holds_out_old: false,
            read_notes: team.is_leader().then(|| note_reader(deployment)),
        };
        let mut screen = Screen::new(plugin.outlier_checks(), &Limits::default());
        plugin.evaluate(team, &build, &mut feed, &mut screen)
    })?;
    Ok(summaries.into_iter().next().expect("a team has a worker")?)
}
