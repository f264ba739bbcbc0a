//! Starting and ending the workers of one process.

use std::any::Any;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Instant;

use timely::communication::allocator::ProcessBuilder;
use timely::communication::{Allocator, AllocatorBuilder, Hooks};
use timely::worker::Worker;

use super::post::Post;
use super::profile::Recorder;
use super::{ClusterError, Team, TeamConfig};
use crate::broadcast::Broadcasts;

/// Runs `work` on every worker of this process, and returns the results in worker order.
///
/// It returns once the workers of all processes have finished. A panic in a worker ends the
/// process, since the others would wait for that worker for ever.
pub fn execute<T: Send>(
    config: TeamConfig,
    work: impl Fn(&mut Team) -> T + Sync,
) -> Result<Vec<T>, ClusterError> {
    let shape = config.shape()?;
    let broadcasts = Broadcasts::new(shape);
    let builders = ProcessBuilder::new_typed_vector(shape.workers, Hooks::default().refill, None)
        .into_iter()
        .map(AllocatorBuilder::Process);
    let run = |builder| {
        let mut team = Team::new(build(builder), broadcasts.clone(), config.profile);
        let finished = panic::catch_unwind(AssertUnwindSafe(|| {
            let result = work(&mut team);
            team.finish();
            result
        }));
        finished.unwrap_or_else(|cause| exit_after_panic(team.index(), &*cause))
    };
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (index, builder) in builders.enumerate() {
            let thread = thread::Builder::new().name(format!("worker-{index}"));
            threads
                .push(thread.spawn_scoped(scope, || run(builder)).map_err(ClusterError::Thread)?);
        }
        Ok(threads.into_iter().map(|thread| thread.join().expect("a panic exits")).collect())
    })
}

fn build(builder: AllocatorBuilder) -> Allocator {
    match builder {
        AllocatorBuilder::Process(builder) => Allocator::Process(builder.build()),
        AllocatorBuilder::Tcp(builder) => Allocator::Tcp(builder.build()),
        AllocatorBuilder::Thread(_) => unreachable!(),
    }
}

fn exit_after_panic(worker: usize, cause: &(dyn Any + Send)) -> ! {
    let owned = cause.downcast_ref::<String>().map(String::as_str);
    let message = owned.or_else(|| cause.downcast_ref().copied()).unwrap_or("no message");
    // Written past `eprintln!`, whose output a test harness would capture and then lose.
    let _ = writeln!(std::io::stderr(), "worker {worker} panicked, so the process ends: {message}");
    std::process::exit(101)
}

impl Team {
    fn new(allocator: Allocator, broadcasts: Broadcasts, profile: bool) -> Self {
        let mut settings = timely::WorkerConfig::default();
        broadcasts.register(&mut settings);
        let mut worker = Worker::new(settings, allocator, Some(Instant::now()));
        let recorder = Recorder::new(&worker, profile);
        let post = Post::install(&mut worker);
        Self { worker, post, broadcasts, recorder }
    }

    /// Runs what is still installed, then waits for everyone: a peer may yet need our blocks.
    fn finish(&mut self) {
        self.step_until(|team| (team.worker.installed_dataflows().len() == 1).then_some(()));
        self.exchange(vec![(); self.peers()]);
    }
}
