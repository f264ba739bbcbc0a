//! Starting and ending the workers of one process.

use std::any::Any;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Instant;

use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::{
    CommsGuard, initialize_networking_from_sockets,
};
use timely::communication::{Allocator, AllocatorBuilder, Hooks};
use timely::worker::Worker;

use super::Team;
use super::messages::Messenger;
use super::profile::Recorder;
use crate::broadcast::Broadcasts;
use crate::cluster::{ClusterError, Link, Mesh, Shape, TeamConfig, Watch};

/// Runs `work` on every worker of this process, and returns the results in worker order.
///
/// It returns once the workers of all processes have finished. A panic in a worker ends the
/// process, since the others would wait for that worker for ever.
pub fn execute<T: Send>(
    config: TeamConfig,
    work: impl Fn(&mut Team) -> T + Sync,
) -> Result<Vec<T>, ClusterError> {
    let shape = config.shape()?;
    let mut mesh = Mesh::form(&config, shape)?;
    let (broadcasts, side_channels) = Broadcasts::start(&config, shape, &mut mesh)?;
    let (builders, network) = allocators(shape, &mut mesh).map_err(ClusterError::Thread)?;
    let run = |builder: AllocatorBuilder| {
        let watch = Arc::clone(&mesh.watch);
        let mut team = Team::new(build(builder), broadcasts.clone(), watch, config.profile);
        let finished = panic::catch_unwind(AssertUnwindSafe(|| {
            let result = work(&mut team);
            team.finish();
            result
        }));
        finished.unwrap_or_else(|cause| exit_after_panic(team.index(), &*cause))
    };
    let results = thread::scope(|scope| {
        let mut threads = Vec::new();
        for (index, builder) in builders.into_iter().enumerate() {
            let thread = thread::Builder::new().name(format!("worker-{index}"));
            threads
                .push(thread.spawn_scoped(scope, || run(builder)).map_err(ClusterError::Thread)?);
        }
        Ok(threads.into_iter().map(|thread| thread.join().expect("a panic exits")).collect())
    });
    drop(network);
    side_channels.close();
    results
}

fn allocators(
    shape: Shape,
    mesh: &mut Mesh,
) -> std::io::Result<(Vec<AllocatorBuilder>, Option<CommsGuard>)> {
    let mut hooks = Hooks::default();
    // By default timely keeps every buffer that it ever needed.
    hooks.refill.limit = Some(2);
    let local = ProcessBuilder::new_typed_vector(shape.workers, hooks.refill.clone(), None);
    if shape.processes == 1 {
        return Ok((local.into_iter().map(AllocatorBuilder::Process).collect(), None));
    }
    let links = mesh.data.drain(..).enumerate().map(|(peer, stream)| {
        stream.map(|stream| Link { stream, peer, watch: Arc::clone(&mesh.watch) })
    });
    let (builders, guard) = initialize_networking_from_sockets(
        local,
        links.collect(),
        shape.process,
        shape.workers,
        hooks,
    )?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Some(guard)))
}

fn build(builder: AllocatorBuilder) -> Allocator {
    match builder {
        AllocatorBuilder::Process(builder) => Allocator::Process(builder.build()),
        AllocatorBuilder::Tcp(builder) => Allocator::Tcp(builder.build()),
        AllocatorBuilder::Thread(_) => unreachable!("no such builder is made"),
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
    fn new(allocator: Allocator, broadcasts: Broadcasts, watch: Arc<Watch>, profile: bool) -> Self {
        let mut settings = timely::WorkerConfig::default();
        broadcasts.register(&mut settings);
        let mut worker = Worker::new(settings, allocator, Some(Instant::now()));
        let recorder = Recorder::new(&worker, profile);
        let messenger = Messenger::install(&mut worker, broadcasts.shape());
        Self { worker, messenger, broadcasts, watch, recorder }
    }

    /// Runs what is still installed, then waits for everyone: a peer may yet need our blocks.
    fn finish(&mut self) {
        self.step_until(|team| (team.worker.installed_dataflows().len() == 1).then_some(()));
        self.watch.finishing.fetch_add(1, Ordering::SeqCst);
        self.exchange(vec![(); self.peers()]);
    }
}
