//! A file, a folder or a pipe that a command was given to read.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::Path;
use std::rc::Rc;

use indicatif::{ProgressBar, ProgressStyle};

use super::context;
use crate::error::{InputFault, Result};
use crate::formats::{self, Part, Previews};
use crate::{ColumnPreview, InputError, Lines};

/// It can be read twice: once to infer settings, and once for its records.
pub(super) struct Source {
    pub name: String,
    content: Content,
    /// The file or sheet within it, as in `shop.zip/orders.csv`.
    member: Option<String>,
    /// An upload's own encoding and limits.
    unpacker: Option<formats::Unpacker>,
}

enum Content {
    File(File),
    Folder(Vec<Part>),
    /// It is read once only.
    Pipe(RefCell<Box<dyn Read>>),
}

/// Who hears of what a reader understood. Without one, its warnings are dropped too.
pub(super) type Audience<'a> = Option<&'a Rc<RefCell<Previews>>>;

impl Source {
    pub fn open(path: &Path, spool_folder: &Path) -> Result<Self> {
        match Self::open_once(path)? {
            Self { name, content: Content::Pipe(pipe), .. } => {
                Self::copy(name, pipe.into_inner(), spool_folder)
            }
            source => Ok(source),
        }
    }

    /// As [`Self::open`], but a pipe is not copied.
    pub fn open_once(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let unreadable = |error| InputError::new(error).in_file(&name);
        let (content, mut member) = (path.ancestors().find(|it| it.is_file()), None);
        let content = match content {
            Some(file) => {
                let rest = path.strip_prefix(file).ok().map(|it| it.to_string_lossy().into_owned());
                member = rest.filter(|it| !it.is_empty());
                Content::File(File::open(file).map_err(unreadable)?)
            }
            None if path.is_dir() => {
                Content::Folder(formats::parts_of(path).map_err(|it| it.in_file(&name))?)
            }
            None => Content::Pipe(context::open(path)?.into()),
        };
        Ok(Self { name, content, member, unpacker: None })
    }

    pub fn copy(name: String, mut source: impl Read, spool_folder: &Path) -> Result<Self> {
        let mut file = tempfile::tempfile_in(spool_folder).map_err(InputError::disk)?;
        std::io::copy(&mut source, &mut file)
            .map_err(|error| InputError::new(error).in_file(&name))?;
        Ok(Self { name, content: Content::File(file), member: None, unpacker: None })
    }

    pub fn unpacked_by(self, unpacker: formats::Unpacker) -> Self {
        Self { unpacker: Some(unpacker), ..self }
    }

    /// Leaves out the parts of a folder whose hashes are `known`, and returns those of the others.
    /// `None` if no part is left.
    pub fn keep_new_parts(&mut self, known: &[String]) -> Result<Option<Vec<String>>> {
        let Content::Folder(parts) = &mut self.content else { return Ok(Some(Vec::new())) };
        let (known, count, mut hashes) =
            (foldhash::HashSet::from_iter(known), parts.len(), Vec::new());
        for part in std::mem::take(parts) {
            let hash =
                part.hash().map_err(|it| InputError::new(it).in_file(part.path.display()))?;
            if !known.contains(&hash) {
                hashes.push(hash);
                parts.push(part);
            }
        }
        if let skipped @ 1.. = count - parts.len() {
            let name = &self.name;
            tracing::info!(
                "{name}: {skipped} of {count} parts were already ingested, so they are skipped"
            );
        }
        Ok(Some(hashes).filter(|it| !it.is_empty()))
    }

    /// Visits the lines of each file in it.
    pub fn read(
        &self,
        unpacker: formats::Unpacker,
        audience: Audience,
        visit: &mut dyn FnMut(&mut Lines) -> Result<(), InputError>,
    ) -> Result<()> {
        let mut unpacker = self.unpacker.clone().unwrap_or(unpacker);
        unpacker.member = self.member.clone();
        let bar = progress_bar(1, format!("reading {}", self.name));
        let (mut named, shown) = (None, Rc::new(Cell::new(Vec::new())));
        let mut visit = |inner: &str, lines: &mut Lines| {
            let Some(previews) = audience else { return visit(lines) };
            let name = match inner {
                _ if inner.is_empty() || self.member.is_some() => self.name.clone(),
                _ => {
                    format!("{}/{}", self.name.trim_end_matches('/'), crate::text::printable(inner))
                }
            };
            let (previews, own_bar, own_name) = (previews.clone(), bar.clone(), name.clone());
            let own_shown = shown.clone();
            lines.show = Some(Box::new(move |columns, warnings| {
                own_shown.set(columns.clone());
                own_bar.suspend(|| previews.borrow_mut().add(&own_name, columns));
                own_bar.suspend(|| warn(&own_name, warnings));
                !previews.borrow().is_dry_run
            }));
            let outcome = visit(lines);
            bar.suspend(|| warn(&name, lines.take_warnings()));
            check_header(&mut named, shown.take())?;
            outcome.or_else(|it| if it.fault == InputFault::DryRun { Ok(()) } else { Err(it) })
        };
        let outcome = match &self.content {
            Content::File(file) => {
                bar.set_length(file.metadata().map_or(0, |it| it.len()));
                unpacker.each(bar.wrap_read(file), Some(file), &mut visit)
            }
            Content::Folder(parts) => unpacker.each_part(parts, &mut visit),
            Content::Pipe(pipe) => unpacker.each_of_pipe(&mut *pipe.borrow_mut(), &mut visit),
        };
        Ok(outcome.map_err(|error| error.in_file(&self.name))?)
    }
}

/// Refuses a part with no header whose columns have other roles by position than an earlier part's
/// have by name, as after `split`. `named` holds those roles.
fn check_header(
    named: &mut Option<Vec<&'static str>>,
    columns: Vec<ColumnPreview>,
) -> Result<(), InputError> {
    let roles = Vec::from_iter(columns.iter().map(|it| it.role));
    if columns.iter().any(|it| it.column.parse::<usize>().is_err()) {
        *named = Some(roles);
    } else if named.as_ref().is_some_and(|named| named.len() == roles.len() && *named != roles) {
        return Err(InputError::new(
            "it has no header, and an earlier part's puts the columns in another order; add the header, or give --columns by number",
        ));
    }
    Ok(())
}

fn warn(name: &str, warnings: Vec<String>) {
    warnings.iter().for_each(|warning| tracing::warn!("{name}: {warning}"));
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
