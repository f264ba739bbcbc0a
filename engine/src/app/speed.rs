//! An app's speed layer as blocking calls. New apps use `SpeedDataflow` instead.

use operators::team::Team;

use super::dataflow::OpenDataflow;
use super::frame::Frame;
use super::quality::Quality;
use crate::{App, AppError, Events, Generation};

/// One worker's part of a run: the changes to one generation that later events make.
///
/// The workers wait for each other in every call, so [`SpeedDataflow`](crate::SpeedDataflow) is faster.
///
/// Every worker gets the same calls in the same order. The state must depend only on the
/// generation and the events, never on how they were cut into steps: a restart replays them in
/// larger steps and has to arrive at the same answers. Two runs may be open at once; dropping one
/// must close its dataflows' inputs.
pub trait Speed<A: App>: Sized + 'static {
    /// Set by [`Streaming`](crate::Streaming), whose dataflow runs in place of these methods.
    #[doc(hidden)]
    const DATAFLOW: Option<OpenDataflow<A>> = None;

    /// Starts from `generation`, less the `erased` subjects. Their earlier events are left out
    /// of the replay, and the first frame must take them out of the answers.
    fn open(
        app: &A,
        team: &mut Team,
        generation: &Generation,
        erased: &[String],
    ) -> Result<Self, AppError>;

    /// Learns from the next events.
    fn learn(
        &mut self,
        team: &mut Team,
        events: Events<A>,
        quality: &mut Quality,
    ) -> Result<(), AppError>;

    /// Writes the present value of each key that was touched since it was last written, once.
    fn emit(&mut self, team: &mut Team, frame: &mut Frame);
}
