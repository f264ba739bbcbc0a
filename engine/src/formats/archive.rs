//! Zip files, which workbooks are too.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::rc::Rc;

use zip::ZipArchive;

use super::budget::{Budget, too_large};
use crate::InputError;

pub(super) const MAX_FILES: usize = 10_000;
/// The directory is read whole before its entries can be counted.
const MAX_DIRECTORY_BYTES: u64 = 16 << 20;

pub(super) struct Archive<R> {
    zip: ZipArchive<Metered<R>>,
    pub members: Vec<Member>,
}

pub(super) struct Member {
    pub name: String,
    /// What it says that it unpacks to.
    pub size: u64,
    index: usize,
}

impl<R: Read + Seek> Archive<R> {
    pub fn open(source: R) -> Result<Self, InputError> {
        let too_many = || {
            too_large(format_args!("it has more than the limit of {MAX_FILES} files; join them"))
        };
        let left = Rc::new(Cell::new(MAX_DIRECTORY_BYTES));
        let zip = ZipArchive::new(Metered { source, left: left.clone() });
        if left.replace(u64::MAX) == 0 {
            return Err(too_many());
        }
        let (mut zip, mut members) = (zip.map_err(broken)?, Vec::new());
        if zip.len() > MAX_FILES {
            return Err(too_many());
        }
        for index in 0..zip.len() {
            let file = zip.by_index_raw(index).map_err(broken)?;
            let name = String::from_utf8_lossy(file.name_raw()).into_owned();
            if file.is_file() && !is_clutter(&name) {
                members.push(Member { name, size: file.size(), index });
            }
        }
        Ok(Self { zip, members })
    }

    /// Refuses at once what says that it is too large.
    pub fn check_size(&self, budget: Budget) -> Result<(), InputError> {
        budget.check(self.members.iter().fold(0, |sum, it| it.size.saturating_add(sum)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.members.iter().any(|it| it.name.eq_ignore_ascii_case(name))
    }

    /// Keeps only the file or the folder with this name, which may lack its first folders.
    pub fn choose(&mut self, name: &str) -> Result<(), InputError> {
        let (end, folder) = (format!("/{name}"), format!("{name}/"));
        let is_chosen = |it: &Member| {
            it.name == name || it.name.ends_with(&end) || it.name.starts_with(&folder)
        };
        if !self.members.iter().any(is_chosen) {
            let names = Vec::from_iter(self.members.iter().take(20).map(|it| &it.name));
            return Err(InputError::new(format_args!(
                "the zip file has no such file, but {names:?}"
            )));
        }
        self.members.retain(is_chosen);
        Ok(())
    }

    pub fn read(&mut self, member: usize) -> Result<impl Read, InputError> {
        self.zip.by_index(self.members[member].index).map_err(broken)
    }
}

/// What macOS and Spark leave beside the files that they write.
fn is_clutter(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    path.starts_with("__MACOSX/")
        || name.starts_with('.') && name.ends_with(".crc")
        || [".DS_Store", "_SUCCESS", "_metadata", "_common_metadata"].contains(&name)
}

fn broken(error: zip::result::ZipError) -> InputError {
    InputError::new(format_args!("the zip file cannot be read: {error}; unpack it first"))
}

/// Ends early once `left` bytes were read.
struct Metered<R> {
    source: R,
    left: Rc<Cell<u64>>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = (&mut self.source).take(self.left.get()).read(into)?;
        self.left.update(|left| left - count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.source.seek(to)
    }
}
