//! Brings an app command's files into the topics. All are checked before any is stored.

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};

use super::adopt;
use super::args::{AppArgs, Options};
use super::context::{self, Context};
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::input::{Reader, Start};
use crate::topic::{Role, WriteTag};
use crate::{FirstInput, InputError, Lines, Spool, upload};

/// A file that can be read twice: once to infer settings, and once for its records.
pub(super) struct Source {
    name: String,
    file: File,
}

impl Source {
    pub fn open(path: &Path, spool_folder: &Path) -> Result<Self> {
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) if file.metadata().is_ok_and(|it| it.is_file()) => Ok(Self { name, file }),
            Ok(pipe) => Self::copy(name, pipe, spool_folder),
            Err(_) => Self::copy(name, context::open(path)?, spool_folder),
        }
    }

    pub fn copy(name: String, mut source: impl Read, spool_folder: &Path) -> Result<Self> {
        let mut file = tempfile::tempfile_in(spool_folder).map_err(InputError::disk)?;
        std::io::copy(&mut source, &mut file)
            .map_err(|error| InputError::new(error).in_file(&name))?;
        Ok(Self { name, file })
    }

    fn read<T>(
        &self,
        encoding: &'static encoding_rs::Encoding,
        read: impl FnOnce(&mut Lines) -> Result<T, InputError>,
    ) -> Result<T> {
        let bar = progress_bar(
            self.file.metadata().map_or(0, |it| it.len()),
            format!("reading {}", self.name),
        );
        let lines = (&self.file)
            .rewind()
            .map_err(InputError::new)
            .and_then(|()| Lines::open(bar.wrap_read(&self.file), encoding, u64::MAX));
        let read = |mut lines: Lines| {
            let outcome = read(&mut lines);
            for warning in lines.take_warnings() {
                bar.suspend(|| tracing::warn!("{}: {warning}", self.name));
            }
            outcome
        };
        Ok(lines.and_then(read).map_err(|error| error.in_file(&self.name))?)
    }
}

/// Shows on a terminal only, and leaves no trace.
pub(super) fn progress_bar(length: u64, message: String) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {percent}%").expect("the template is valid");
    let bar = if std::io::stderr().is_terminal() {
        ProgressBar::new(length)
    } else {
        ProgressBar::hidden()
    };
    bar.with_style(style).with_message(message).with_finish(indicatif::ProgressFinish::AndClear)
}

/// What a command was given to read.
pub(super) struct Inputs<'a> {
    pub files: Vec<Source>,
    pub folders: Vec<Context<'a>>,
    pub items: Option<Source>,
}

impl<'a> Inputs<'a> {
    pub fn open(context: &Context<'a>, options: &Options, args: &AppArgs) -> Result<Self> {
        let items = args.items.as_deref().map(|path| Source::open(path, &context.dir));
        let mut inputs = Self { files: Vec::new(), folders: Vec::new(), items: items.transpose()? };
        for path in &args.files {
            match adopt::open(context, options, path)? {
                Some(folder) => inputs.folders.push(folder),
                None => inputs.files.push(Source::open(path, &context.dir)?),
            }
        }
        Ok(inputs)
    }
}

#[derive(Default)]
pub(super) struct Ingested {
    pub calls_for_build: bool,
    pub skipped_rows: u64,
}

pub(super) fn ingest(
    context: &mut Context,
    Inputs { files: sources, folders, items }: &Inputs,
    args: &AppArgs,
) -> Result<Ingested> {
    let (deployment, encoding) = (context.deployment()?, context.encoding()?);
    for (at, source) in sources.iter().enumerate() {
        source.read(encoding, |lines| match at {
            0 if !context.has_inferred() => context.infer(FirstInput::File(lines)),
            _ => context.revise(Some(lines)).map(drop).map_err(InputError::new),
        })?;
    }
    context.settle()?;
    context.recall()?;
    let plugin = context.plugin()?;
    let report = args
        .skip_bad_rows
        .as_deref()
        .map(|path| File::create(path).map_err(Error::file("write", path)))
        .transpose()?;
    let (mut ingested, now_ms) = (Ingested::default(), crate::clock::now_ms());
    let mut check =
        |source: &Source, read: &dyn Fn(&mut Lines, &mut Spool) -> Result<(), InputError>| {
            let mut spool = Spool::new(deployment.spool_folder()?);
            spool.set_now(now_ms);
            if let Some(report) = &report {
                spool.skip_bad_rows(Box::new(BufWriter::new(
                    report.try_clone().map_err(InputError::disk)?,
                )));
            }
            let digest =
                source.read(encoding, |lines| read(lines, &mut spool).map(|()| lines.digest()))?;
            if let Some(path) = args.skip_bad_rows.as_ref().filter(|_| spool.skipped() > 0) {
                tracing::warn!(
                    "{}: skipped {} bad rows, listed in {}",
                    source.name,
                    spool.skipped(),
                    path.display()
                );
            }
            ingested.skipped_rows += spool.skipped();
            // With other rows skipped, the same bytes are another write.
            let digest = blake3::keyed_hash(digest.as_bytes(), &spool.accepted().to_le_bytes());
            Ok::<_, Error>((source.name.clone(), spool, WriteTag::of(digest, None)))
        };
    let files: Vec<_> = sources
        .iter()
        .map(|it| check(it, &|lines, spool| plugin.read(lines, spool)))
        .collect::<Result<_>>()?;
    let items = items
        .as_ref()
        .map(|it| check(it, &|lines, spool| plugin.read_notes(lines, spool)))
        .transpose()?;

    context.remember()?;
    // History must begin before whatever this command and its server store.
    let start = Start::read(&context.config)?;
    if !files.is_empty() || !folders.is_empty() || matches!(start, Start::End) {
        start.begin(&deployment)?;
    }
    for folder in folders {
        ingested.calls_for_build |= adopt::copy(folder, context, &*plugin)?;
    }
    ingested.calls_for_build |= store_files(&deployment, &*plugin, files)?;
    if let Some((name, spool, tag)) = items {
        if context.memory.catalogues.contains(&tag.id) {
            tracing::info!("{name} was already ingested, so it is skipped");
        } else {
            upload::append(&deployment, Role::Control, &*plugin, [(spool, None)])?;
            context.memory.catalogues = vec![tag.id];
            ingested.calls_for_build |=
                plugin.info().learns_from_notes && deployment.models.releases()?.active.is_some();
            context.remember()?;
        }
    }
    Ok(ingested)
}

fn store_files(
    deployment: &Arc<Deployment>,
    plugin: &dyn Plugin,
    files: Vec<(String, Spool, WriteTag)>,
) -> Result<bool> {
    if files.is_empty() {
        return Ok(false);
    }
    let (ledger, mut stored) = (Reader::ledger_now(deployment)?, Vec::new());
    for (name, spool, tag) in files {
        match spool.accepted() {
            0 => tracing::warn!("{name} holds no records"),
            records if ledger.count(&tag.id) >= records || stored.contains(&tag.id) => {
                tracing::info!("{name} was already ingested, so it is skipped");
            }
            records => {
                stored.push(tag.id.clone());
                upload::append(deployment, Role::Input, plugin, [(spool, Some(tag))])?;
                tracing::info!("{name}: stored {records} records");
            }
        }
    }
    Ok(!stored.is_empty())
}
