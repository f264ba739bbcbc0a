//! Counts the latest live rows in a profile's bins.
//!
//! ```text
//! rows ─► Latest ─groups, to worker 0─► Drift ─► updates
//! ```

use std::collections::BTreeMap;
use std::rc::Rc;

use engine::{AppError, Epochs, Event, Generation, PerEpoch, Update};
use foldhash::HashMap;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::Exchange;

use super::profile::{Bins, FIRST_COMMON, MISSING, Profile, RARE, UNSEEN, bin_of_number};
use super::window::{Group, Window};
use crate::table::{ByCategory, Row, Schema};

/// The key of a message that sets counts. Its payload is a list of `[bin, count]`.
pub(crate) const KEY: &str = "DRIFT";
/// Keeps a message under 200 KB.
const BINS_A_MESSAGE: usize = 5_000;

/// The bin of each of a row's values.
#[derive(Clone)]
pub(crate) struct Observation {
    arrived_ms: i64,
    bins: Vec<u8>,
}

#[derive(Clone)]
pub(crate) struct Monitor {
    /// For each place among the schema's active columns that the profile has: its place there.
    columns: Rc<[Option<(usize, Binning)>]>,
    starts: Rc<[usize]>,
}

enum Binning {
    Edges(Vec<f64>),
    Categories(ByCategory<u8>),
}

impl Monitor {
    pub fn open(generation: &Generation, schema: &Schema) -> Result<Self, AppError> {
        let profile = Profile::open(generation)?;
        let starts = profile.starts().into();
        let binning = |bins| match bins {
            Bins::Edges(edges) => Binning::Edges(edges),
            Bins::Categories { common, rare, .. } => {
                let rare = rare.into_iter().map(|name| (name, RARE));
                Binning::Categories(common.into_iter().zip(FIRST_COMMON..).chain(rare).collect())
            }
        };
        let columns = profile.columns.into_iter().enumerate();
        let mut by_name =
            HashMap::from_iter(columns.map(|(at, it)| (it.name, (at, binning(it.bins)))));
        Ok(Self {
            columns: schema.columns().map(|(name, _)| by_name.remove(name)).collect(),
            starts,
        })
    }

    pub fn observe(&self, event: &Event<Row>) -> Observation {
        let mut bins = vec![MISSING; self.starts.len() - 1];
        for (column, &value) in self.columns.iter().zip(&event.record.numbers) {
            if let Some((at, Binning::Edges(edges))) = column {
                bins[*at] = bin_of_number(edges, value);
            }
        }
        for (place, label) in &event.record.labels {
            if let Some((at, Binning::Categories(known))) = &self.columns[*place] {
                bins[*at] = known.get(label).unwrap_or(UNSEEN);
            }
        }
        Observation { arrived_ms: event.arrived_ms.unwrap_or(0), bins }
    }

    /// Yields, once a frame, the counts that have changed.
    pub fn updates<'s>(
        &self,
        observations: StreamVec<'s, u64, Observation>,
        epochs: &Epochs<'s>,
    ) -> StreamVec<'s, u64, Update> {
        // What is too old among one worker's rows is too old among all.
        let (starts, mut own) = (self.starts.clone(), Window::default());
        let groups = observations.per_epoch(epochs, "Latest", move |epoch, rows, output| {
            for row in rows.into_iter().filter(|row| !row.bins.is_empty()) {
                own.add(row.arrived_ms, Group::of_row(row.bins), &starts, drop);
            }
            if epoch.ends_frame {
                output.extend(std::mem::take(&mut own).into_groups());
            }
        });
        let (starts, mut window) = (self.starts.clone(), Window::default());
        let mut counts = vec![0_u64; starts[starts.len() - 1]];
        groups.exchange(|_| 0).per_epoch(epochs, "Drift", move |_, groups, output| {
            let mut before = BTreeMap::new();
            let mut count = |group: &Group, sign: i64| {
                group.for_each(&starts, |bin, rows| {
                    before.entry(bin).or_insert(counts[bin]);
                    counts[bin] = counts[bin].wrapping_add_signed(sign * rows as i64);
                });
            };
            for (arrived_ms, group) in groups {
                count(&group, 1);
                window.add(arrived_ms, group, &starts, |left| count(&left, -1));
            }
            let changed = before.into_iter().filter(|&(bin, then)| counts[bin] != then);
            for some in
                Vec::from_iter(changed.map(|(bin, _)| (bin, counts[bin]))).chunks(BINS_A_MESSAGE)
            {
                output
                    .push(Update::new(KEY, serde_json::to_string(some).expect("it is plain data")));
            }
        })
    }
}
