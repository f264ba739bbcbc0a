//! The handles through which workers use a variable.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::assembly::Assembly;
use super::header::Kind;
use super::manager::Found;
use super::{Broadcasts, Dense, Ticket};
use crate::wire::Wire;

/// What a variable can hold: plain numbers as [`Dense`], which travel as they are, or any
/// serialisable value in an [`Arc`]. Clones must share their memory.
pub trait Payload: Clone + Send + Sync + 'static {
    /// The bytes to send.
    fn to_bytes(&self) -> Dense<u8>;

    /// The value of which these are the bytes.
    fn from_bytes(bytes: Dense<u8>) -> Self;
}

impl<P: Pod> Payload for Dense<P> {
    fn to_bytes(&self) -> Dense<u8> {
        self.clone().cast()
    }

    fn from_bytes(bytes: Dense<u8>) -> Self {
        bytes.cast()
    }
}

impl<T: Wire> Payload for Arc<T> {
    fn to_bytes(&self) -> Dense<u8> {
        let len = bincode::serialized_size(self).expect("a value is plain data");
        Dense::build(len as usize, |bytes| {
            bincode::serialize_into(bytes, self).expect("the value was just measured");
        })
    }

    fn from_bytes(bytes: Dense<u8>) -> Self {
        bincode::deserialize(&bytes).expect("peers run the same version")
    }
}

/// A variable was used after [`Variable::destroy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the broadcast variable was destroyed; share the value again to use it")]
pub struct Destroyed;

/// A read-only handle. Memory is given back once every worker has dropped all of its handles.
#[derive(Clone)]
pub struct Variable<T> {
    lease: Arc<Lease>,
    value: PhantomData<fn() -> T>,
}

/// One worker's hold on a variable.
struct Lease {
    broadcasts: Broadcasts,
    ticket: Ticket,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.broadcasts.0.close(self.ticket.id());
    }
}

impl<T: Payload> Variable<T> {
    /// The value, which all workers of this process share. After
    /// [`unpersist`](Self::unpersist), this waits while it is fetched again; if the team fails
    /// meanwhile, the variable counts as destroyed.
    pub fn value(&self) -> Result<T, Destroyed> {
        loop {
            let thread = std::thread::current();
            match self.look(Some(Box::new(move || thread.unpark()))) {
                Some(outcome) => return outcome,
                None => std::thread::park(),
            }
        }
    }

    /// Drops this process's copy until the next use. The source keeps the one that others fetch.
    pub fn unpersist(&self) {
        self.lease.broadcasts.0.unpersist(&self.lease.ticket);
    }

    /// Drops every process's copy for good. Values that were already taken stay valid.
    pub fn destroy(&self) {
        self.lease.broadcasts.0.announce(Kind::Destroy, self.lease.ticket.id());
    }

    /// The outcome, if there is one yet.
    pub(crate) fn poll(&self) -> Option<Result<T, Destroyed>> {
        self.look(None)
    }

    /// Has `wake` called when there is an outcome, unless there is one already.
    pub(crate) fn on_arrival(&self, wake: impl Fn() + Send + 'static) {
        self.lease.broadcasts.0.find(&self.lease.ticket, Some(Box::new(wake)));
    }

    /// Gives the bytes of the ticket's part number `part`.
    pub(crate) fn contribute(&self, part: usize, bytes: &[u8]) {
        self.lease.broadcasts.0.contribute(&self.lease.ticket, part, bytes);
    }

    fn look(&self, wake: Option<Box<dyn Fn() + Send>>) -> Option<Result<T, Destroyed>> {
        match self.lease.broadcasts.0.find(&self.lease.ticket, wake) {
            Found::Coming => None,
            Found::Destroyed => Some(Err(Destroyed)),
            Found::Whole(copy, bytes) => {
                let value = copy.value.get_or_init(|| Box::new(T::from_bytes(bytes)));
                Some(Ok(value.downcast_ref::<T>().expect("all workers name one type").clone()))
            }
        }
    }
}

impl Broadcasts {
    /// Makes a variable of which this process is the source.
    pub(crate) fn create<T: Payload>(&self, value: T) -> Ticket {
        let bytes = if self.shape().processes > 1 { value.to_bytes() } else { Dense::default() };
        let ticket = Ticket(vec![self.offer(bytes.len())]);
        let assembly = Assembly::new(&ticket, self.0.settings.block_size, Some(bytes));
        assembly.value.get_or_init(|| Box::new(value));
        self.0.adopt(assembly);
        ticket
    }

    /// Every worker of every process must open each ticket exactly once.
    pub(crate) fn open<T>(&self, ticket: Ticket) -> Variable<T> {
        Variable { lease: Arc::new(Lease { broadcasts: self.clone(), ticket }), value: PhantomData }
    }
}
