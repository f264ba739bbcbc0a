//! The operator that carries the blocking collectives, in a dataflow that stands as long as the team.
//!
//! Each collective is one epoch, in which a worker sends at most one message to each worker.
//! Receivers know whom to expect, so an epoch needs no progress tracking and costs one message.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;
use timely::bytes::arc::Bytes;
use timely::communication::{Bytesable, Push};
use timely::dataflow::Scope;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use crate::cluster::Shape;
use crate::wire::Wire;

/// Timely's buffers grow to the largest message and stay so; a long value goes in pieces of this size.
const PIECE_BYTES: usize = 1 << 18;
const SAME_ORDER: &str = "all workers call the same collectives in the same order";

struct Message {
    epoch: u64,
    from: usize,
    content: Content,
}

enum Content {
    /// Within a process, the value itself.
    Value(Box<dyn Any + Send>),
    /// Some of a value's `length` bytes. They are padded to whole words, since timely's own messages
    /// rely on their alignment in the stream.
    Encoded { length: usize, bytes: Vec<u8> },
}

impl Message {
    fn encoded(&self) -> ([u64; 3], &[u8]) {
        match &self.content {
            Content::Encoded { length, bytes } => {
                ([self.epoch, self.from as u64, *length as u64], bytes)
            }
            Content::Value(_) => unreachable!("a message to another process is encoded"),
        }
    }

    fn deliver(self, inbox: &mut Inbox) {
        match (inbox.get_mut(&(self.epoch, self.from)), self.content) {
            (Some(Content::Encoded { length, bytes }), Content::Encoded { bytes: more, .. }) => {
                bytes.reserve_exact(*length - bytes.len());
                bytes.extend(more);
            }
            (_, content) => _ = inbox.insert((self.epoch, self.from), content),
        }
    }
}

impl Bytesable for Message {
    fn from_bytes(mut bytes: Bytes) -> Self {
        let [epoch, from, length]: [u64; 3] = bytemuck::pod_read_unaligned(&bytes.extract_to(24));
        let content = Content::Encoded { length: length as usize, bytes: bytes.to_vec() };
        Self { epoch, from: from as usize, content }
    }

    fn length_in_bytes(&self) -> usize {
        24 + self.encoded().1.len()
    }

    fn into_bytes<W: std::io::Write>(&self, writer: &mut W) {
        let (head, bytes) = self.encoded();
        let written = writer.write_all(bytemuck::bytes_of(&head));
        written.and_then(|()| writer.write_all(bytes)).expect("timely reserved the room");
    }
}

type Inbox = HashMap<(u64, usize), Content>;

pub(super) struct Messenger {
    shape: Shape,
    index: usize,
    epoch: u64,
    outboxes: Vec<Box<dyn Push<Message>>>,
    inbox: Rc<RefCell<Inbox>>,
}

impl Messenger {
    pub fn install(scope: Scope<'_, u64>, shape: Shape) -> Self {
        let inbox = Rc::<RefCell<Inbox>>::default();
        let builder = OperatorBuilder::new("Messages".to_owned(), scope);
        let (worker, address) = (scope.worker(), builder.operator_info().address);
        let (outboxes, mut arrivals) = worker.allocate::<Message>(worker.new_identifier(), address);
        let received = Rc::clone(&inbox);
        builder.build_reschedule(|_| {
            move |_| {
                while let Some(message) = arrivals.recv() {
                    message.deliver(&mut received.borrow_mut());
                }
                true
            }
        });
        Self { shape, index: worker.index(), epoch: 0, outboxes, inbox }
    }

    pub fn next_epoch(&mut self) {
        self.epoch += 1;
    }

    pub fn send_in_process<T: Send + 'static>(&mut self, to: usize, value: T) {
        let (epoch, from) = (self.epoch, self.index);
        let message = Message { epoch, from, content: Content::Value(Box::new(value)) };
        match to == from {
            true => message.deliver(&mut self.inbox.borrow_mut()),
            false => self.outboxes[to].send(message),
        }
    }

    pub fn try_receive_in_process<T: 'static>(&mut self, from: usize) -> Option<T> {
        match self.inbox.borrow_mut().remove(&(self.epoch, from))? {
            Content::Value(value) => Some(*value.downcast().expect(SAME_ORDER)),
            Content::Encoded { .. } => unreachable!("nothing is encoded within a process"),
        }
    }

    pub fn send<T: Wire>(&mut self, to: usize, value: T) {
        if self.shape.is_local(to) {
            return self.send_in_process(to, value);
        }
        let (epoch, from) = (self.epoch, self.index);
        let message = |content| Message { epoch, from, content };
        let mut bytes = bincode::serialize(&value).expect("a value is plain data");
        drop(value);
        let length = bytes.len().max(1).next_multiple_of(8);
        bytes.reserve_exact(length - bytes.len());
        bytes.resize(length, 0);
        for piece in bytes.chunks(PIECE_BYTES) {
            self.outboxes[to].send(message(Content::Encoded { length, bytes: piece.to_vec() }));
        }
    }

    pub fn try_receive<T: Wire>(&mut self, from: usize) -> Option<T> {
        let (mut inbox, key) = (self.inbox.borrow_mut(), (self.epoch, from));
        if matches!(inbox.get(&key)?, Content::Encoded { length, bytes } if bytes.len() < *length) {
            return None;
        }
        let value = match inbox.remove(&key)? {
            Content::Value(value) => value.downcast().ok().map(|value| *value),
            Content::Encoded { bytes, .. } => bincode::deserialize(&bytes).ok(),
        };
        Some(value.expect(SAME_ORDER))
    }
}
