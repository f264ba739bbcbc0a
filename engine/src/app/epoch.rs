//! Epochs, the timestamps of the speed layer, and the operator that handles them one at a time.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use operators::differential_dataflow::VecCollection;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::channels::pact::Pipeline;
use operators::timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use operators::timely::dataflow::operators::{Capability, InputCapability};
use serde::{Deserialize, Serialize};

use super::partition::Tally;
use super::quality::Quality;
use crate::topic::Block;

/// What is known of one timestamp: a stretch of the input, cut wherever reading paused.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// The timestamp. A run counts from 0.
    pub number: u64,
    /// The latest arrival among the run's events up to here, in milliseconds since 1970, if there
    /// is one. Use it for windows and decay, and never the wall clock, so that a replay agrees.
    pub clock_ms: Option<i64>,
    /// Whether servers apply the updates so far after this epoch. It is false while more input is
    /// waiting: updates may then be held back, so that a key is computed and sent only once.
    pub ends_frame: bool,
    /// Whether an earlier run has sent updates for these events. An `UP` that adds to a value,
    /// rather than setting it, must leave them out.
    pub repeats: bool,
    /// The share of the events to score.
    pub(crate) sample_rate: f64,
    /// How long an operator may work before the live run has a turn, if this run is not yet live.
    pub(crate) time_slice: Option<Duration>,
}

/// What a worker tells worker 0 about an epoch.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    /// Messages for the frame.
    pub blocks: Vec<Block>,
    pub tally: Tally,
    /// The sum and the number of live scores.
    pub scores: (f64, u64),
}

impl Report {
    pub fn add(&mut self, Self { blocks, tally, scores }: Self) {
        self.blocks.extend(blocks);
        self.tally.add(tally);
        self.scores = (self.scores.0 + scores.0, self.scores.1 + scores.1);
    }
}

/// A run's epochs, as [`PerEpoch`] needs them.
#[derive(Clone)]
pub struct Epochs<'s> {
    /// One record at each timestamp, on every worker.
    stream: StreamVec<'s, u64, Epoch>,
    /// The side outputs of the operators that were built so far.
    reports: Rc<RefCell<Vec<StreamVec<'s, u64, Report>>>>,
}

impl<'s> Epochs<'s> {
    pub(crate) fn new(stream: StreamVec<'s, u64, Epoch>) -> Self {
        Self { stream, reports: Rc::default() }
    }

    pub(crate) fn add_reports(&self, reports: StreamVec<'s, u64, Report>) {
        self.reports.borrow_mut().push(reports);
    }

    pub(crate) fn take_reports(&self) -> Vec<StreamVec<'s, u64, Report>> {
        self.reports.take()
    }
}

/// Takes what a [`PerEpoch`] operator yields.
pub struct Output<R> {
    records: Vec<R>,
    quality: Quality,
    deadline: Option<Instant>,
    is_paused: bool,
}

impl<R> Output<R> {
    /// Yields `record` at the epoch's timestamp.
    pub fn push(&mut self, record: R) {
        self.records.push(record);
    }

    /// Offers one event for live quality, as [`Quality::score`] does.
    pub fn score(&mut self, measure: impl FnOnce() -> Option<f64>) {
        self.quality.score(measure);
    }

    /// Whether to return now. The operator is then called again for this epoch, with no records.
    ///
    /// A run's first frame may be long, and the live run shares the workers with it. An operator
    /// whose values take time to compute asks this after each key.
    pub fn pause(&mut self) -> bool {
        self.is_paused |= self.deadline.is_some_and(|deadline| deadline < Instant::now());
        self.is_paused
    }
}

impl<R> Extend<R> for Output<R> {
    fn extend<I: IntoIterator<Item = R>>(&mut self, records: I) {
        self.records.extend(records);
    }
}

/// The operator for state that changes epoch by epoch.
pub trait PerEpoch<'s> {
    /// A stream's record, or a collection's record with its difference.
    type Record;

    /// Calls `logic` on every worker for every epoch, in order, once all of that worker's records
    /// of the epoch have come. Records from different workers come in no fixed order.
    fn per_epoch<R: 'static>(
        self,
        epochs: &Epochs<'s>,
        name: &str,
        logic: impl FnMut(&Epoch, Vec<Self::Record>, &mut Output<R>) + 'static,
    ) -> StreamVec<'s, u64, R>;
}

impl<'s, D: 'static> PerEpoch<'s> for StreamVec<'s, u64, D> {
    type Record = D;

    fn per_epoch<R: 'static>(
        self,
        epochs: &Epochs<'s>,
        name: &str,
        logic: impl FnMut(&Epoch, Vec<D>, &mut Output<R>) + 'static,
    ) -> StreamVec<'s, u64, R> {
        let stash = |time, records: &mut Vec<D>, waiting: &mut Waiting<D>| {
            waiting.entry(time).or_default().append(records);
        };
        per_epoch(self, epochs, name, stash, logic)
    }
}

impl<'s, D: 'static, Diff: 'static> PerEpoch<'s> for VecCollection<'s, u64, D, Diff> {
    type Record = (D, Diff);

    fn per_epoch<R: 'static>(
        self,
        epochs: &Epochs<'s>,
        name: &str,
        logic: impl FnMut(&Epoch, Vec<(D, Diff)>, &mut Output<R>) + 'static,
    ) -> StreamVec<'s, u64, R> {
        // Differential sends the changes of several epochs under the earliest one's timestamp.
        let stash = |_, changes: &mut Vec<(D, u64, Diff)>, waiting: &mut Waiting<(D, Diff)>| {
            for (record, time, difference) in changes.drain(..) {
                waiting.entry(time).or_default().push((record, difference));
            }
        };
        per_epoch(self.inner, epochs, name, stash, logic)
    }
}

/// Records by epoch.
type Waiting<D> = BTreeMap<u64, Vec<D>>;

/// The timestamp of a batch of records.
pub(crate) fn time_of(capability: &InputCapability<u64>) -> u64 {
    *capability.least().expect("a record has a time")
}

fn per_epoch<'s, I: 'static, D: 'static, R: 'static>(
    input: StreamVec<'s, u64, I>,
    epochs: &Epochs<'s>,
    name: &str,
    stash: impl Fn(u64, &mut Vec<I>, &mut Waiting<D>) + 'static,
    mut logic: impl FnMut(&Epoch, Vec<D>, &mut Output<R>) + 'static,
) -> StreamVec<'s, u64, R> {
    let scope = input.scope();
    let mut builder = OperatorBuilder::new(name.to_owned(), scope);
    let activator = scope.activator_for(builder.operator_info().address);
    let mut record_input = builder.new_input(input, Pipeline);
    let mut epoch_input = builder.new_input(epochs.stream.clone(), Pipeline);
    let (mut result_output, results) = builder.new_output::<Vec<R>>();
    let (mut report_output, reports) = builder.new_output::<Vec<Report>>();
    epochs.add_reports(reports);

    let (mut waiting, mut open) =
        (Waiting::new(), VecDeque::<(Epoch, [Capability<u64>; 2])>::new());
    let mut output =
        Output { records: Vec::new(), quality: Quality::new(), deadline: None, is_paused: false };
    builder.build(move |_| {
        move |frontiers| {
            record_input.for_each(|time, records| stash(time_of(&time), records, &mut waiting));
            epoch_input.for_each(|time, epochs| {
                for epoch in epochs.drain(..) {
                    open.push_back((epoch, [0, 1].map(|port| time.delayed(&epoch.number, port))));
                }
            });
            while let Some((epoch, [for_results, for_reports])) = open.front()
                && !frontiers[0].less_equal(&epoch.number)
            {
                output.deadline = epoch.time_slice.map(|slice| Instant::now() + slice);
                (output.is_paused, output.quality.sample_rate) = (false, epoch.sample_rate);
                logic(epoch, waiting.remove(&epoch.number).unwrap_or_default(), &mut output);
                result_output.activate().give(for_results, &mut output.records);
                output.records.clear();
                if let scores @ (_, 1..) = output.quality.take() {
                    let report = Report { scores, ..Report::default() };
                    report_output.activate().give(for_reports, &mut vec![report]);
                }
                if output.is_paused {
                    return activator.activate();
                }
                open.pop_front();
            }
        }
    });
    results
}
