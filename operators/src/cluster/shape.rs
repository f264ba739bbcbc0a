//! The numbering of workers and processes.

/// How workers are spread over processes, seen from one process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub process: usize,
    pub processes: usize,
    /// Workers in each process.
    pub workers: usize,
}

impl Shape {
    pub fn process_of(self, worker: usize) -> usize {
        worker / self.workers
    }

    pub fn is_local(self, worker: usize) -> bool {
        self.process_of(worker) == self.process
    }
}
