//! Starting and ending the workers of one process.

use std::any::Any;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::{
    CommsGuard, initialize_networking_from_sockets,
};
use timely::communication::{Allocator, AllocatorBuilder, Hooks};
use timely::dataflow::Scope;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::worker::Worker;

use super::Team;
use super::messages::Messenger;
use super::profile::Recorder;
use crate::broadcast::Broadcasts;
use crate::cluster::{ClusterError, Encryption, Link, Mesh, Shape, TeamConfig, Watch};

/// Runs `work` on every worker of this process, and returns the results in worker order.
///
/// It returns once the workers of all processes have finished. Their traffic is encrypted
/// unless all hosts are on loopback; [`execute_with`] chooses otherwise.
///
/// # Errors
/// If the team cannot form, a worker panics, or a peer is lost. A failure stops the workers of all
/// processes: each unwinds out of its next collective or step of its timely worker, so `work` need
/// not check for one. A worker that is busy or blocked elsewhere delays the error until then; to
/// act sooner on a lost peer, use [`TeamConfig::on_peer_lost`].
pub fn execute<T: Send>(
    config: TeamConfig,
    work: impl Fn(&mut Team) -> T + Sync,
) -> Result<Vec<T>, ClusterError> {
    execute_with(config, Encryption::Auto, work)
}

/// Like [`execute`], with a choice of whether to encrypt.
///
/// # Errors
/// As [`execute`].
pub fn execute_with<T: Send>(
    config: TeamConfig,
    encryption: Encryption,
    work: impl Fn(&mut Team) -> T + Sync,
) -> Result<Vec<T>, ClusterError> {
    let shape = config.shape()?;
    let mut mesh = Mesh::form(&config, shape, encryption)?;
    let watch = Arc::clone(&mesh.watch);
    let (broadcasts, side_channels) =
        Broadcasts::start(&config, shape, &mut mesh).inspect_err(|_| watch.stop())?;
    let run = |builder: AllocatorBuilder| {
        Team::new(build(builder), broadcasts.clone(), Arc::clone(&watch), config.profile).run(&work)
    };
    let outcome = thread::scope(|scope| {
        // All threads start before any gets its allocator, since those wait for each other.
        let (mut starters, mut threads) = (Vec::new(), Vec::new());
        for index in 0..shape.workers {
            let (starter, start) = mpsc::channel();
            let thread = thread::Builder::new().name(format!("worker-{index}"));
            threads.push(thread.spawn_scoped(scope, move || start.recv().ok().and_then(run))?);
            starters.push(starter);
        }
        let (builders, network) = allocators(shape, &mut mesh)?;
        starters.iter().zip(builders).for_each(|(starter, builder)| _ = starter.send(builder));
        let join = |(index, thread): (usize, thread::ScopedJoinHandle<_>)| {
            let worker = shape.process * shape.workers + index;
            thread.join().map_err(|cause| watch.fail(panicked(worker, &*cause))).ok().flatten()
        };
        Ok((Vec::from_iter(threads.into_iter().enumerate().filter_map(join)), network))
    });
    watch.workers_ended.get_or_init(|| ());
    // Dropping the network's guard waits for timely's threads.
    let results = outcome.map(|(results, _network)| results).map_err(ClusterError::Thread);
    let results = results.inspect_err(|_| watch.stop());
    side_channels.close();
    watch.take_failure().map_or(results, Err)
}

fn allocators(
    shape: Shape,
    mesh: &mut Mesh,
) -> io::Result<(Vec<AllocatorBuilder>, Option<CommsGuard>)> {
    let mut hooks = Hooks::default();
    // By default timely keeps every buffer that it ever needed.
    hooks.refill.limit = Some(2);
    let local = ProcessBuilder::new_typed_vector(shape.workers, hooks.refill.clone(), None);
    if shape.processes == 1 {
        return Ok((local.into_iter().map(AllocatorBuilder::Process).collect(), None));
    }
    let links = mesh.data.drain(..).enumerate().map(|(peer, connection)| {
        connection.map(|it| Link::new(Arc::new(it), peer, Arc::clone(&mesh.watch)))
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

fn panicked(worker: usize, cause: &(dyn Any + Send)) -> ClusterError {
    let owned = cause.downcast_ref::<String>().map(String::as_str);
    let message = owned.or_else(|| cause.downcast_ref().copied()).unwrap_or("no message");
    ClusterError::Panicked { worker, message: message.to_owned() }
}

/// Adds an operator that wakes its worker when the team stops, and unwinds it out of its step.
fn stop_with_team(scope: Scope<'_, u64>, watch: Arc<Watch>) {
    let builder = OperatorBuilder::new("Stop".to_owned(), scope);
    let activator = scope.worker().sync_activator_for(builder.operator_info().address.to_vec());
    watch.on_stop(move || _ = activator.activate());
    builder.build_reschedule(|_| {
        move |_| {
            watch.unwind_if_stopped();
            true
        }
    });
}

impl Team {
    fn new(allocator: Allocator, broadcasts: Broadcasts, watch: Arc<Watch>, profile: bool) -> Self {
        let mut settings = timely::WorkerConfig::default();
        broadcasts.register(&mut settings);
        let mut worker = Worker::new(settings, allocator, Some(Instant::now()));
        let recorder = Recorder::new(&worker, profile);
        let messenger = worker.dataflow_named("Collectives", |scope| {
            stop_with_team(scope, Arc::clone(&watch));
            Broadcasts::install(scope);
            Messenger::install(scope, broadcasts.shape())
        });
        Self { worker, messenger, broadcasts, watch, recorder }
    }

    /// The result of `work`, unless the team fails. The timely worker outlives the unwinding, which
    /// would otherwise poison its queues and make the network threads panic.
    fn run<T>(mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let result = work(&mut self);
            self.finish();
            result
        }));
        let result = outcome.map_err(|cause| self.watch.fail(panicked(self.index(), &*cause)));
        // An operator may hold a clone of the worker, which would keep the connections open.
        for dataflow in self.worker.installed_dataflows() {
            self.worker.drop_dataflow(dataflow);
        }
        result.ok()
    }

    /// Runs what is still installed, then waits for everyone: a peer may yet need our blocks.
    fn finish(&mut self) {
        self.step_until(|team| (team.worker.installed_dataflows().len() == 1).then_some(()));
        self.exchange(vec![(); self.peers()]);
    }
}
