//! The input as an app sees it: one worker's share, or all of history.

use operators::team::Team;

use super::Screen;
use super::partition::{Place, Visit};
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
    /// When it reached the input topic, in milliseconds since 1970: the same for all records of an
    /// upload, and the same in a replay. Imported history and that of Gemsbok 0.1 lack it.
    pub arrived_ms: Option<i64>,
    /// Within one partition of the input topic, `sequence` is the order of acknowledgement,
    /// whatever the writers' clocks said.
    pub partition: u32,
    latest_ms: i64,
}

impl<R> Event<R> {
    /// The time that a record states, or its arrival if that is earlier. Use this, and never the
    /// wall clock, to keep an event from being dated in the future.
    #[inline]
    pub fn capped(&self, time_ms: i64) -> i64 {
        time_ms.min(self.latest_ms)
    }

    /// Fails for a bad record and for an outlier.
    #[inline(always)]
    pub(crate) fn parse<'a, A: App<Record<'a> = R>>(
        app: &A,
        screen: &mut Screen,
        place: &Place,
        message: &'a str,
    ) -> Result<Self, BadRecord> {
        let record = app.parse(message)?;
        screen.admit(|check| app.checked_value(&record, check))?;
        Ok(Self::at(place, record))
    }

    #[inline(always)]
    fn at(place: &Place, record: R) -> Self {
        let &Place { sequence, fresh, arrived_ms, partition, latest_ms } = place;
        Self { sequence, fresh, record, arrived_ms, partition, latest_ms }
    }
}

/// Gives one worker its share of the messages.
pub(crate) trait Feed {
    fn deliver(&mut self, team: &mut Team, visit: Visit) -> Result<(), AppError>;
}

/// One worker's share of some input. Events go to the workers in even stripes, by
/// sequence number alone.
pub struct Events<'a, A> {
    pub(crate) app: &'a A,
    pub(crate) feed: &'a mut dyn Feed,
    pub(crate) screen: &'a mut Screen,
}

impl<A: App> Events<'_, A> {
    /// Visits this worker's events in order. A collective: every worker must call it, and all
    /// get the same error.
    pub fn for_each(
        self,
        team: &mut Team,
        mut visit: impl FnMut(Event<A::Record<'_>>),
    ) -> Result<(), AppError> {
        self.feed.deliver(team, &mut |place, message| {
            visit(Event::parse(self.app, self.screen, place, message)?);
            Ok(())
        })
    }
}

/// The messages that an app has stored and can parse, less what was erased.
pub struct History<'a>(pub(crate) &'a dyn Fn(Visit) -> Result<(), AppError>);

impl History<'_> {
    /// Visits each message in the order of a build. Every call gives the same ones.
    pub fn for_each(
        &self,
        mut visit: impl FnMut(Event<&str>) -> Result<(), AppError>,
    ) -> Result<(), AppError> {
        let mut outcome = Ok(());
        self.0(&mut |place, message| {
            if outcome.is_ok() {
                outcome = visit(Event::at(place, message));
            }
            Ok(())
        })?;
        outcome
    }
}
