//! Each process gets one copy from the source, over a timely channel between their first workers.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use parking_lot::Mutex;
use timely::bytes::arc::Bytes;
use timely::communication::Bytesable;
use timely::dataflow::Scope;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::SyncActivator;

use crate::broadcast::assembly::Assembly;
use crate::broadcast::header::{Header, Kind};
use crate::broadcast::manager::{Manager, Message, RunningTransport};

/// Timely's queues have no bound, so a process asks for this many blocks of a variable at a time.
const IN_FLIGHT: usize = 4;

#[derive(Default)]
pub(super) struct Direct(Arc<Queues>);

#[derive(Default)]
struct Queues {
    outbox: Mutex<Vec<(usize, Message)>>,
    /// By variable, the sources and blocks not yet asked for.
    due: Mutex<HashMap<u64, VecDeque<(usize, u32)>>>,
    activator: OnceLock<SyncActivator>,
}

impl Queues {
    fn send(&self, process: usize, message: Message) {
        self.outbox.lock().push((process, message));
        self.activator.get().map(SyncActivator::activate);
    }

    fn ask_next(&self, variable: u64) {
        let next = self.due.lock().get_mut(&variable).and_then(VecDeque::pop_front);
        if let Some((source, block)) = next {
            self.send(source, Message::Signal(Header::signal(Kind::Want, variable, block)));
        }
    }
}

impl RunningTransport for Direct {
    fn fetch(&self, _manager: &Manager, copy: &Arc<Assembly>, blocks: Vec<u32>) {
        let due = blocks.into_iter().map(|block| (copy.blocks[block as usize].source, block));
        self.0.due.lock().insert(copy.id, due.collect());
        (0..IN_FLIGHT).for_each(|_| self.0.ask_next(copy.id));
    }

    fn answer(&self, _manager: &Manager, process: usize, message: Message) {
        self.0.send(process, message);
    }

    fn forget(&self, variable: u64) {
        self.0.due.lock().remove(&variable);
    }

    fn install(&self, manager: &Arc<Manager>, scope: Scope<'_, u64>) {
        let (manager, queues, shape) = (Arc::clone(manager), Arc::clone(&self.0), manager.shape);
        let builder = OperatorBuilder::new("DirectTransport".to_owned(), scope);
        let (worker, address) = (scope.worker(), builder.operator_info().address);
        let is_first = worker.index().is_multiple_of(shape.workers);
        if is_first {
            queues.activator.get_or_init(|| worker.sync_activator_for(address.to_vec()));
        }
        let (mut channels, mut arrivals) = worker.allocate(worker.new_identifier(), address);
        builder.build_reschedule(|_| {
            move |_| {
                while let Some(Packet(bytes)) = arrivals.recv() {
                    let (sender, mut message) = bytes.split_first_chunk().expect("a whole packet");
                    let sender = usize::from_le_bytes(*sender);
                    let header =
                        manager.receive(sender, true, &mut message).expect("a whole packet");
                    if header.kind != Kind::Want {
                        queues.ask_next(header.variable);
                    }
                }
                let outbox =
                    if is_first { std::mem::take(&mut *queues.outbox.lock()) } else { vec![] };
                for (process, message) in outbox {
                    let mut bytes = shape.process.to_le_bytes().to_vec();
                    message.write(&manager, &mut bytes).expect("memory takes any write");
                    // Timely's own messages rely on their alignment in the shared stream.
                    bytes.resize(bytes.len().next_multiple_of(8), 0);
                    channels[process * shape.workers].send(Packet(Box::new(bytes)));
                }
                true
            }
        });
    }
}

/// The sender's number, then one message.
struct Packet(Box<dyn std::ops::Deref<Target = [u8]> + Send>);

impl Bytesable for Packet {
    fn from_bytes(bytes: Bytes) -> Self {
        Self(Box::new(bytes))
    }

    fn length_in_bytes(&self) -> usize {
        self.0.len()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        writer.write_all(&self.0).expect("timely reserved the room");
    }
}
