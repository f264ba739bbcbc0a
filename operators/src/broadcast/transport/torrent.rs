//! Processes form a ring, and each gets every block from the one before it. So a source sends its
//! bytes once, however many processes there are, and all links carry blocks at the same time.

use std::sync::Arc;

use crate::broadcast::assembly::Assembly;
use crate::broadcast::header::{Header, Kind};
use crate::broadcast::manager::{Manager, Message, RunningTransport};

pub(super) struct Torrent;

impl RunningTransport for Torrent {
    fn fetch(&self, manager: &Manager, copy: &Arc<Assembly>, blocks: Vec<u32>) {
        let before =
            (manager.shape.process + manager.shape.processes - 1) % manager.shape.processes;
        for block in blocks {
            manager.send(before, Message::Signal(Header::signal(Kind::Want, copy.id, block)));
        }
    }
}
