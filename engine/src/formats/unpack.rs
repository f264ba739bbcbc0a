//! Opens an input's containers, and hands each file in them to the reader for its format.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8};

use super::archive::Archive;
use super::budget::Budget;
use super::folder::{self, Part};
use super::kind::Kind;
use super::lines::{Format, Lines};
use super::parquet::{self, Location};
use super::{export_reader, workbook};
use crate::{Config, ConfigError, InputError, MAX_LINE_BYTES};

/// A workbook in a zip file in gzip is as deep as people go.
const MAX_DEPTH: usize = 3;

/// Takes one file's lines, with its name within the input: empty, unless that has several.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&str, &mut Lines) -> Result<(), InputError>;

trait Seekable: Read + Seek {}
impl<T: Read + Seek> Seekable for T {}

/// Reads the files of one input.
#[derive(Clone)]
pub(crate) struct Unpacker {
    pub encoding: &'static Encoding,
    pub budget: Budget,
    max_expansion: u64,
    /// For what cannot be read as a stream.
    pub spool_folder: PathBuf,
    /// The one file of a zip, or the one sheet of a workbook, that is wanted.
    pub member: Option<String>,
}

impl Unpacker {
    /// One that keeps to `oryx.input`.
    pub fn new(config: &Config, spool_folder: PathBuf) -> Result<Self, ConfigError> {
        let label: String = config.get("input.encoding")?;
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            config
                .invalid("input.encoding", "is not a known encoding, such as utf-8 or windows-1252")
        })?;
        let max_expansion =
            config.checked("input.max-expansion", "must be above 0", |it| *it > 0)?;
        Ok(Self { encoding, budget: Budget::UNLIMITED, max_expansion, spool_folder, member: None })
    }

    /// Visits each file or sheet in `source`. `file` is the same bytes, if they are in a file.
    pub fn each(
        &mut self,
        mut source: impl Read + Seek,
        file: Option<&File>,
        visit: Visit,
    ) -> Result<(), InputError> {
        let size = source.seek(SeekFrom::End(0)).map_err(InputError::new)?;
        self.limited(size, |this| this.seekable(&mut source, file, ("", 0), visit))
    }

    /// As [`Self::each`]. Text and gzip are read as they come.
    pub fn each_of_pipe(&mut self, pipe: &mut dyn Read, visit: Visit) -> Result<(), InputError> {
        let start = start_of(pipe)?;
        if [Kind::Text, Kind::Gzip].contains(&Kind::of(&start)) {
            return self.stream(start, pipe, ("", 0), visit);
        }
        let file = self.spooled(&mut start.as_slice().chain(pipe))?;
        self.each(&file, Some(&file), visit)
    }

    /// Visits a folder's Parquet files as one table, and then each of its other files.
    pub fn each_part(&mut self, parts: &[Part], visit: Visit) -> Result<(), InputError> {
        let open = |part: &Part| {
            File::open(&part.path).map_err(|error| InputError::new(error).in_file(&part.name))
        };
        let (mut table, mut others, mut size) = (Vec::new(), Vec::new(), 0);
        for part in parts {
            let mut file = open(part)?;
            size += file.metadata().map_or(0, |it| it.len());
            let (name, partition) = (part.name.clone(), folder::partition(&part.name));
            if Kind::of(&start_of(&mut file)?) == Kind::Parquet {
                table.push(parquet::Part {
                    file: Location::Path(part.path.clone()),
                    name,
                    partition,
                });
            } else if let Some((key, _)) = partition.first() {
                let cause = format_args!(
                    "its folder holds the column {key:?}, which only Parquet parts get; write it as Parquet"
                );
                return Err(InputError::new(cause).in_file(name));
            } else {
                others.push(part);
            }
        }
        self.limited(size, |this| {
            if !table.is_empty() {
                this.table(table, "", visit)?;
            }
            others.into_iter().try_for_each(|part| {
                let file = open(part)?;
                let outcome = this.seekable(&mut &file, Some(&file), (&part.name, 0), visit);
                outcome.map_err(|error| error.in_file(&part.name))
            })
        })
    }

    /// Has `read` keep to what a file of `size` bytes may unpack to.
    fn limited(
        &mut self,
        size: u64,
        read: impl FnOnce(&mut Self) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let (mut whole, own) = (self.budget, self.budget.for_file(size, self.max_expansion));
        self.budget = own;
        let outcome = read(self);
        whole.left -= own.left - self.budget.left;
        self.budget = whole;
        outcome
    }

    /// `place` is the name within the input, and the number of containers around it.
    fn seekable(
        &mut self,
        source: &mut dyn Seekable,
        file: Option<&File>,
        place @ (name, depth): (&str, usize),
        visit: Visit,
    ) -> Result<(), InputError> {
        source.rewind().map_err(InputError::new)?;
        let start = start_of(source)?;
        let kind = Kind::of(&start);
        if ![Kind::Zip, Kind::Parquet].contains(&kind) {
            return self.stream(start, source, place, visit);
        }
        if kind == Kind::Zip {
            let archive = Archive::open(&mut *source)?;
            if archive.has("xl/workbook.bin")
                || archive.has("mimetype") && archive.has("content.xml")
            {
                return Err(InputError::new(
                    "it is an .xlsb or .ods workbook; save it as .xlsx or CSV",
                ));
            }
            if !archive.has("xl/workbook.xml") {
                return self.members(archive, depth, visit);
            }
            archive.check_size(self.budget)?;
            workbook::check_sizes(&archive)?;
        }
        source.rewind().map_err(InputError::new)?;
        let file = match file {
            Some(file) => file.try_clone().map_err(InputError::new)?,
            None => self.spooled(source)?,
        };
        if kind == Kind::Parquet {
            let (file, partition) = (Location::Open(file.into()), folder::partition(name));
            return self.table(
                vec![parquet::Part { file, name: String::new(), partition }],
                name,
                visit,
            );
        }
        let sheets = workbook::sheets(file, self.member.take().as_deref())?;
        let has_several = sheets.len() > 1;
        sheets.into_iter().try_for_each(|sheet| {
            let own = sheet.name.clone();
            let name = if has_several { &own } else { name };
            let outcome = self.rows(sheet.rows()?, Format::Workbook, name, visit);
            outcome.map_err(|error| if has_several { error.in_file(name) } else { error })
        })
    }

    fn members(
        &mut self,
        mut archive: Archive<impl Read + Seek>,
        depth: usize,
        visit: Visit,
    ) -> Result<(), InputError> {
        if let Some(name) = self.member.take() {
            archive.choose(&name)?;
        }
        archive.check_size(self.budget)?;
        let count = archive.members.len();
        (0..count).try_for_each(|member| {
            let name = archive.members[member].name.clone();
            let outcome = archive.read(member).and_then(|mut bytes| {
                self.stream(start_of(&mut bytes)?, &mut bytes, (&name, depth + 1), visit)
            });
            outcome.map_err(|error| match count {
                1 => error.in_file(name),
                _ => error.in_file(name).advising(format_args!(
                    "it is one of {count} files, and FILE.zip/NAME reads only one"
                )),
            })
        })
    }

    fn stream(
        &mut self,
        start: Vec<u8>,
        rest: &mut dyn Read,
        place @ (name, depth): (&str, usize),
        visit: Visit,
    ) -> Result<(), InputError> {
        if depth > MAX_DEPTH {
            return Err(InputError::new(
                "it is packed more than three times over; unpack it first",
            ));
        }
        let (kind, mut whole) = (Kind::of(&start), start.as_slice().chain(rest));
        let mut unpacked: Box<dyn Read> = match kind {
            Kind::Gzip => Box::new(flate2::read::MultiGzDecoder::new(whole)),
            Kind::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(whole)),
            Kind::Zstd => {
                let stated = zstd::zstd_safe::get_frame_content_size(&start).ok().flatten();
                self.budget.check(stated.unwrap_or(0))?;
                Box::new(zstd::Decoder::with_buffer(BufReader::new(whole)).map_err(unreadable)?)
            }
            Kind::Zip | Kind::Parquet => {
                let file = self.spooled(&mut whole)?;
                self.budget.spend(file.metadata().map_or(0, |it| it.len()))?;
                return self.seekable(&mut &file, Some(&file), place, visit);
            }
            Kind::Unreadable(what) => return Err(InputError::new(format_args!("it is {what}"))),
            Kind::Text if export_reader::is_export(&start) => {
                let (rows, format) = export_reader::rows(whole)?;
                return self.rows(rows, format, name, visit);
            }
            Kind::Text => {
                return self.lines(Lines::of_text(whole, self.encoding, self.budget), name, visit);
            }
        };
        self.stream(start_of(&mut unpacked)?, &mut unpacked, (name, depth + 1), visit)
    }

    fn table(
        &mut self,
        parts: Vec<parquet::Part>,
        name: &str,
        visit: Visit,
    ) -> Result<(), InputError> {
        let (rows, format, numeric) = parquet::rows(parts, self.budget)?;
        let mut lines = Lines::of_text(rows, UTF_8, self.budget).in_rows(format);
        lines.numeric = numeric;
        self.lines(lines, name, visit)
    }

    fn rows(
        &mut self,
        rows: impl Read,
        format: Format,
        name: &str,
        visit: Visit,
    ) -> Result<(), InputError> {
        self.lines(Lines::of_text(rows, UTF_8, self.budget).in_rows(format), name, visit)
    }

    fn lines(&mut self, mut lines: Lines, name: &str, visit: Visit) -> Result<(), InputError> {
        if self.member.is_some() {
            return Err(InputError::new(
                "only a zip file or a workbook has files or sheets to choose",
            ));
        }
        let outcome = visit(name, &mut lines);
        self.budget = lines.budget;
        outcome
    }

    fn spooled(&self, source: &mut dyn Read) -> Result<File, InputError> {
        let mut file = tempfile::tempfile_in(&self.spool_folder).map_err(InputError::disk)?;
        let copied = io::copy(&mut source.take(self.budget.left.saturating_add(1)), &mut file);
        self.budget.check(copied.map_err(|error| match error.raw_os_error() {
            Some(_) => InputError::disk(error),
            None => unreadable(error),
        })?)?;
        Ok(file)
    }
}

/// Enough to tell the format, and to hold any header.
fn start_of(source: &mut dyn Read) -> Result<Vec<u8>, InputError> {
    let mut start = Vec::new();
    source.take(MAX_LINE_BYTES as u64).read_to_end(&mut start).map_err(unreadable)?;
    Ok(start)
}

fn unreadable(error: io::Error) -> InputError {
    InputError::new(format_args!("cannot be read: {error}"))
}
