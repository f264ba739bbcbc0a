//! Brings an app command's files into the topics. All are checked before any is stored.

use std::cell::RefCell;
use std::fs::File;
use std::io::BufWriter;
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::adopt;
use super::args::{AppArgs, Options};
use super::context::Context;
use super::source::Source;
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::formats::{FileDigest, Previews};
use crate::input::{Reader, Start};
use crate::topic::{Role, WriteTag};
use crate::{AppInfo, FirstInput, InputError, Lines, Spool, upload};

/// The most counts of records under which a file of an earlier release is looked for.
const EARLIER_COUNTS: usize = 1 << 20;

/// What a command was given to read.
pub(super) struct Inputs<'a> {
    pub files: Vec<Source>,
    pub folders: Vec<Context<'a>>,
    pub items: Option<Source>,
    /// The hashes of the new parts among the files' folders.
    parts: Vec<String>,
    /// `--columns` and `--item-columns`.
    columns: [Option<String>; 2],
}

impl<'a> Inputs<'a> {
    pub fn open(context: &Context<'a>, options: &Options, args: &AppArgs) -> Result<Self> {
        let (spool_folder, columns) =
            (&context.spool_folder(), [options.columns.clone(), options.item_columns.clone()]);
        let items =
            args.items.as_deref().map(|path| Source::open(path, spool_folder)).transpose()?;
        let (files, folders, parts) = Default::default();
        let mut inputs = Self { files, folders, items, parts, columns };
        for path in &args.files {
            if let Some(folder) = adopt::open(context, options, path)? {
                inputs.folders.push(folder);
                continue;
            }
            let mut source = Source::open(path, spool_folder)?;
            if let Some(parts) = source.keep_new_parts(&context.memory.parts)? {
                inputs.parts.extend(parts);
                inputs.files.push(source);
            }
        }
        Ok(inputs)
    }

    /// Adds the app's sample, less its last `held_back` lines.
    pub fn add_sample(&mut self, info: &AppInfo, held_back: usize, folder: &Path) -> Result<()> {
        let lines = Vec::from_iter(info.sample.lines());
        let text = lines[..lines.len() - held_back].join("\n");
        self.files.push(Source::copy("the sample".into(), text.as_bytes(), folder)?);
        if self.items.is_none() && !info.sample_notes.is_empty() {
            let (name, notes) = ("the sample's items".into(), info.sample_notes);
            self.items = Some(Source::copy(name, notes.as_bytes(), folder)?);
        }
        Ok(())
    }

    /// Works out the settings from the files, and has the app read each. Nothing is stored.
    pub fn check(
        &self,
        context: &mut Context,
        skipped: Option<&Path>,
        previews: &Rc<RefCell<Previews>>,
    ) -> Result<(Vec<Checked>, Option<Checked>)> {
        let mut is_first = !context.has_inferred();
        for source in &self.files {
            let unpacker = context.unpacker()?;
            let mut learn = |lines: &mut Lines| match std::mem::take(&mut is_first) {
                true => context.infer(FirstInput::File(lines)),
                false => context.revise(Some(lines)).map(drop).map_err(InputError::new),
            };
            source.read(unpacker, None, &mut learn)?;
        }
        context.settle()?;
        context.recall()?;
        let (plugin, now_ms) = (context.plugin()?, crate::clock::now_ms());
        let create = |path| File::create(path).map_err(Error::file("write", path));
        let report = skipped.map(create).transpose()?;
        let check = |source: &Source, columns: &Option<String>, read: Read| {
            let mut spool = Spool::new(context.spool_folder());
            spool.set_now(now_ms);
            if let Some(report) = &report {
                let report = report.try_clone().map_err(InputError::disk)?;
                spool.skip_bad_rows(Box::new(BufWriter::new(report)));
            }
            let (mut digest, mut count) = (FileDigest::default(), 0);
            source.read(context.unpacker()?, Some(previews), &mut |lines| {
                lines.columns = columns.clone();
                read(&*plugin, lines, &mut spool)?;
                digest.add(lines);
                count += lines.count();
                Ok(())
            })?;
            let name = source.name.clone();
            if let Some(path) = skipped.filter(|_| spool.skipped() > 0) {
                let (rows, path) = (spool.skipped(), path.display());
                tracing::warn!("{name}: skipped {rows} bad rows, listed in {path}");
            }
            Ok::<_, Error>(Checked { name, spool, digest: digest.finish(), lines: count })
        };
        let [columns, item_columns] = &self.columns;
        let files = self.files.iter().map(|it| check(it, columns, |app, a, b| app.read(a, b)));
        let files = files.collect::<Result<_>>()?;
        let items =
            self.items.iter().map(|it| check(it, item_columns, |app, a, b| app.read_notes(a, b)));
        Ok((files, items.last().transpose()?))
    }
}

type Read = fn(&dyn Plugin, &mut Lines, &mut Spool) -> Result<(), InputError>;

/// A file whose rows were all accepted or skipped.
pub(super) struct Checked {
    name: String,
    spool: Spool,
    digest: blake3::Hash,
    lines: u64,
}

impl Checked {
    fn tag(&self, records: u64) -> WriteTag {
        WriteTag::of_file(self.digest, records)
    }

    /// An earlier release may have taken other lines for a header, or kept rows that are now left out.
    fn earlier_counts(&self) -> RangeInclusive<u64> {
        self.spool.accepted().saturating_sub(1).max(1)..=self.lines
    }
}

#[derive(Default)]
pub(super) struct Ingested {
    pub calls_for_build: bool,
    pub skipped_rows: u64,
    /// Those of the files that were not stored before.
    pub records: u64,
}

pub(super) fn ingest(context: &mut Context, inputs: &Inputs, args: &AppArgs) -> Result<Ingested> {
    let deployment = context.deployment()?;
    deployment.spool_folder()?;
    let (files, items) = inputs.check(context, args.skip_bad_rows.as_deref(), &Rc::default())?;
    let skipped_rows = files.iter().chain(&items).map(|it| it.spool.skipped()).sum();
    let (mut ingested, plugin) =
        (Ingested { skipped_rows, ..Ingested::default() }, context.plugin()?);
    if context.changes("input.columns") && deployment.history.index()?.begun {
        tracing::warn!(
            "--columns is for new files; to read those that {} holds in this way, use another --dir",
            context.dir.display()
        );
    }

    context.remember()?;
    // History must begin before whatever this command and its server store.
    let start = Start::read(&context.config)?;
    if !files.is_empty() || !inputs.folders.is_empty() || matches!(start, Start::End) {
        start.begin(&deployment)?;
    }
    for folder in &inputs.folders {
        ingested.calls_for_build |= adopt::copy(folder, context, &*plugin)?;
    }
    ingested.records = store_files(&deployment, &*plugin, files, context.is_earlier())?;
    ingested.calls_for_build |= ingested.records > 0;
    if !inputs.parts.is_empty() {
        context.memory.parts.extend_from_slice(&inputs.parts);
        context.remember()?;
    }
    if let Some(mut items) = items {
        if let Some(columns) = context.config.optional::<String>("input.item-columns")? {
            items.digest = blake3::keyed_hash(items.digest.as_bytes(), columns.as_bytes());
        }
        let (name, id) = (&items.name, items.tag(items.spool.accepted()).id);
        let is_known = |id: &String| context.memory.catalogues.contains(id);
        let earlier =
            items.earlier_counts().take(if context.is_earlier() { EARLIER_COUNTS } else { 0 });
        if items.spool.accepted() == 0 {
            tracing::warn!("{name} holds no items");
        } else if is_known(&id) || earlier.into_iter().any(|count| is_known(&items.tag(count).id)) {
            tracing::info!("{name} was already ingested, so it is skipped");
        } else {
            upload::append(&deployment, Role::Control, &*plugin, [(items.spool, None)])?;
            context.memory.catalogues = vec![id];
            ingested.calls_for_build |=
                plugin.info().learns_from_notes && deployment.models.releases()?.active.is_some();
            context.remember()?;
        }
    }
    Ok(ingested)
}

/// Returns how many records were new. `is_earlier` says that an earlier release made the folder.
fn store_files(
    deployment: &Arc<Deployment>,
    plugin: &dyn Plugin,
    files: Vec<Checked>,
    is_earlier: bool,
) -> Result<u64> {
    if files.is_empty() {
        return Ok(0);
    }
    let (ledger, mut stored, mut total) = (Reader::ledger_now(deployment)?, Vec::new(), 0);
    for file in files {
        let (name, records) = (&file.name, file.spool.accepted());
        let (tag, is_whole) =
            (file.tag(records), |count| ledger.count(&file.tag(count).id) >= count);
        let mut earlier = file.earlier_counts().take(if is_earlier { EARLIER_COUNTS } else { 0 });
        if records == 0 {
            tracing::warn!("{name} holds no records");
        } else if is_whole(records) || stored.contains(&tag.id) || earlier.any(is_whole) {
            tracing::info!("{name} was already ingested, so it is skipped");
        } else {
            stored.push(tag.id.clone());
            upload::append_alone(deployment, plugin, (file.spool, Some(tag)))?;
            tracing::info!("{name}: stored {records} records");
            total += records;
        }
    }
    Ok(total)
}
