//! Broadcast and all-gather over timely's own channels, which need no broadcast manager.
//!
//! A value goes to one worker of each process, which hands a pointer to the others.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use timely::bytes::arc::Bytes;
use timely::communication::Bytesable;
use timely::dataflow::operators::Exchange;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::{Scope, StreamVec};
use timely::progress::Timestamp;

use super::basic::{kernel, one_from_each};
use crate::broadcast::Dense;
use crate::wire::Wire;

pub(super) fn broadcast<'s, T: Timestamp, D: Wire>(
    values: StreamVec<'s, T, D>,
) -> StreamVec<'s, T, Arc<D>> {
    let scope = values.scope();
    let (workers, peers) = (workers_per_process(scope), scope.peers());
    let mut values = values.map(Arc::new);
    if workers < peers {
        values = copy_to(values, (scope.index() % workers..peers).step_by(workers));
    }
    copy_within_process(values, workers)
}

pub(super) fn all_gather<'s, T: Timestamp, P: Pod>(
    parts: StreamVec<'s, T, Vec<P>>,
) -> StreamVec<'s, T, Dense<P>> {
    let scope = parts.scope();
    let (workers, from, peers) = (workers_per_process(scope), scope.index(), scope.peers());
    let parts = parts.flat_map(move |part| {
        let part = SharedBytes(Dense::from(&part[..]).cast());
        (0..peers).step_by(workers).map(move |to| (to, from, part.clone()))
    });
    let wholes = kernel(one_from_each(parts, "AllGather"), "Concatenate", |_, parts| {
        SharedBytes(Dense::build(parts.iter().map(|part| part.0.len()).sum(), |mut rest| {
            for part in &parts {
                rest.write_all(&part.0).expect("the parts were just measured");
            }
        }))
    });
    copy_within_process(wholes, workers).map(|whole| whole.0.cast())
}

fn copy_within_process<'s, T: Timestamp, D: Wire>(
    values: StreamVec<'s, T, D>,
    workers: usize,
) -> StreamVec<'s, T, D> {
    let first = values.scope().index() / workers * workers;
    copy_to(values, first..first + workers)
}

fn copy_to<'s, T: Timestamp, D: Wire>(
    values: StreamVec<'s, T, D>,
    targets: impl Iterator<Item = usize> + Clone + 'static,
) -> StreamVec<'s, T, D> {
    values
        .flat_map(move |value| targets.clone().map(move |to| (to, value.clone())))
        .exchange(|(to, _)| *to as u64)
        .map(|(_, value)| value)
}

/// The number of workers that share this one's memory.
///
/// Timely has no call for this. But it serialises a message while sending it, and only if the
/// receiver is elsewhere, so this sends one to every worker and counts. Nobody reads them.
fn workers_per_process<T: Timestamp>(scope: Scope<'_, T>) -> usize {
    let (worker, serialised) = (scope.worker(), Arc::<AtomicUsize>::default());
    let (senders, _) = worker.allocate(worker.new_identifier(), scope.addr());
    for mut sender in senders {
        sender.send(CountedMessage(Arc::clone(&serialised)));
    }
    (scope.peers() - serialised.load(Relaxed)).max(1)
}

struct CountedMessage(Arc<AtomicUsize>);

impl Bytesable for CountedMessage {
    fn from_bytes(_: Bytes) -> Self {
        Self(Arc::default())
    }

    /// An empty message would end the connection, and a whole word keeps later ones aligned.
    fn length_in_bytes(&self) -> usize {
        8
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        self.0.fetch_add(1, Relaxed);
        writer.write_all(&[0; 8]).expect("timely reserved the room");
    }
}

/// Bytes that are serialised in one piece, and that clones share.
#[derive(Clone)]
struct SharedBytes(Dense<u8>);

impl Serialize for SharedBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for SharedBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(bytes.into()))
    }
}
