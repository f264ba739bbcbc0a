//! Carries a table's rows from its format's reader to [`Lines`](crate::Lines).

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use crate::InputError;

/// Ends a row, since a cell may hold a line break.
pub(super) const ROW_END: u8 = 0;
/// The size at which rows are passed on.
pub(super) const CHUNK_BYTES: usize = 1 << 18;

/// Passes something on to its reader. It fails once nobody reads any more.
pub(super) type Send<'a, T> = &'a mut dyn FnMut(T) -> Result<(), InputError>;

#[inline]
pub(super) fn send_if_full(rows: &mut Vec<u8>, send: Send<Vec<u8>>) -> Result<(), InputError> {
    if rows.len() < CHUNK_BYTES {
        return Ok(());
    }
    send(std::mem::replace(rows, Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8)))
}

/// The bytes of some chunks of rows. A failure is an [`InputError`] inside the `io::Error`.
pub(super) fn joined(chunks: impl Iterator<Item = Result<Vec<u8>, InputError>>) -> impl Read {
    Joined { chunks, open: io::Cursor::default() }
}

struct Joined<I> {
    chunks: I,
    open: io::Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = Result<Vec<u8>, InputError>>> Read for Joined<I> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.open.position() == self.open.get_ref().len() as u64 {
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.open = io::Cursor::new(chunk.map_err(io::Error::other)?);
        }
        self.open.read(into)
    }
}

/// Has `decode` run a little ahead of its reader, on another thread.
pub(super) fn in_background<T: std::marker::Send + 'static>(
    decode: impl FnOnce(Send<T>) -> Result<(), InputError> + std::marker::Send + 'static,
) -> Result<Background<T>, InputError> {
    let (sender, chunks) = sync_channel(2);
    let run = move || {
        let mut send = |chunk| sender.send(Ok(chunk)).map_err(InputError::new);
        if let Err(error) = guarded(|| decode(&mut send)) {
            _ = sender.send(Err(error));
        }
    };
    let thread = std::thread::Builder::new().name("decode".into()).spawn(run);
    Ok(Background { chunks: Some(chunks), thread: Some(thread.map_err(InputError::new)?) })
}

pub(super) struct Background<T> {
    chunks: Option<Receiver<Result<T, InputError>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T> Iterator for Background<T> {
    type Item = Result<T, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.chunks.as_ref()?.recv().ok()
    }
}

impl<T> Drop for Background<T> {
    /// The thread must end before the file is read again, since all its handles share one position.
    fn drop(&mut self) {
        self.chunks = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Runs a library's decoder, whose panic on a damaged file must not pass for the file's end.
pub(super) fn guarded<T>(decode: impl FnOnce() -> Result<T, InputError>) -> Result<T, InputError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(InputError::new("it is damaged; save or copy it again")))
}
