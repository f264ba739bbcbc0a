//! `--dry-run`: prints how an app would read its files, and changes nothing.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};

use super::args::{AppArgs, Options};
use super::context::Context;
use super::ingest::Inputs;
use super::output::print;
use super::session::{confine_to_folder, temporary_folder};
use crate::app::Registered;
use crate::error::Result;
use crate::formats::Previews;

pub(super) fn run(apps: &[Registered], options: &Options, app: &str, args: &AppArgs) -> Result<()> {
    let temporary = temporary_folder()?;
    let is_sample = args.sample || args.files.is_empty() && args.items.is_none();
    // The folder that the command itself would use has a say, if it is there.
    let own = (!is_sample && (options.dir.is_some() || args.serve))
        .then(|| Context::open(apps, options, Some(app), false))
        .transpose()?;
    let mut context = match own.filter(|context| context.dir.is_dir()) {
        Some(context) => context,
        None => {
            let options = Options { dir: Some(temporary.path().into()), ..options.clone() };
            Context::open(apps, &options, Some(app), false)?
        }
    };
    context.spool_elsewhere = Some(temporary.path().into());
    context.memory.parts.clear();
    let (info, mut inputs) = (&context.app()?.info, Inputs::open(&context, options, args)?);
    if is_sample {
        confine_to_folder(&mut context, info.sample_settings);
        inputs.add_sample(info, 0, temporary.path())?;
    }
    let previews = Rc::new(RefCell::new(Previews { is_dry_run: true, shown: Vec::new() }));
    inputs.check(&mut context, None, &previews)?;
    context.report();

    let previews = previews.borrow();
    let file = |(file, columns): &(_, _)| json!({ "file": file, "columns": columns });
    match options.json {
        true => print(&format!(
            "{}\n",
            json!({ "files": Value::from_iter(previews.shown.iter().map(file)) })
        )),
        false => print(&previews.to_text()),
    }
}
