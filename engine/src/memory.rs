//! Gives freed memory back to the system sooner than the allocator would.
//!
//! That costs page faults, so only a cluster does it: people run one because memory is short. It has
//! no effect in a program with another allocator.

use std::time::Duration;

/// For a build, which frees one form of its rows while it makes the next.
pub(crate) fn release_at_once() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}

/// For a process that must answer quickly. The allocator alone releases nothing while it is idle.
pub(crate) fn release_each_second() {
    let release = || loop {
        std::thread::sleep(Duration::from_secs(1));
        mimalloc::collect(true);
    };
    // Without a thread, the memory is only kept longer.
    _ = std::thread::Builder::new().name("memory".into()).spawn(release);
}
