//! Small writes wait in one queue, and all that are waiting share an append. A thread for each
//! would spend more time in being woken than in working.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::topic::Position;
use crate::upload::Write;
use crate::{ApiError, Request};

/// A body up to this size is checked in less time than a thread takes to wake.
pub(super) const SMALL_BODY_BYTES: u64 = 2 << 10;
const MOST_WRITES: usize = 256;
/// If an append takes this long to fail, the writes queued behind it fail with it.
const SLOW_FAILURE: Duration = Duration::from_secs(1);

/// A position at or after a write's end, and the number of its records.
type Stored = Result<(Position, u64), ApiError>;
type Job = (usize, Request, oneshot::Sender<Stored>);

/// The sending end of the queue.
pub(super) struct Intake(Sender<Job>);

/// The receiving end.
pub(super) struct Backlog(Receiver<Job>);

pub(super) fn handler_failed() -> ApiError {
    ApiError::new(500, "the handler failed; the server's log says why")
}

impl Intake {
    pub fn new() -> (Self, Backlog) {
        let (sender, receiver) = channel();
        (Self(sender), Backlog(receiver))
    }

    /// Returns once the write is durable.
    pub async fn store(&self, route: usize, request: Request) -> Stored {
        let (reply, outcome) = oneshot::channel();
        _ = self.0.send((route, request, reply));
        outcome.await.unwrap_or_else(|_| Err(handler_failed()))
    }
}

impl Backlog {
    /// Checks each write, and appends together all that are waiting.
    pub fn drain(
        self,
        check: impl Fn(usize, &Request) -> Result<Write, ApiError>,
        append: impl Fn(Vec<Write>) -> Result<Position, ApiError>,
    ) {
        for first in &self.0 {
            let (mut writes, mut replies) = (Vec::new(), Vec::new());
            for (route, request, reply) in
                [first].into_iter().chain(self.0.try_iter()).take(MOST_WRITES)
            {
                let check = AssertUnwindSafe(|| check(route, &request));
                match catch_unwind(check).unwrap_or_else(|_| Err(handler_failed())) {
                    Ok(write) => {
                        replies.push((reply, write.0.accepted()));
                        writes.push(write);
                    }
                    Err(refusal) => _ = reply.send(Err(refusal)),
                }
            }
            if !writes.is_empty() {
                let (started, end) = (Instant::now(), append(writes));
                if end.is_err() && started.elapsed() > SLOW_FAILURE {
                    replies.extend(self.0.try_iter().map(|(.., reply)| (reply, 0)));
                }
                for (reply, records) in replies {
                    _ = reply.send(end.clone().map(|end| (end, records)));
                }
            }
        }
    }
}
