//! Named places at which a test can crash the process, pause a thread or break a guarantee on
//! purpose. A release build has none of them.

/// With `GEMSBOK_FAIL=name:n`, the process dies as by SIGKILL when it gets here for the nth time.
/// With `GEMSBOK_PAUSE=folder`, the thread waits here while that holds a file of this name.
#[inline]
pub(crate) fn point(_name: &str) {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU64, Ordering};
        static PASSES: AtomicU64 = AtomicU64::new(0);
        let file =
            std::env::var_os("GEMSBOK_PAUSE").map(|it| std::path::Path::new(&it).join(_name));
        if let Some(file) = file.filter(|file| file.exists()) {
            tracing::warn!("paused at {_name}");
            while file.exists() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
        let wanted = std::env::var("GEMSBOK_FAIL").unwrap_or_default();
        let Some((_, nth)) = wanted.split_once(':').filter(|(name, _)| *name == _name) else {
            return;
        };
        if nth.parse() == Ok(PASSES.fetch_add(1, Ordering::Relaxed) + 1) {
            tracing::warn!("fail point {_name}");
            _ = rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::KILL,
            );
        }
    }
}

/// Whether `GEMSBOK_SABOTAGE` names this safeguard, to show that the crash tests notice its loss.
#[inline]
pub(crate) fn sabotaged(_name: &str) -> bool {
    #[cfg(debug_assertions)]
    return std::env::var("GEMSBOK_SABOTAGE").is_ok_and(|wanted| wanted == _name);
    #[cfg(not(debug_assertions))]
    false
}

/// A build's first sequence number. `GEMSBOK_SABOTAGE=sequence` lets a short history pass 2³².
pub(crate) fn first_sequence() -> u64 {
    if sabotaged("sequence") { (1 << 32) - 1024 } else { 0 }
}
