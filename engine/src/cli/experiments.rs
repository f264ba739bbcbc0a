//! `gemsbok experiments`. It works on the topics, so it needs no server.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use super::args::ExperimentsCommand;
use super::context::Context;
use super::output::{print, refused};
use crate::clock::shown;
use crate::control::{self, Change, State};
use crate::error::{Error, Result};
use crate::experiments::{self, Report, Reporter};
use crate::{ApiError, AppError, MAX_LINE_BYTES};

pub(super) fn run(context: &Context, command: ExperimentsCommand, as_json: bool) -> Result<()> {
    let (deployment, plugin) = (context.existing_deployment()?, context.plugin()?);
    if !plugin.has_lists() {
        return Err(Error::usage(AppError::unsupported(plugin.info().name, "experiments")));
    }
    let state = control::read_state(&deployment, u64::MAX)?;
    let store = |change: Result<Option<Change>, ApiError>, done: String| {
        control::store(&deployment, change.map_err(refused)?.as_slice())?;
        print(&done)
    };
    let report = |name: &str| {
        let experiment = state.definitions.read().experiment(name).map_err(refused)?;
        Reporter::default().report((&deployment, &*plugin), &state, (name, &experiment))
    };
    match command {
        ExperimentsCommand::Start { name, file } => {
            let change = experiments::start(&deployment, &*plugin, &state, &name, &read(&file)?);
            store(change, format!("Started {name}.\n"))
        }
        ExperimentsCommand::Stop { name } => {
            store(experiments::stop(&deployment, &state, &name), format!("Stopped {name}.\n"))
        }
        ExperimentsCommand::Delete { name } => {
            store(experiments::delete(&state, &name), format!("Deleted {name}.\n"))
        }
        ExperimentsCommand::Report { name: Some(name) } => {
            let report = report(&name)?;
            print(&if as_json { format!("{}\n", json!(report)) } else { report.text() })
        }
        ExperimentsCommand::Report { name: None } => {
            let names = Vec::from_iter(state.definitions.read().experiments.keys().cloned());
            let reports = names.iter().map(|name| report(name)).collect::<Result<Vec<_>>>()?;
            print(&match as_json {
                true => format!("{}\n", json!(reports)),
                false if reports.is_empty() => "There is no experiment.\n".into(),
                false => Vec::from_iter(reports.iter().map(Report::text)).join("\n"),
            })
        }
        ExperimentsCommand::Shown { name } => print_shown(&state, &name),
    }
}

fn read(file: &Path) -> Result<String> {
    let reader: Box<dyn Read> = match file == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(file).map_err(Error::file("read", file))?),
    };
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(reader);
    std::io::read_to_string(decoded.take(MAX_LINE_BYTES as u64)).map_err(Error::file("read", file))
}

fn print_shown(state: &State, name: &str) -> Result<()> {
    let experiment = state.definitions.read().experiment(name).map_err(refused)?;
    let exposures = state.exposures.read();
    let mut users = Vec::from_iter(exposures.users(name));
    users.sort_unstable_by_key(|&(user, exposure)| (exposure.first_ms, user));
    print("user,arm,item,shown\n")?;
    users.into_iter().try_for_each(|(user, exposure)| {
        let arm = experiment.design.arms.get(exposure.arm).map(|arm| &arm.name);
        let row = |item: Value, time_ms| [json!(user), json!(arm), item, json!(shown(time_ms))];
        let empty = exposure.items.is_empty().then(|| row(Value::Null, exposure.first_ms));
        let items = exposure.items.iter().map(|(item, time_ms)| row(json!(item), *time_ms));
        print(&crate::csv_rows(items.chain(empty)))
    })
}
