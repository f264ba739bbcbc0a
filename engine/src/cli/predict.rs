//! `gemsbok predict`: the answers that a server would give, written to standard output.

use std::io::{self, BufWriter, Write};
use std::rc::Rc;

use serde_json::Value;

use super::args::{Options, PredictArgs};
use super::context::Context;
use super::source::Source;
use crate::error::{Error, Result};
use crate::text::{cell, inert};
use crate::{AppError, InputError, Lines, PredictOptions, control, speed, updates};

pub(super) fn run(context: &Context, options: &Options, args: &PredictArgs) -> Result<()> {
    let (deployment, plugin) = (context.existing_deployment()?, context.plugin()?);
    let opened = super::models::served(&deployment)?;
    let (mut model, mut notes) = (plugin.model(&opened.generation)?, plugin.notes());
    control::read_notes(&deployment, &mut |key, fields| notes.patch(key, fields))?;
    let frame = speed::replay(&deployment, &plugin, &opened, options.membership()?.workers)?;
    updates::messages(&frame)
        .try_for_each(|(key, payload)| model.apply(key, payload))
        .map_err(AppError::from)?;
    model.apply_notes(&*notes, None);
    model.settle(&*notes);

    let mut sink = Sink::new(options.json || args.format == "jsonl");
    let wanted = PredictOptions {
        top: args.top as usize,
        probabilities: args.probabilities,
        explain: args.explain,
        percentile: args.percentile,
        keep: args.keep.clone(),
    };
    let mut failure = None;
    let mut predict = |lines: Option<&mut Lines>| {
        model.predict(&*notes, lines, &wanted, &mut |row| {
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
    failure.map_or_else(|| sink.flush(), Err).map_err(Error::io("write the predictions"))?;
    outcome
}

enum Sink {
    JsonLines(BufWriter<io::Stdout>),
    /// And whether the header is still due.
    Csv(Box<csv::Writer<io::Stdout>>, bool),
}

impl Sink {
    fn new(as_json: bool) -> Self {
        if as_json {
            Self::JsonLines(BufWriter::new(io::stdout()))
        } else {
            Self::Csv(Box::new(csv::Writer::from_writer(io::stdout())), true)
        }
    }

    fn write(&mut self, row: &[(&str, Value)]) -> io::Result<()> {
        let as_io = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        match self {
            Self::JsonLines(out) => writeln!(out, "{}", Value::from_iter(row.iter().cloned())),
            Self::Csv(out, is_header_due) => {
                if std::mem::take(is_header_due) {
                    out.write_record(row.iter().map(|(name, _)| inert(name))).map_err(as_io)?;
                }
                out.write_record(row.iter().map(|(_, value)| cell(value))).map_err(as_io)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::JsonLines(out) => out.flush(),
            Self::Csv(out, _) => out.flush(),
        }
    }
}
