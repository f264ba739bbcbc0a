//! Maps stored files into memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::Mmap;

pub(crate) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: a mapping is sound while nobody changes the file. Stored files are written once,
    // before they are listed, and only ever unlinked afterwards, which leaves a mapping intact.
    unsafe { Mmap::map(file) }
}
