//! `gemsbok evaluate`: how well models predict the latest events of some files, or of a folder.

use super::args::{AppArgs, EvaluateArgs, Options};
use super::context::Context;
use super::ingest::{Inputs, ingest};
use super::output::print;
use super::session::{confine_to_folder, stop_on_signal, temporary_folder};
use crate::app::Registered;
use crate::batch;
use crate::error::{Error, Result};

pub(super) fn run(apps: &[Registered], options: &Options, args: EvaluateArgs) -> Result<()> {
    let mut folder = None;
    if args.files.is_empty() {
        let mut context = Context::resolve(apps, options, true)?;
        if !context.dir.is_dir() && options.dir.is_none() && options.conf.is_none() {
            return Err(Error::usage(
                "there is nothing to evaluate; give a FILE of events, or --dir",
            ));
        }
        context.existing_deployment()?;
        context.recall()?;
        if args.items.is_some() {
            return Err(Error::usage("--items goes with a FILE; a folder has its own catalogue"));
        }
        if context.app()?.info.evaluates {
            return report(&context, options);
        }
        folder = Some(context);
    } else if options.dir.is_some() {
        return Err(Error::usage("give either files or --dir to evaluate, not both"));
    }

    let other = folder.as_ref().map(Context::app).transpose()?.map(|app| app.info.name);
    let mut infos = apps.iter().map(|app| &app.info);
    let app = infos.find(|it| it.evaluates && other.is_none_or(|name| it.adopts.contains(&name)));
    let app = app.ok_or_else(|| {
        Error::usage("evaluate compares recommenders; `gemsbok models show` prints other scores")
    })?;
    let temporary = temporary_folder()?;
    stop_on_signal(Some(temporary.path().into()), false)?;
    let conf = options.conf.clone().filter(|_| folder.is_none());
    let options = &Options { dir: Some(temporary.path().into()), conf, ..options.clone() };
    let mut context = Context::open(apps, options, Some(app.name), false)?;
    confine_to_folder(&mut context, &[]);
    let EvaluateArgs { files, items, skip_bad_rows } = args;
    let args = AppArgs { files, items, skip_bad_rows, ..AppArgs::default() };
    let mut inputs = Inputs::open(&context, options, &args)?;
    inputs.folders.extend(folder);
    ingest(&mut context, &inputs, &args)?;
    report(&context, options)
}

fn report(context: &Context, options: &Options) -> Result<()> {
    let (plugin, workers) = (context.plugin()?, options.membership()?.workers);
    let summary = batch::evaluate(&context.config, &context.deployment()?, &plugin, workers)?;
    match options.json {
        true => print(&format!("{}\n", serde_json::Value::Object(summary.fields))),
        false => print(&summary.text),
    }
}
