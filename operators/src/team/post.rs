//! The standing dataflow that carries the blocking collectives.
//!
//! Each collective is one epoch, in which a worker sends at most one letter to each worker.
//! Receivers know whom to expect, so an epoch needs no progress tracking and costs one message.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;
use timely::bytes::arc::Bytes;
use timely::communication::{Bytesable, Push};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::worker::Worker;

use super::{Shape, Wire};
use crate::broadcast::Broadcasts;

struct Letter {
    epoch: u64,
    from: usize,
    content: Content,
}

enum Content {
    /// Within a process, the value itself.
    Value(Box<dyn Any + Send>),
    /// Padded to whole words, since timely's own messages rely on their alignment in the stream.
    Encoded(Box<dyn std::ops::Deref<Target = [u8]> + Send>),
}

impl Letter {
    fn encoded(&self) -> &[u8] {
        match &self.content {
            Content::Encoded(bytes) => bytes,
            Content::Value(_) => unreachable!("a letter to another process is encoded"),
        }
    }
}

impl Bytesable for Letter {
    fn from_bytes(mut bytes: Bytes) -> Self {
        let [epoch, from]: [u64; 2] = bytemuck::pod_read_unaligned(&bytes.extract_to(16));
        Self { epoch, from: from as usize, content: Content::Encoded(Box::new(bytes)) }
    }

    fn length_in_bytes(&self) -> usize {
        16 + self.encoded().len()
    }

    fn into_bytes<W: std::io::Write>(&self, writer: &mut W) {
        let written = writer.write_all(bytemuck::bytes_of(&[self.epoch, self.from as u64]));
        written.and_then(|()| writer.write_all(self.encoded())).expect("timely reserved the room");
    }
}

type Inbox = HashMap<(u64, usize), Content>;

pub(super) struct Post {
    shape: Shape,
    index: usize,
    epoch: u64,
    outboxes: Vec<Box<dyn Push<Letter>>>,
    inbox: Rc<RefCell<Inbox>>,
}

impl Post {
    pub fn install(worker: &mut Worker, shape: Shape) -> Self {
        let inbox = Rc::<RefCell<Inbox>>::default();
        let outboxes = worker.dataflow_named::<u64, _, _>("Collectives", |scope| {
            Broadcasts::install(scope);
            let builder = OperatorBuilder::new("Post".to_owned(), scope);
            let address = builder.operator_info().address;
            let (outboxes, mut arrivals) =
                scope.worker().allocate::<Letter>(scope.worker().new_identifier(), address);
            let inbox = Rc::clone(&inbox);
            builder.build_reschedule(|_| {
                move |_| {
                    while let Some(Letter { epoch, from, content }) = arrivals.recv() {
                        inbox.borrow_mut().insert((epoch, from), content);
                    }
                    true
                }
            });
            outboxes
        });
        Self { shape, index: worker.index(), epoch: 0, outboxes, inbox }
    }

    pub fn next_epoch(&mut self) {
        self.epoch += 1;
    }

    pub fn send<T: Wire>(&mut self, to: usize, value: T) {
        let (epoch, from) = (self.epoch, self.index);
        let content = if self.shape.is_local(to) {
            Content::Value(Box::new(value))
        } else {
            let mut bytes = bincode::serialize(&value).expect("a value is plain data");
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            Content::Encoded(Box::new(bytes))
        };
        if to == from {
            self.inbox.borrow_mut().insert((epoch, from), content);
        } else {
            self.outboxes[to].send(Letter { epoch, from, content });
        }
    }

    pub fn try_receive<T: Wire>(&mut self, from: usize) -> Option<T> {
        let value = match self.inbox.borrow_mut().remove(&(self.epoch, from))? {
            Content::Value(value) => value.downcast().ok().map(|value| *value),
            Content::Encoded(bytes) => bincode::deserialize(&bytes).ok(),
        };
        Some(value.expect("all workers call the same collectives in the same order"))
    }
}
