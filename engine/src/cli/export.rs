//! `gemsbok export`: history as a table that other programs open, and the notes as JSON lines.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::args::ExportArgs;
use super::context::Context;
use crate::app::{History, Screen, Tally, Visit, WorkerPartitioner};
use crate::batch::{self, HistoryEnd};
use crate::error::{Error, Result};
use crate::{AppError, Export, Note, control};

pub(super) fn run(context: &Context, args: &ExportArgs) -> Result<()> {
    let (deployment, plugin) = (context.existing_deployment()?, context.plugin()?);
    let extension = args.file.extension().map(|it| it.to_string_lossy().to_ascii_lowercase());
    let as_csv = match extension.as_deref() {
        Some("parquet") => false,
        Some("csv") => true,
        _ if args.file == Path::new("-") => true,
        _ => return Err(Error::usage("FILE must end in .parquet or .csv, or be - for CSV")),
    };
    let (end, left_out) = (HistoryEnd::now(&deployment, &plugin)?, std::cell::Cell::new(0));
    let read = |visit: Visit| {
        let (mut partitioner, mut tally) = (WorkerPartitioner::new(1), Tally::default());
        // Outliers stay, since a build of the export sets the same ones aside.
        let mut screen = Screen::new(Vec::new(), &Default::default());
        let mut visit = |place: &_, message: &str| {
            plugin.check(message, &mut screen).and_then(|()| visit(place, message))
        };
        let outcome = batch::read_history(&deployment, &end, &mut |block, _| {
            partitioner.push(block, u64::MAX);
            partitioner.take().iter().for_each(|batch| batch.decode(&mut visit, &mut tally));
            Ok(())
        });
        left_out.set(tally.rejected);
        outcome.map_err(AppError::new)
    };
    let (rows, options) = write_whole(&args.file, |out| {
        let mut export = Export::new(out, as_csv);
        plugin.export_history(&History(&read), &mut export)?;
        let told = (export.rows, std::mem::take(&mut export.options));
        Ok(export.finish().map(|()| told)?)
    })?;
    if let left_out @ 1.. = left_out.get() {
        tracing::warn!("left out {left_out} bad records, which `gemsbok rejected` lists");
    }

    let mut notes = BTreeMap::<String, Note>::new();
    control::read_notes(&deployment, &mut |key, fields| {
        let mut note = notes.remove(key);
        plugin.combine_notes(&mut note, fields.cloned());
        notes.extend(note.map(|note| (key.into(), note)));
    })?;
    let mut command = vec![plugin.info().name.to_owned(), args.file.display().to_string()];
    match &args.items {
        Some(path) => {
            write_whole(path, |out| write_notes(out, notes).map_err(Error::file("write", path)))?;
            command.extend(["--items".into(), path.display().to_string()]);
        }
        None if !notes.is_empty() => tracing::info!("--items FILE also writes the catalogue"),
        None => {}
    }
    let words = Vec::from_iter(command.iter().chain(&options).map(|it| crate::shell_word(it)));
    tracing::info!("wrote {rows} rows; `gemsbok {}` reads them back", words.join(" "));
    Ok(())
}

/// A file appears whole or not at all.
fn write_whole<T>(
    path: &Path,
    write: impl FnOnce(Box<dyn Write + Send>) -> Result<T>,
) -> Result<T> {
    if path == Path::new("-") {
        return write(Box::new(BufWriter::new(std::io::stdout())));
    }
    let failed = || Error::file("write", path);
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Created as any new file is, since a temporary one would be its owner's alone.
    let file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path));
    let file = file.map_err(failed())?;
    let outcome = write(Box::new(BufWriter::new(file.as_file().try_clone().map_err(failed())?)))?;
    file.as_file().sync_all().map_err(failed())?;
    file.persist(path).map_err(|error| failed()(error.error))?;
    Ok(outcome)
}

fn write_notes(mut out: impl Write, notes: BTreeMap<String, Note>) -> std::io::Result<()> {
    for (key, fields) in notes {
        let whole = [("id".to_owned(), key.into())].into_iter().chain(fields);
        writeln!(out, "{}", serde_json::Value::Object(whole.collect()))?;
    }
    out.flush()
}
