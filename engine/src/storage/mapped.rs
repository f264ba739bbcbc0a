//! Maps a generation's files into memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::Mmap;

pub(super) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: a mapping is sound while nobody changes the file. A generation's files are written
    // once, before it is listed, and only ever unlinked afterwards, which leaves a mapping intact.
    unsafe { Mmap::map(file) }
}
