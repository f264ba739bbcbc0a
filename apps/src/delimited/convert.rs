//! Turns a file's rows into messages, on all cores once the file proves large.

use std::borrow::Cow;
use std::num::NonZero;
use std::thread;

use engine::{BadRecord, InputError};

use super::fields::Syntax;
use super::{Reader, split};
use crate::ids::Names;

const BATCH_BYTES: usize = 1 << 20;
const MAX_THREADS: usize = 8;

/// Some rows, each with its line, and after [`Batch::convert`] what became of them.
#[derive(Default)]
struct Batch {
    lines: Vec<u64>,
    rows: Names,
    bytes: usize,
    messages: Names,
    faults: Vec<(usize, BadRecord)>,
}

impl Batch {
    fn convert(
        mut self,
        syntax: Syntax,
        convert: &impl Fn(&[Cow<str>], &str, &mut String) -> Result<(), BadRecord>,
    ) -> Self {
        let (mut message, mut fields) = (String::new(), Vec::new());
        for (at, row) in self.rows.iter().enumerate() {
            message.clear();
            let converted = split(syntax, row, &mut fields)
                .map_err(BadRecord::from)
                .and_then(|()| convert(&fields, row, &mut message));
            self.faults.extend(converted.err().map(|fault| (at, fault)));
            self.messages.push(&message);
        }
        self
    }
}

impl Reader<'_, '_> {
    /// `convert` gets a row's fields and text, and writes its message. `take` gets each row's line,
    /// text and outcome, in order.
    pub fn convert(
        self,
        convert: impl Fn(&[Cow<str>], &str, &mut String) -> Result<(), BadRecord> + Sync,
        mut take: impl FnMut(u64, &str, Result<&str, BadRecord>) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let mut hand_over = |batch: Batch| {
            let mut faults = batch.faults.into_iter().peekable();
            let mut rows = batch
                .lines
                .into_iter()
                .zip(batch.rows.iter())
                .zip(batch.messages.iter())
                .enumerate();
            rows.try_for_each(|(at, ((line, row), message))| {
                take(
                    line,
                    row,
                    faults.next_if(|fault| fault.0 == at).map_or(Ok(message), |fault| Err(fault.1)),
                )
            })
        };
        let (syntax, convert) = (self.syntax, &convert);
        thread::scope(|scope| {
            let (mut open, mut running) = (Batch::default(), std::collections::VecDeque::new());
            let finish = |thread: thread::ScopedJoinHandle<Batch>| {
                thread.join().expect("converting does not panic")
            };
            self.for_each_row(|line, row| {
                open.lines.push(line);
                open.rows.push(row);
                open.bytes += row.len();
                if open.bytes < BATCH_BYTES {
                    return Ok(());
                }
                let full = std::mem::take(&mut open);
                running.push_back(scope.spawn(move || full.convert(syntax, convert)));
                let is_ahead = running.len()
                    > thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
                running.pop_front_if(|_| is_ahead).map(finish).map_or(Ok(()), &mut hand_over)
            })?;
            running
                .into_iter()
                .map(finish)
                .chain([open.convert(syntax, convert)])
                .try_for_each(hand_over)
        })
    }
}
