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

use super::Wire;

struct Letter {
    epoch: u64,
    from: usize,
    value: Box<dyn Any + Send>,
}

impl Bytesable for Letter {
    fn from_bytes(_: Bytes) -> Self {
        unreachable!("letters stay in their process")
    }
    fn length_in_bytes(&self) -> usize {
        unreachable!("letters stay in their process")
    }
    fn into_bytes<W: std::io::Write>(&self, _: &mut W) {
        unreachable!("letters stay in their process")
    }
}

type Inbox = HashMap<(u64, usize), Box<dyn Any + Send>>;

pub(super) struct Post {
    index: usize,
    epoch: u64,
    outboxes: Vec<Box<dyn Push<Letter>>>,
    inbox: Rc<RefCell<Inbox>>,
}

impl Post {
    pub fn install(worker: &mut Worker) -> Self {
        let inbox = Rc::<RefCell<Inbox>>::default();
        let outboxes = worker.dataflow_named::<u64, _, _>("Collectives", |scope| {
            let builder = OperatorBuilder::new("Post".to_owned(), scope);
            let address = builder.operator_info().address;
            let (outboxes, mut arrivals) =
                scope.worker().allocate::<Letter>(scope.worker().new_identifier(), address);
            let inbox = Rc::clone(&inbox);
            builder.build_reschedule(|_| {
                move |_| {
                    while let Some(Letter { epoch, from, value }) = arrivals.recv() {
                        inbox.borrow_mut().insert((epoch, from), value);
                    }
                    true
                }
            });
            outboxes
        });
        Self { index: worker.index(), epoch: 0, outboxes, inbox }
    }

    pub fn next_epoch(&mut self) {
        self.epoch += 1;
    }

    pub fn send<T: Wire>(&mut self, to: usize, value: T) {
        let (epoch, from, value) = (self.epoch, self.index, Box::new(value));
        if to == from {
            self.inbox.borrow_mut().insert((epoch, from), value);
        } else {
            self.outboxes[to].send(Letter { epoch, from, value });
        }
    }

    pub fn try_receive<T: Wire>(&mut self, from: usize) -> Option<T> {
        let value = self.inbox.borrow_mut().remove(&(self.epoch, from))?;
        Some(*value.downcast().expect("all workers call the same collectives in the same order"))
    }
}
