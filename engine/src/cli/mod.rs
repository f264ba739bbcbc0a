//! The command line. It is the one place that knows all three layers.

mod adopt;
mod args;
mod backup;
mod bench;
mod client;
mod context;
mod dry_run;
mod evaluate;
mod experiments;
mod export;
mod first_file;
mod ingest;
mod keys;
mod launch;
mod layer;
mod models;
mod output;
mod predict;
mod report;
mod rows;
mod session;
mod source;
mod supervisor;
mod topics;
mod trial;
mod waiting;

use std::io::{ErrorKind, IsTerminal};
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Subcommand};

use self::args::{AppArgs, Command, Layer, LogFormat, Options, Root};
use self::context::Context;
use self::output::print;
use self::session::Session;
pub use self::trial::Trial;
use crate::app::Registered;
use crate::error::{Error, Result};
use crate::{App, Config, ConfigError};

/// A program with Gemsbok's whole command line, for the apps that are added to it.
///
/// ```no_run
/// fn run<MyApp: engine::App>() -> std::process::ExitCode {
///     engine::Cli::default().app::<MyApp>().run()
/// }
/// ```
#[derive(Default)]
pub struct Cli {
    apps: Vec<Registered>,
}

impl Cli {
    /// Adds an app, which [`App::configure`] makes.
    #[must_use]
    pub fn app<A: App>(self) -> Self {
        self.app_with(A::configure)
    }

    /// Adds an app that `configure` makes, in place of any with the same name.
    #[must_use]
    pub fn app_with<A: App>(
        mut self,
        configure: impl Fn(&Config) -> Result<A, ConfigError> + Send + Sync + 'static,
    ) -> Self {
        self.apps.retain(|app| app.info.name != A::INFO.name);
        self.apps.push(Registered::new(configure));
        self
    }

    /// Does what the process's arguments ask. An app command starts this same program again for
    /// each layer, so `main` should do little else.
    pub fn run(self) -> ExitCode {
        let (arguments, defines) = args::prepare(std::env::args_os());
        let matches = self.grammar().get_matches_from(arguments);
        let options = Options {
            defines,
            ..Root::from_arg_matches(&matches).unwrap_or_else(|it| it.exit()).options
        };
        start_log(options.log_format);
        let (name, own) = matches.subcommand().expect("a command is required");
        let outcome = if self.apps.iter().any(|app| app.info.name == name) {
            self.run_app(
                &options,
                name,
                &AppArgs::from_arg_matches(own).unwrap_or_else(|it| it.exit()),
            )
        } else {
            self.dispatch(
                &options,
                Command::from_arg_matches(&matches).unwrap_or_else(|it| it.exit()),
            )
        };
        match outcome {
            Ok(()) => ExitCode::SUCCESS,
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::BrokenPipe => {
                ExitCode::SUCCESS
            }
            Err(error) => {
                crate::process::report_end(&error);
                error.exit_code().into()
            }
        }
    }

    /// For this project's own tests; no release promises it.
    #[doc(hidden)]
    pub fn trial(&self, app: &str, settings: &[(&str, &str)]) -> Trial<'_> {
        Trial::new(&self.apps, app, settings)
    }

    fn grammar(&self) -> clap::Command {
        let apps = self.apps.iter().map(|app| {
            AppArgs::augment_args(clap::Command::new(app.info.name)).about(app.info.about)
        });
        let root = Root::command().subcommands(apps);
        Command::augment_subcommands(root)
    }

    fn run_app(&self, options: &Options, app: &str, args: &AppArgs) -> Result<()> {
        if args.dry_run {
            return dry_run::run(&self.apps, options, app, args);
        }
        let mut session = match Session::start(&self.apps, options, app, args) {
            Err(Error::Interrupted) if args.serve => return Ok(()),
            session => session?,
        };
        if args.serve || session.is_follower {
            return session.stay_up();
        }
        report::print(session, options.json)
    }

    fn dispatch(&self, options: &Options, command: Command) -> Result<()> {
        let context = || Context::resolve(&self.apps, options, true);
        let recalled = || {
            let mut context = context()?;
            context.recall().map(|()| context)
        };
        match command {
            Command::Batch => layer::run_alone(context()?, options, Layer::Batch),
            Command::Speed => layer::run_alone(context()?, options, Layer::Speed),
            Command::Serving => layer::run_alone(context()?, options, Layer::Serving),
            Command::Supervised { layer } => layer::run_supervised(&self.apps, layer),
            Command::Setup => topics::set_up(&context()?),
            Command::Tail(args) => topics::tail(&context()?, &args),
            Command::Input(args) => topics::input(&context()?, &args),
            Command::Rejected => topics::rejected(&recalled()?),
            Command::Import { data_dir } => topics::import(&context()?, &data_dir),
            Command::Models(command) => models::run(recalled()?, command, options.json),
            Command::Keys(command) => keys::run(&context()?, command, options.json),
            Command::Experiments(command) => experiments::run(&recalled()?, command, options.json),
            Command::Predict(args) => predict::run(&recalled()?, options, &args),
            Command::Evaluate(args) => evaluate::run(&self.apps, options, args),
            Command::Export(args) => export::run(&recalled()?, &args),
            Command::Bench(args) => bench::run(&self.apps, options, &args),
            Command::Backup { to } => backup::run(&context()?, &to),
            Command::Config => {
                let mut context = context()?;
                // Checking settings must not need the network.
                match context.deployment()?.store.local_path() {
                    Some(_) => context.recall()?,
                    None => context.recall_from(None)?,
                }
                context.check(options)?;
                print(&context.describe(options.json))
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut self.grammar(), "gemsbok", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
        }
    }
}

fn start_log(format: LogFormat) {
    let is_coloured = std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    // A program that has its own subscriber keeps it.
    _ = match format {
        LogFormat::Json => log.json().flatten_event(true).try_init(),
        LogFormat::Text => log.with_ansi(is_coloured).try_init(),
    };
}
