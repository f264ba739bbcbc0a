//! The life of a process: being told to stop, threads it cannot do without, and trying again.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::error::{EXIT_FAILURE, Error, Result};
use crate::faults::Fault;

static STOPPING: AtomicBool = AtomicBool::new(false);
/// The link to this process's supervisor, if it has one.
pub(crate) static SUPERVISOR: OnceLock<UnixStream> = OnceLock::new();

type LastResort = Box<dyn Fn() -> u8 + Send + Sync>;
static DEADLINE: OnceLock<(Duration, LastResort)> = OnceLock::new();

/// Makes SIGTERM and Ctrl-C call [`stop`]. After `grace`, `last_resort` gives the exit code. All
/// state survives a crash, so nothing is lost by not waiting for work under way.
pub(crate) fn stop_on_signal(
    grace: Duration,
    last_resort: impl Fn() -> u8 + Send + Sync + 'static,
) -> Result<()> {
    DEADLINE.get_or_init(|| (grace, Box::new(last_resort)));
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT])
        .map_err(Error::io("catch signals"))?;
    thread::spawn(move || signals.forever().for_each(|_| stop()));
    Ok(())
}

/// Asks the process to end, and ends it if it has not done so in time.
pub(crate) fn stop() {
    STOPPING.store(true, Ordering::Relaxed);
    if let Some((grace, last_resort)) = DEADLINE.get() {
        thread::sleep(*grace);
        std::process::exit(last_resort().into());
    }
}

pub(crate) fn is_stopping() -> bool {
    STOPPING.load(Ordering::Relaxed)
}

/// Tells the log, and any supervisor, why the process ends.
pub(crate) fn report_end(error: &Error) {
    tracing::error!("{error}");
    if let Some(mut link) = SUPERVISOR.get() {
        _ = link.write_all(format!("{error}\n").as_bytes());
    }
}

/// Ends the process from any thread.
pub(crate) fn exit_with(error: &Error) -> ! {
    report_end(error);
    std::process::exit(error.exit_code().into())
}

/// Runs a thread whose failure ends the process, so that a restart replaces a stale layer.
pub(crate) fn spawn_vital(name: &str, work: impl FnOnce() -> Result<()> + Send + 'static) {
    let run = || match std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.unwrap_or_else(|error| exit_with(&error)),
        Err(_) => std::process::exit(EXIT_FAILURE.into()),
    };
    if let Err(cause) = thread::Builder::new().name(name.to_owned()).spawn(run) {
        exit_with(&Error::io("start a thread")(cause));
    }
}

/// Frees something large, such as a model, without keeping the caller waiting.
pub(crate) fn drop_in_background(value: impl Send + 'static) {
    // Without a thread, it is freed here.
    _ = thread::Builder::new().name("free".into()).spawn(move || drop(value));
}

/// Repeats `attempt` while a broker or a disk is away, and shows that in the status meanwhile.
pub(crate) fn with_retries<T, E: Into<Error>>(
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T> {
    let mut pause = Duration::from_millis(50);
    let mut fault = Fault::default();
    loop {
        match attempt().map_err(Into::into) {
            Err(error) if error.is_transient() => fault.raise(error),
            outcome => return outcome,
        }
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}
