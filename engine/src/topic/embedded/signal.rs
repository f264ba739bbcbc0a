//! Wakes the readers of a log when any process commits to it, which SQLite cannot do.
//!
//! A small file beside the log holds a word that changes with each commit, and readers wait on
//! that word with a futex. It is only a hint: a reader also looks at the log at intervals.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};

/// How often a reader looks where nothing can wake it.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Empty if the file cannot be made, as on a full disk.
pub(super) struct Signal(Option<(File, MmapRaw)>);

impl Signal {
    pub fn open(log: &Path) -> Self {
        let open = || {
            let mut options = File::options();
            let file = options.read(true).write(true).create(true).truncate(false);
            let file = file.open(log.with_extension("signal"))?;
            if file.metadata()?.len() < 4 {
                file.write_all_at(&[0; 4], 0)?;
            }
            MmapOptions::new().len(4).map_raw_read_only(&file).map(|mapping| (file, mapping))
        };
        Self(open().ok())
    }

    /// The word as it is now, for [`wait`](Self::wait).
    pub fn read(&self) -> u32 {
        let mut word = [0; 4];
        self.0.iter().for_each(|(file, _)| _ = file.read_at(&mut word, 0));
        u32::from_ne_bytes(word)
    }

    /// Says that the log now ends at `end`.
    pub fn notify(&self, end: u64) {
        let Some((file, _mapping)) = &self.0 else { return };
        _ = file.write_at(&(end as u32).to_ne_bytes(), 0);
        #[cfg(target_os = "linux")]
        futex::wake_all(_mapping);
    }

    /// Returns once the word is no longer `seen`, after `most`, or sooner.
    pub fn wait(&self, _seen: u32, most: Duration) {
        #[cfg(target_os = "linux")]
        if self.0.as_ref().is_some_and(|(_, mapping)| futex::wait(mapping, _seen, most)) {
            return;
        }
        std::thread::sleep(most.min(POLL_INTERVAL));
    }
}

#[cfg(target_os = "linux")]
mod futex {
    use std::sync::atomic::AtomicU32;
    use std::time::Duration;

    use memmap2::MmapRaw;
    use rustix::io::Errno;
    use rustix::thread::futex::{self, Flags};

    fn word(mapping: &MmapRaw) -> &AtomicU32 {
        // SAFETY: the mapping starts on a page and holds 4 bytes. The reference only carries the
        // address to the kernel, which reports an error if the file has shrunk. Nothing here reads
        // or writes through it.
        unsafe { &*mapping.as_ptr().cast() }
    }

    pub fn wake_all(mapping: &MmapRaw) {
        _ = futex::wake(word(mapping), Flags::empty(), i32::MAX.cast_unsigned());
    }

    /// Whether waiting works here.
    pub fn wait(mapping: &MmapRaw, seen: u32, most: Duration) -> bool {
        let waited =
            futex::wait(word(mapping), Flags::empty(), seen, most.try_into().ok().as_ref());
        matches!(waited, Ok(()) | Err(Errno::AGAIN | Errno::INTR | Errno::TIMEDOUT))
    }
}
