//! An app's speed layer as a timely dataflow: events in, updates out.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;

use operators::team::Team;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::channels::pact::Pipeline;
use operators::timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::epoch::{Epochs, Report};
use super::frame::{Frame, Update};
use super::outliers::Screen;
use super::partition::EventBatch;
use super::quality::Quality;
use crate::{App, AppError, Event, Events, Generation, Speed};

/// The changes that later events make to one generation, as a dataflow. An app names it as
/// `type Speed = Streaming<MyDataflow>`.
///
/// Its state must depend only on the generation and the events, never on how they were cut into
/// epochs: a restart replays them in other epochs, and has to arrive at the same answers.
pub trait SpeedDataflow<A: App>: Sized + 'static {
    /// Reads what one worker needs of `generation`.
    fn open(app: &A, generation: &Generation) -> Result<Self, AppError>;

    /// Builds the dataflow, the same on every worker.
    ///
    /// By each epoch that [ends a frame](crate::Epoch::ends_frame), the result must have held the
    /// present value of every key that has changed. One key's updates must come from one worker.
    fn build<'s>(self, input: SpeedInput<'s, A>) -> StreamVec<'s, u64, Update>;
}

/// The streams that a [`SpeedDataflow`] starts from.
#[non_exhaustive]
pub struct SpeedInput<'s, A> {
    /// The input after the generation, spread over the workers in stripes.
    pub events: EventStream<'s, A>,
    /// Each timestamp's clock, on every worker.
    pub epochs: Epochs<'s>,
    /// [Subjects](App::subject) to take out of the answers, each on one worker. An erasure precedes
    /// the events of its epoch. What a subject has left in other keys may stay: a replay without
    /// its events follows.
    pub erasures: StreamVec<'s, u64, String>,
}

/// Events that are not yet parsed. A record borrows from its text, so it cannot be in a stream.
pub struct EventStream<'s, A> {
    app: Arc<A>,
    screen: Screen,
    batches: StreamVec<'s, u64, EventBatch>,
    epochs: Epochs<'s>,
}

impl<'s, A: App> EventStream<'s, A> {
    /// Parses each event where it is, and yields what `logic` makes of it. Bad records and outliers
    /// are set aside and counted.
    pub fn map<D: 'static>(
        self,
        mut logic: impl FnMut(Event<A::Record<'_>>) -> D + 'static,
    ) -> StreamVec<'s, u64, D> {
        let Self { app, mut screen, batches, epochs } = self;
        let mut builder = OperatorBuilder::new("Parse".to_owned(), batches.scope());
        let mut input = builder.new_input(batches, Pipeline);
        let (mut event_output, events) = builder.new_output::<Vec<D>>();
        let (mut report_output, reports) = builder.new_output::<Vec<Report>>();
        epochs.add_reports(reports);
        builder.build(move |_| {
            move |_| {
                input.for_each(|time, batches| {
                    let (mut parsed, mut report) = (Vec::new(), Report::default());
                    for batch in batches.drain(..) {
                        let mut visit = |place: &_, message: &str| {
                            parsed.push(logic(Event::parse(&*app, &mut screen, place, message)?));
                            Ok(())
                        };
                        batch.decode(&mut visit, &mut report.tally);
                    }
                    event_output.activate().give(&time, &mut parsed);
                    report_output.activate().give(&time, &mut vec![report]);
                });
            }
        });
        events
    }
}

/// Makes a [`SpeedDataflow`] an app's [`Speed`]. No value of this type exists.
pub struct Streaming<D>(Infallible, PhantomData<D>);

impl<A: App, D: SpeedDataflow<A>> Speed<A> for Streaming<D> {
    const DATAFLOW: Option<OpenDataflow<A>> = Some(OpenDataflow(open::<A, D>));

    fn open(_: &A, _: &mut Team, _: &Generation, _: &[String]) -> Result<Self, AppError> {
        Err(AppError::new("a dataflow takes no blocking calls; use `SpeedDataflow::open`"))
    }

    fn learn(&mut self, _: &mut Team, _: Events<A>, _: &mut Quality) -> Result<(), AppError> {
        match self.0 {}
    }

    fn emit(&mut self, _: &mut Team, _: &mut Frame) {
        match self.0 {}
    }
}

/// Builds an opened dataflow from its batches, epochs and erasures, whichever app's it is.
pub(crate) type BuildDataflow = Box<
    dyn for<'s> FnOnce(
        StreamVec<'s, u64, EventBatch>,
        Epochs<'s>,
        StreamVec<'s, u64, String>,
    ) -> StreamVec<'s, u64, Update>,
>;

/// [`SpeedDataflow::open`], without the dataflow's type.
pub struct OpenDataflow<A>(pub(crate) fn(Arc<A>, &Generation, Screen) -> Opened);

type Opened = Result<BuildDataflow, AppError>;

fn open<A: App, D: SpeedDataflow<A>>(app: Arc<A>, from: &Generation, screen: Screen) -> Opened {
    let dataflow = D::open(&app, from)?;
    Ok(Box::new(move |batches, epochs, erasures| {
        let events = EventStream { app, screen, batches, epochs: epochs.clone() };
        dataflow.build(SpeedInput { events, epochs, erasures })
    }))
}
