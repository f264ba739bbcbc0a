//! A server's counts of the latest rows.

use std::sync::Arc;

use engine::{AppError, BadRecord, Drift, Generation};

use super::compare::compare;
use super::profile::{Bins, Profile};
use crate::table::Schema;

#[derive(Clone, Default)]
pub(crate) struct Live {
    profile: Arc<Profile>,
    /// The target's place in the profile.
    target: Option<usize>,
    /// Of all columns' bins, end to end.
    counts: Vec<u64>,
}

impl Live {
    pub fn open(generation: &Generation, schema: &Schema) -> Result<Self, AppError> {
        let mut profile = Profile::open(generation)?;
        for column in &mut profile.columns {
            // Only the speed layer needs their names, which may be many.
            if let Bins::Categories { rare, .. } = &mut column.bins {
                *rare = Vec::new();
            }
        }
        let place = |name: &String| profile.columns.iter().position(|it| it.name == *name);
        Ok(Self {
            target: schema.target.and_then(|target| place(&schema.names[target])),
            counts: vec![0; profile.columns.iter().map(|it| it.counts.len()).sum()],
            profile: Arc::new(profile),
        })
    }

    /// Takes a message under [`KEY`](super::KEY).
    pub fn apply(&mut self, payload: &str) -> Result<(), BadRecord> {
        let changes: Vec<(usize, u64)> = serde_json::from_str(payload).map_err(BadRecord::new)?;
        if changes.iter().any(|&(bin, count)| bin >= self.counts.len() || count > 1 << 53) {
            return Err(BadRecord::new(
                "an update of drift must count rows in the generation's bins",
            ));
        }
        changes.into_iter().for_each(|(bin, count)| self.counts[bin] = count);
        Ok(())
    }

    pub fn report(&self) -> Option<Drift> {
        let (columns, starts) = (&self.profile.columns, self.profile.starts());
        let live = |at: usize| &self.counts[starts[at]..starts[at + 1]];
        let compared =
            |(at, column)| compare(column, live(at), self.target == Some(at), columns.len());
        let mut drift = Drift::default();
        drift.rows = columns.first().map(|_| live(0).iter().sum())?;
        drift.columns = columns.iter().enumerate().map(compared).collect();
        Some(drift)
    }
}
