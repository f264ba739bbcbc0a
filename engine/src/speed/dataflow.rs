//! A run as one standing dataflow.
//!
//! ```text
//! source ─exchange─► Split ─► the app's operators ─► Encode ─exchange─► Sink
//! ```
//!
//! The source and the sink are on worker 0. The sink's frontier says when an epoch is whole.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use operators::team::Team;
use operators::timely::container::CapacityContainerBuilder;
use operators::timely::dataflow::channels::pact::{Exchange, Pipeline};
use operators::timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use operators::timely::dataflow::operators::{Concatenate, Input, Operator};
use operators::timely::dataflow::{InputHandleVec, StreamVec};

use super::driver::{Driver, EpochInput, EpochOutput};
use crate::app::{BuildDataflow, Epoch, Epochs, EventBatch, Frame, Report, Update, time_of};
use crate::error::Result;

/// What has reached the sink.
#[derive(Default)]
struct Arrived {
    reports: BTreeMap<u64, Report>,
    /// The epochs before this are whole.
    frontier: u64,
}

/// Dropping it closes the source, after which the dataflow finishes its epochs and retires.
pub(super) struct DataflowDriver {
    source: InputHandleVec<u64, EpochInput>,
    arrived: Rc<RefCell<Arrived>>,
    /// The oldest epoch that `collect` has not closed.
    oldest: u64,
}

impl DataflowDriver {
    /// Installs the dataflow on one worker. Only worker 0 keeps the result.
    pub fn install(team: &mut Team, build: BuildDataflow) -> Self {
        let arrived = Rc::<RefCell<Arrived>>::default();
        let source = team.worker().dataflow_named("Speed", |scope| {
            let (source, inputs) = scope.new_input();
            let (batches, epochs, erasures) = split(inputs);
            let epochs = Epochs::new(epochs);
            epochs.add_reports(encode(build(batches, epochs.clone(), erasures)));
            sink(scope.concatenate(epochs.take_reports()), Rc::clone(&arrived));
            source
        });
        Self { source, arrived, oldest: 0 }
    }
}

impl Driver for DataflowDriver {
    fn takes_erasures(&self) -> bool {
        true
    }

    fn push(&mut self, mut inputs: Vec<EpochInput>) {
        self.source.send_batch(&mut inputs);
        self.source.advance_to(self.source.time() + 1);
    }

    fn collect(&mut self, _team: &mut Team) -> Result<Vec<EpochOutput>> {
        let Arrived { reports, frontier } = &mut *self.arrived.borrow_mut();
        let mut outputs = Vec::new();
        while self.oldest < *frontier {
            let report = reports.remove(&self.oldest).unwrap_or_default();
            outputs.push(EpochOutput { report, closes_epoch: true });
            self.oldest += 1;
        }
        // A long frame is written while the rest of it is computed.
        let early = reports.remove(&self.oldest);
        outputs.extend(early.map(|report| EpochOutput { report, closes_epoch: false }));
        Ok(outputs)
    }

    fn close(self: Box<Self>, _team: &mut Team) {}
}

/// Takes each input to its worker, and yields its parts.
fn split<'s>(
    inputs: StreamVec<'s, u64, EpochInput>,
) -> (StreamVec<'s, u64, EventBatch>, StreamVec<'s, u64, Epoch>, StreamVec<'s, u64, String>) {
    let mut builder = OperatorBuilder::new("Split".to_owned(), inputs.scope());
    let mut input = builder.new_input(inputs, Exchange::new(|it: &EpochInput| it.worker as u64));
    let (mut batch_output, batches) = builder.new_output();
    let (mut epoch_output, epochs) = builder.new_output();
    let (mut erasure_output, erasures) = builder.new_output();
    builder.build(move |_| {
        move |_| {
            input.for_each(|time, inputs| {
                for EpochInput { epoch, events, mut erased, .. } in inputs.drain(..) {
                    epoch_output.activate().give(&time, &mut vec![epoch]);
                    if !events.is_empty() {
                        batch_output.activate().give(&time, &mut vec![events]);
                    }
                    if !erased.is_empty() {
                        erasure_output.activate().give(&time, &mut erased);
                    }
                }
            });
        }
    });
    (batches, epochs, erasures)
}

/// Packs updates into blocks, on the worker that made them.
fn encode(updates: StreamVec<'_, u64, Update>) -> StreamVec<'_, u64, Report> {
    updates.unary::<CapacityContainerBuilder<_>, _, _, _>(Pipeline, "Encode", |_, _| {
        |input, output| {
            input.for_each(|time, updates| {
                let mut frame = Frame::default();
                updates.drain(..).for_each(|it| frame.message(it.key, &it.payload));
                output.session(&time).give(Report { blocks: frame.blocks, ..Report::default() });
            });
        }
    })
}

fn sink(reports: StreamVec<'_, u64, Report>, arrived: Rc<RefCell<Arrived>>) {
    reports.sink(Exchange::new(|_| 0), "Sink", move |(input, frontier)| {
        let arrived = &mut *arrived.borrow_mut();
        input.for_each(|time, reports| {
            let all = arrived.reports.entry(time_of(&time)).or_default();
            reports.drain(..).for_each(|report| all.add(report));
        });
        arrived.frontier = frontier.frontier().first().copied().unwrap_or(arrived.frontier);
    });
}
