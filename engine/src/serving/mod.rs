//! The serving layer: follows the update and control topics, and answers over HTTP.

mod admin;
mod dispatch;
mod intake;
mod kept;
mod lists;
mod loader;
mod manage;
mod meters;
mod metrics;
mod overview;
mod problems;
mod recorder;
mod served_model;
mod service;
mod settings;
mod snapshot;
mod throttle;
mod tracker;
mod waiters;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use self::intake::Intake;
use self::service::Serving;
pub(crate) use self::settings::Settings;
use self::tracker::Tracker;
use crate::app::Plugin;
use crate::control::Commands;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::process::{spawn_vital, with_retries};
use crate::topic::Role;
use crate::{Config, http, updates};

/// Where a server leaves its address, under `--dir`.
pub(crate) const URL_FILE: &str = "serving.url";
/// Handlers block while they wait for the disk or for a shared pass over the items.
const HANDLER_THREADS: usize = 128;

/// Runs until the process is told to stop. With `has_speed`, a speed layer is starting beside it.
pub(crate) fn run(
    config: &Config,
    dir: &Path,
    plugin: Arc<dyn Plugin>,
    has_speed: bool,
    follow_input: updates::FollowInput,
) -> Result<()> {
    // Models are mapped files, and with huge pages each handler thread would hold on to megabytes.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let (mut settings, deployment) = (Settings::read(config)?, Deployment::new(config, dir)?);
    settings.http.share_nonces(&deployment.store);
    let server = http::Server::bind(settings.http.clone())?;
    let spool_folder = deployment.spool_folder().unwrap_or_else(|_| std::env::temp_dir());
    let (intake, backlog) = Intake::new();
    let own_routes = |of_app: &[_]| {
        let admin = admin::ROUTES.iter().map(admin::Route::endpoint);
        let (managing, handlers): (Vec<_>, _) = manage::routes(of_app).into_iter().unzip();
        (admin.chain(managing).collect(), handlers)
    };
    let serving = Arc::new(Serving::new(settings, deployment, intake, plugin, own_routes));
    let storing = serving.clone();
    spawn_vital("intake", move || {
        backlog.drain(
            |route, request| storing.check(route, Role::Input, request),
            |writes| storing.append(Role::Input, writes),
        );
        Ok(())
    });
    let following = serving.clone();
    spawn_vital("updates", move || follow(&following, has_speed));
    let watching = serving.clone();
    spawn_vital("overview", move || watching.keep_overview());
    if serving.plugin.has_lists() {
        let (it, keeping) = (serving.clone(), serving.clone());
        spawn_vital("recorder", move || it.recorder.keep_flushing(&it.deployment, &it.state));
        spawn_vital("generations", move || kept::keep_generations(&keeping, follow_input));
    }

    tracing::info!("serving at {}/", server.url());
    // A server needs no folder of its own, so it goes on where it has none.
    _ = std::fs::write(dir.join(URL_FILE), server.url() + "\n");
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(HANDLER_THREADS)
        .enable_all()
        .build();
    let runtime = runtime.map_err(Error::io("start the server's threads"))?;
    let outcome = runtime.block_on(server.run(serving.clone(), spool_folder));
    _ = serving.recorder.flush(&serving.deployment, &serving.state);
    runtime.shutdown_background();
    outcome
}

fn follow(serving: &Arc<Serving>, has_speed: bool) -> Result<()> {
    // Hidden items, erasures and keys must be known before the first answer.
    let mut commands = Commands::new(&serving.deployment, true).with_state();
    with_retries(|| commands.catch_up(&mut |commands| serving.apply_commands(commands)))?;
    serving.served.reach_command(commands.offset);
    let noting = serving.clone();
    spawn_vital("commands", move || {
        loop {
            with_retries(|| {
                commands
                    .poll(Duration::from_secs(1), &mut |commands| noting.apply_commands(commands))
            })?;
            noting.served.reach_command(commands.offset);
        }
    });
    let mut tracker = Tracker::start(serving, has_speed)?;
    updates::follow(&serving.deployment, &serving.plugin, false, &mut |update| tracker.take(update))
}
