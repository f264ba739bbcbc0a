//! Turns a file's rows into messages, on all cores once the file proves large.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::num::NonZero;
use std::thread;

use engine::{BadRecord, InputError};

use super::fields::{Syntax, split};
use super::reader::Reader;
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
        let mut fields = Vec::new();
        for (at, row) in self.rows.iter().enumerate() {
            let converted = self.messages.push_with(|message| {
                split(syntax, row, &mut fields)?;
                convert(&fields, row, message)
            });
            if let Err(fault) = converted {
                self.faults.push((at, fault));
            }
        }
        self
    }

    /// Gives `take` each row's outcome, and returns the emptied batch for reuse.
    fn drain(
        mut self,
        take: &mut impl FnMut(u64, &str, Result<&str, BadRecord>) -> Result<(), InputError>,
    ) -> Result<Self, InputError> {
        let mut faults = std::mem::take(&mut self.faults).into_iter().peekable();
        let rows = self.lines.drain(..).zip(self.rows.iter()).zip(self.messages.iter());
        for (at, ((line, row), message)) in rows.enumerate() {
            take(
                line,
                row,
                faults.next_if(|fault| fault.0 == at).map_or(Ok(message), |fault| Err(fault.1)),
            )?;
        }
        self.rows.clear();
        self.messages.clear();
        Ok(Self { bytes: 0, ..self })
    }
}

impl Reader<'_, '_> {
    /// `convert` gets a row's fields and text, and appends its message. `take` gets each row's line,
    /// text and outcome, in order.
    pub fn convert(
        self,
        convert: impl Fn(&[Cow<str>], &str, &mut String) -> Result<(), BadRecord> + Sync,
        mut take: impl FnMut(u64, &str, Result<&str, BadRecord>) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let (syntax, convert) = (self.syntax, &convert);
        let threads = LazyCell::new(|| {
            thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)
        });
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
                let is_ahead = running.len() > *threads;
                if let Some(oldest) = running.pop_front_if(|_| is_ahead) {
                    open = finish(oldest).drain(&mut take)?;
                }
                Ok(())
            })?;
            running
                .into_iter()
                .map(finish)
                .chain([open.convert(syntax, convert)])
                .try_for_each(|batch| batch.drain(&mut take).map(drop))
        })
    }
}
