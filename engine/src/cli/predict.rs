//! `gemsbok predict`: the answers that a server would give, written to standard output.

use std::io::IsTerminal;
use std::rc::Rc;

use super::args::{Options, PredictArgs};
use super::context::Context;
use super::output::refused;
use super::rows::RowSink;
use super::source::{Source, progress_bar};
use crate::app::Plugin;
use crate::control::{self, Preset, State};
use crate::error::{Error, Result};
use crate::{AppError, InputError, Lines, PredictOptions, speed, updates};

const BAR_STEPS: u64 = 1000;

pub(super) fn run(context: &Context, options: &Options, args: &PredictArgs) -> Result<()> {
    let format = if options.json { "jsonl" } else { args.format.as_str() };
    if format == "parquet" && std::io::stdout().is_terminal() {
        return Err(Error::usage("Parquet is not for a terminal; send it to a file with > FILE"));
    }
    let (deployment, plugin) = (context.existing_deployment()?, context.plugin()?);
    let (opened, state) =
        (super::models::served(&deployment)?, control::read_state(&deployment, u64::MAX)?);
    let wanted = PredictOptions {
        top: args.top as usize,
        probabilities: args.probabilities,
        explain: args.explain,
        percentile: args.percentile,
        keep: args.keep.clone(),
        similar: args.similar,
        workers: options.membership()?.workers,
        rules: rules(&*plugin, &state, args)?,
        merges: state.merges,
        ..PredictOptions::default()
    };
    let (mut model, mut notes) = (plugin.model(&opened.generation)?, plugin.notes());
    control::read_notes(&deployment, &mut |key, fields| notes.patch(key, fields))?;
    let frame = speed::replay(&deployment, &plugin, &opened, wanted.workers)?;
    updates::messages(&frame)
        .try_for_each(|(key, payload)| model.apply(key, payload))
        .map_err(AppError::from)?;
    model.apply_notes(&*notes, None);
    model.settle(&*notes);

    let (mut sink, mut failure, mut bar) = (RowSink::new(format), None, None);
    // On the same terminal, the rows show the progress themselves.
    let shows_bar = !std::io::stdout().is_terminal();
    let mut predict = |lines: Option<&mut Lines>| {
        model.predict(&*notes, lines, &wanted, &mut |row| {
            let step = (wanted.progress.fraction() * BAR_STEPS as f32) as u64;
            if shows_bar && step > 0 {
                bar.get_or_insert_with(|| progress_bar(BAR_STEPS, "writing lists".into()))
                    .set_position(step);
            }
            sink.write(row).map_err(|error| AppError::new(failure.insert(error)))
        })
    };
    let outcome = match &args.file {
        None => predict(None).map_err(Error::usage),
        Some(path) => {
            Source::open_once(path)?.read(context.unpacker()?, Some(&Rc::default()), &mut |lines| {
                lines.columns.clone_from(&options.columns);
                predict(Some(lines)).map_err(InputError::new)
            })
        }
    };
    drop(bar);
    wanted.remarks.lock().warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let written = failure.map_or_else(|| sink.finish(outcome.is_ok()), Err);
    written.map_err(Error::io("write the predictions")).and(outcome)
}

/// Those of `--rules`, and then those of each preset.
fn rules(plugin: &dyn Plugin, state: &State, args: &PredictArgs) -> Result<Vec<(String, String)>> {
    let mut rules = Preset::parse(args.rules.as_deref().unwrap_or_default()).map_err(refused)?;
    if rules.0.iter().any(|(name, _)| name == "howMany") {
        return Err(Error::usage("give the length of a list as --top, not as howMany"));
    }
    for name in &args.preset {
        rules.0.extend(state.definitions.read().preset(name).map_err(refused)?.0.iter().cloned());
    }
    if plugin.has_lists() {
        rules.check(plugin).map_err(refused)?;
    }
    Ok(rules.0)
}
