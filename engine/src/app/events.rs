//! The input as one worker sees it.

use operators::team::Team;

use crate::{App, AppError, BadRecord};

/// One record with its place in the input.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event<R> {
    /// Rises with arrival among one subject's events, and is unique. In a build it counts from 0
    /// and depends only on the input, so random draws may hash it. In the speed layer only the
    /// order among one subject's events repeats in a replay.
    pub sequence: u64,
    /// Whether it came after the input that the served generation covers.
    pub fresh: bool,
    /// What [`App::parse`] made of it.
    pub record: R,
}

/// Takes a message with its sequence number and freshness, or says why it is bad.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(u64, bool, &str) -> Result<(), BadRecord>;

/// Hands one worker its share of the messages.
pub(crate) trait Feed {
    fn deliver(&mut self, team: &mut Team, visit: Visit) -> Result<(), AppError>;
}

/// One worker's share of some input. Events are dealt to the workers in even stripes, by
/// sequence number alone.
pub struct Events<'a, A> {
    pub(crate) app: &'a A,
    pub(crate) feed: &'a mut dyn Feed,
}

impl<A: App> Events<'_, A> {
    /// Visits this worker's events in order. A collective: every worker must call it, and all
    /// get the same error.
    pub fn for_each(
        self,
        team: &mut Team,
        mut visit: impl FnMut(Event<A::Record<'_>>),
    ) -> Result<(), AppError> {
        self.feed.deliver(team, &mut |sequence, fresh, message| {
            visit(Event { sequence, fresh, record: self.app.parse(message)? });
            Ok(())
        })
    }
}
