//! Maps stored files into memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memmap2::{Mmap, MmapOptions};
use rustix::mm::{MapFlags, ProtFlags, mmap};

/// A multiple of every system's page.
pub(super) const PAGE: usize = 1 << 16;

pub(crate) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: a mapping is sound while nobody changes the file. Stored files are written once,
    // before they are listed, and only ever unlinked afterwards, which leaves a mapping intact.
    unsafe { Mmap::map(file) }
}

/// Maps some bytes of each file end to end, from the place `start` on.
///
/// Where a file's bytes lie within their pages as they do in the result, only the pages at the
/// seams are copied. Otherwise all its bytes are.
pub(super) fn join(start: usize, parts: &[(File, Range<usize>)]) -> io::Result<Mmap> {
    let length = start + parts.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
    // Without a reserve, since nearly all of it is replaced and it may far exceed the memory.
    let mut whole = MmapOptions::new().len(length).no_reserve_swap().map_anon()?;
    let (page, mut at) = (rustix::param::page_size(), start);
    for (file, bytes) in parts {
        let end = at + bytes.len();
        let pages = Some(at.next_multiple_of(page)..end / page * page)
            .filter(|pages| !pages.is_empty() && at % page == bytes.start % page)
            .unwrap_or(end..end);
        let offset = |place: usize| (bytes.start + place - at) as u64;
        file.read_exact_at(&mut whole[at..pages.start], offset(at))?;
        file.read_exact_at(&mut whole[pages.end..end], offset(pages.end))?;
        if !pages.is_empty() {
            let (address, flags) =
                (whole[pages.clone()].as_mut_ptr(), MapFlags::SHARED | MapFlags::FIXED);
            // SAFETY: these pages are within `whole`, which owns and in the end unmaps them, and
            // nothing writes to them again. The file does not change, as in `map`.
            unsafe {
                mmap(address.cast(), pages.len(), ProtFlags::READ, flags, file, offset(pages.start))
            }?;
        }
        at = end;
    }
    whole.make_read_only()
}
