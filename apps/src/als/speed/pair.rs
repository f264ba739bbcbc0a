//! One user's strength for one item, as live events change it.

use super::records::{Event, Vector};
use crate::als::settings::Weighing;
use crate::events::Arrival;

pub(super) struct Pair {
    /// `None` once it is deleted.
    pub strength: Option<f32>,
    /// The user's vector as the item knows it.
    pub snapshot: Option<Vector>,
    /// Of the latest event that counts.
    time_ms: i64,
    /// The generation's strength and time, until a delete covers them.
    stored: Option<(f32, i64)>,
    /// The later events that count, of which a delete may cover only some.
    events: Vec<Counted>,
    /// Events that are dated before the first of these, or arrived before the second, are deleted.
    deleted_ms: (i64, i64),
}

struct Counted {
    strength: f32,
    time_ms: i64,
    arrival: Arrival,
}

impl Pair {
    pub fn new(stored: Option<(f32, i64)>, deleted_ms: Option<i64>) -> Self {
        Self {
            strength: stored.map(|(strength, _)| strength),
            snapshot: None,
            time_ms: stored.map_or(i64::MIN, |(_, time_ms)| time_ms),
            stored,
            events: Vec::new(),
            deleted_ms: (deleted_ms.unwrap_or(i64::MIN), i64::MIN),
        }
    }

    /// Returns whether the event had any effect.
    pub fn apply(&mut self, event: &Event, weighing: &Weighing) -> bool {
        let &Event { time_ms, arrival, .. } = event;
        let Some(strength) = event.strength else {
            self.delete(event, weighing);
            return true;
        };
        if time_ms < self.deleted_ms.0 || arrival.latest_ms < self.deleted_ms.1 {
            return false;
        }
        self.events.reserve_exact(usize::from(self.events.is_empty()));
        self.events.push(Counted { strength, time_ms, arrival });
        self.add(strength, time_ms, weighing)
    }

    /// A late event still adds to a sum, but does not replace a rating that came after it.
    fn add(&mut self, strength: f32, time_ms: i64, weighing: &Weighing) -> bool {
        let counts = weighing.implicit || time_ms >= self.time_ms;
        if counts {
            self.strength = weighing.add(self.strength, Some(strength), time_ms);
            self.time_ms = self.time_ms.max(time_ms);
        }
        counts
    }

    fn delete(&mut self, event: &Event, weighing: &Weighing) {
        let arrived_ms = if event.arrival.is_known() { event.arrival.latest_ms } else { i64::MIN };
        self.deleted_ms = (self.deleted_ms.0.max(event.time_ms), self.deleted_ms.1.max(arrived_ms));
        self.stored.take_if(|(_, time_ms)| *time_ms <= event.time_ms || event.arrival.is_known());
        let mut events = std::mem::take(&mut self.events);
        events.retain(|it| it.time_ms > event.time_ms && !it.arrival.precedes(event.arrival, true));
        let Self { strength, time_ms, .. } = Self::new(self.stored, None);
        (self.strength, self.time_ms) = (strength, time_ms);
        events.iter().for_each(|it| _ = self.add(it.strength, it.time_ms, weighing));
        self.events = events;
    }
}
