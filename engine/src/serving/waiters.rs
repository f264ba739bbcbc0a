//! Writes that wait for the answers to reflect them. A frame wakes only those that it covers, since
//! waking all for each frame would cost most when the server is already behind.

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::topic::Position;

#[derive(Default)]
pub(super) struct Waiters(Mutex<Vec<(Position, oneshot::Sender<()>)>>);

impl Waiters {
    /// The result is ready once a later [`wake`](Self::wake) covers `end`.
    pub fn add(&self, end: Position) -> oneshot::Receiver<()> {
        let ((sender, receiver), mut waiting) = (oneshot::channel(), self.0.lock());
        // Those that gave up would pile up while no frame comes.
        if waiting.len() == waiting.capacity() {
            waiting.retain(|(_, sender)| !sender.is_closed());
        }
        waiting.push((end, sender));
        receiver
    }

    pub fn wake(&self, served: &Position) {
        let covered = Vec::from_iter(self.0.lock().extract_if(.., |(end, _)| served.covers(end)));
        covered.into_iter().for_each(|(_, sender)| _ = sender.send(()));
    }
}
