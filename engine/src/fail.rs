//! Named places at which a test can crash the process or break a guarantee on purpose. A release
//! build has none of them.

/// With `GEMSBOK_FAIL=name:n`, the process dies as by SIGKILL when it gets here for the nth time.
#[inline]
pub(crate) fn point(_name: &str) {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU64, Ordering};
        static PASSES: AtomicU64 = AtomicU64::new(0);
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
