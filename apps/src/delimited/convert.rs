//! Turns a file's rows into messages, on all cores once the file proves large.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::num::NonZero;
use std::thread;

use engine::{BadRecord, InputError};

use super::reader::Reader;
use super::splitter::Splitter;
use crate::ids::Names;

const BATCH_BYTES: usize = 1 << 20;
const MAX_THREADS: usize = 8;

/// What a conversion notes of some rows, such as a count.
pub(crate) trait Tally: Default + Send {
    /// `later` is of the rows that follow.
    fn add(&mut self, later: Self);
}

/// A row that is split only if need be.
pub(crate) struct RawRow<'a, 's> {
    pub line: u64,
    pub text: &'a str,
    /// Whether it is the file's last row. The tally that comes with it is then of all other rows.
    pub is_last: bool,
    splitter: &'s Splitter,
    fields: &'s mut Vec<Cow<'a, str>>,
}

impl<'a, 's> RawRow<'a, 's> {
    #[inline]
    pub fn fields(self) -> Result<&'s [Cow<'a, str>], BadRecord> {
        self.splitter.split(self.text, self.fields).map(|()| &self.fields[..])
    }
}

/// Some rows, each with its line, and after [`Batch::convert`] what became of them.
#[derive(Default)]
struct Batch<T> {
    lines: Vec<u64>,
    rows: Names,
    bytes: usize,
    messages: Names,
    faults: Vec<(usize, BadRecord)>,
    tally: T,
}

impl<T: Tally> Batch<T> {
    fn convert(
        mut self,
        splitter: &Splitter,
        is_last: bool,
        convert: &impl Fn(RawRow, &mut T, &mut String) -> Result<(), BadRecord>,
    ) -> Self {
        let mut fields = Vec::new();
        for (at, (text, &line)) in self.rows.iter().zip(&self.lines).enumerate() {
            let is_last = is_last && at + 1 == self.lines.len();
            let row = RawRow { line, text, is_last, splitter, fields: &mut fields };
            if let Err(fault) = self.messages.push_with(|it| convert(row, &mut self.tally, it)) {
                self.faults.push((at, fault));
            }
        }
        self
    }

    /// Gives `take` each row's outcome, and returns the emptied batch for reuse.
    fn drain(
        mut self,
        tally: &mut T,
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
        tally.add(std::mem::take(&mut self.tally));
        Ok(Self { bytes: 0, ..self })
    }
}

impl Reader<'_, '_> {
    /// `convert` appends a row's message. `take` gets each row's line, text and outcome, in order.
    pub fn convert<T: Tally>(
        &mut self,
        convert: impl Fn(RawRow, &mut T, &mut String) -> Result<(), BadRecord> + Sync,
        mut take: impl FnMut(u64, &str, Result<&str, BadRecord>) -> Result<(), InputError>,
    ) -> Result<T, InputError> {
        let (splitter, convert, title_end) = (&*self.splitter.clone(), &convert, self.title_end);
        let mut take = |line, text: &str, outcome: Result<&str, BadRecord>| match outcome {
            Err(cause) if line <= title_end && splitter.separator().is_some() => {
                let advice = "if this line is a title, remove it or put a header below it";
                take(line, text, Err(BadRecord::new(format_args!("{cause}; {advice}"))))
            }
            Err(cause)
                if splitter.separator() == Some("\t") && text.matches('"').count() % 2 == 1 =>
            {
                let advice = "if a quoted field holds a line break here, save the file with commas";
                take(line, text, Err(BadRecord::new(format_args!("{cause}; {advice}"))))
            }
            outcome => take(line, text, outcome),
        };
        let threads = LazyCell::new(|| {
            thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)
        });
        let mut tally = T::default();
        thread::scope(|scope| {
            let (mut open, mut running) = (Batch::default(), std::collections::VecDeque::new());
            let finish = |thread: thread::ScopedJoinHandle<Batch<T>>| {
                thread.join().expect("converting does not panic")
            };
            self.for_each_row(|line, row| {
                if open.bytes >= BATCH_BYTES {
                    let full = std::mem::take(&mut open);
                    running.push_back(scope.spawn(move || full.convert(splitter, false, convert)));
                    let is_ahead = running.len() > *threads;
                    if let Some(oldest) = running.pop_front_if(|_| is_ahead) {
                        open = finish(oldest).drain(&mut tally, &mut take)?;
                    }
                }
                open.lines.push(line);
                open.rows.push(row);
                open.bytes += row.len();
                Ok(())
            })?;
            for thread in running {
                finish(thread).drain(&mut tally, &mut take)?;
            }
            open.tally = std::mem::take(&mut tally);
            open.convert(splitter, true, convert).drain(&mut tally, &mut take).map(drop)
        })?;
        self.warn_of_late_names();
        Ok(tally)
    }
}
