//! A whole app in one file: the sum of each name's amounts over a sliding window, from lines of
//! `name,amount[,time]`. The time is in milliseconds since 1970, and defaults to the line's arrival.
//!
//! ```sh
//! cargo run --example totals -- totals --serve -D oryx.plugin.window-sec=60
//! curl --data-binary 'apples,3' 'localhost:8080/add?wait=true'
//! curl localhost:8080/total/apples
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use engine::*;
use operators::differential_dataflow::AsCollection;
use operators::differential_dataflow::operators::CountTotal;
use operators::team::{Pending, Team};
use operators::timely::dataflow::StreamVec;
use serde::{Deserialize, Serialize};

/// The keys of the app's two kinds of update.
const TOTAL: &str = "TOTAL";
const CLOCK: &str = "CLOCK";

struct Totals {
    window_ms: i64,
}

/// An event with its time. Entries sort by time.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    time_ms: i64,
    name: String,
    amount: i32,
}

impl Entry {
    fn of(event: Event<(&str, i32, Option<i64>)>) -> Self {
        let (name, amount, time_ms) = event.record;
        Self { time_ms: event.capped(time_ms.unwrap_or(i64::MAX)), name: name.to_owned(), amount }
    }
}

impl App for Totals {
    const INFO: AppInfo = {
        let about = "Sum amounts by name over a sliding window";
        let mut info = AppInfo::new("totals", about, "apples,3\npears,2\napples,4\n");
        info.defaults = &["oryx.plugin.window-sec = 3600"];
        info.starts_empty = true;
        info
    };
    type Record<'a> = (&'a str, i32, Option<i64>);
    type Trainer = Window;
    type Speed = Streaming<Window>;
    type Model = Sums;

    fn configure(config: &Config) -> Result<Self, ConfigError> {
        let seconds: u32 = config.checked("plugin.window-sec", "must be above 0", |it| *it > 0)?;
        Ok(Self { window_ms: i64::from(seconds) * 1000 })
    }

    fn parse<'a>(&self, message: &'a str) -> Result<Self::Record<'a>, BadRecord> {
        let mut fields = message.splitn(3, ',');
        let mut parse = || {
            let (name, amount) = (fields.next()?, fields.next()?.parse().ok()?);
            Some((name, amount, fields.next().map(str::parse).transpose().ok()?))
        };
        parse().ok_or_else(|| BadRecord::new("a line must be name,amount[,time], in whole numbers"))
    }
}

/// The amounts and the number of some entries. A name has a total for as long as it has entries.
type Sum = (i64, i64);

/// A generation: the entries that were in the window at the end of its input.
#[derive(Clone, Serialize, Deserialize)]
struct Window {
    length_ms: i64,
    /// The window's end, which is the latest arrival.
    clock_ms: i64,
    entries: Vec<Entry>,
}

impl Window {
    fn holds(&self, entry: &Entry) -> bool {
        entry.time_ms > self.clock_ms - self.length_ms
    }

    fn sums(&self) -> BTreeMap<String, Sum> {
        let mut sums = BTreeMap::<String, Sum>::new();
        for entry in &self.entries {
            let sum = sums.entry(entry.name.clone()).or_default();
            *sum = (sum.0 + i64::from(entry.amount), sum.1 + 1);
        }
        sums
    }
}

impl Trainer<Totals> for Window {
    type Fitted = ();

    fn load(
        app: &Totals,
        team: &mut Team,
        _: &Build,
        events: Events<Totals>,
    ) -> Result<Self, AppError> {
        let mut window = Self { length_ms: app.window_ms, clock_ms: 0, entries: Vec::new() };
        events.for_each(team, |event| {
            window.clock_ms = window.clock_ms.max(event.arrived_ms.unwrap_or(0));
            window.entries.push(Entry::of(event));
        })?;
        window.clock_ms = team.all_reduce(window.clock_ms, |all, own| *all = own.max(*all));
        let mut own = std::mem::take(&mut window.entries);
        own.retain(|entry| window.holds(entry));
        window.entries = team.gather(own).unwrap_or_default().concat();
        window.entries.sort_unstable();
        Ok(window)
    }

    fn fit(
        &mut self,
        _: &mut Team,
        _: &Params,
        _: Rows,
        _: &Progress,
    ) -> Result<Pending<()>, AppError> {
        Ok(Pending::ready(()))
    }

    fn publish(self, _: &mut Team, (): (), out: Option<&mut Artifacts>) -> Result<(), AppError> {
        out.map_or(Ok(()), |out| out.json("model.json", &self))
    }
}

impl SpeedDataflow<Totals> for Window {
    fn open(_: &Totals, generation: &Generation) -> Result<Self, AppError> {
        generation.json("model.json")
    }

    fn build<'s>(mut self, input: SpeedInput<'s, Totals>) -> StreamVec<'s, u64, Update> {
        let (entries, epochs) = (input.events.map(Entry::of), &input.epochs);
        let (worker, workers) = (entries.scope().index(), entries.scope().peers());

        // The collection holds the changes to the generation, whose own entries can only leave.
        let (built, built_ms) = (self.sums(), self.clock_ms);
        let stored = std::mem::take(&mut self.entries).into_iter().skip(worker).step_by(workers);
        let mut oldest_first = BinaryHeap::from_iter(stored.map(Reverse));
        // An entry is inserted when it comes, and retracted when the clock leaves it behind.
        let changes = entries.per_epoch(epochs, "Window", move |epoch, entries, output| {
            self.clock_ms = built_ms.max(epoch.clock_ms.unwrap_or(0));
            for entry in entries {
                output.push((entry.name.clone(), epoch.number, (i64::from(entry.amount), 1)));
                oldest_first.push(Reverse(entry));
            }
            while oldest_first.peek().is_some_and(|Reverse(oldest)| !self.holds(oldest))
                && let Some(Reverse(entry)) = oldest_first.pop()
            {
                output.push((entry.name, epoch.number, (-i64::from(entry.amount), -1)));
            }
        });

        let sums = changes.as_collection().count_total();

        sums.per_epoch(epochs, "Updates", move |epoch, changes, output| {
            // A name's old sum is retracted, and its new one inserted unless that is zero.
            let mut changed = BTreeMap::<String, Sum>::new();
            for ((name, sum), difference) in changes {
                let present = changed.entry(name).or_default();
                if difference > 0_isize {
                    *present = sum;
                }
            }
            for (name, (amount, count)) in changed {
                let (built_amount, built_count) = built.get(&name).copied().unwrap_or_default();
                let total = (built_count + count > 0).then_some(built_amount + amount);
                output.push(Update::new(TOTAL, serde_json::json!((name, total)).to_string()));
            }
            if worker == 0 && epoch.ends_frame {
                let clock_ms = built_ms.max(epoch.clock_ms.unwrap_or(0));
                output.push(Update::new(CLOCK, clock_ms.to_string()));
            }
        })
    }
}

/// What a server answers from.
#[derive(Clone, Serialize)]
struct Sums {
    clock_ms: i64,
    totals: BTreeMap<String, i64>,
}

impl Model<Totals> for Sums {
    type Notes = ();

    fn load(_: &Totals, generation: &Generation) -> Result<Self, AppError> {
        let window: Window = generation.json("model.json")?;
        let totals = window.sums().into_iter().map(|(name, (amount, _))| (name, amount));
        Ok(Self { clock_ms: window.clock_ms, totals: totals.collect() })
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        match key {
            CLOCK => self.clock_ms = payload.parse().map_err(BadRecord::new)?,
            _ => match serde_json::from_str(payload).map_err(BadRecord::new)? {
                (name, Some(total)) => _ = self.totals.insert(name, total),
                (name, None) => _ = self.totals.remove(&name),
            },
        }
        Ok(())
    }

    fn routes() -> Vec<Route<Totals>> {
        let one = |served: &Served<Totals>, request: &Request| {
            let name = &request.segments()[0];
            let total = served.model()?.totals.get(name);
            total.map(|it| Reply::raw(it.to_string())).ok_or_else(|| ApiError::not_found(name))
        };
        let all = |served: &Served<Totals>, _: &Request| {
            Ok(Reply::raw(serde_json::json!(served.model()?).to_string()))
        };
        vec![
            Route::upload("/add", "Add amounts"),
            Route::query(Method::Get, "/total/{name}", "One name's total", Shape::Raw, one),
            Route::query(
                Method::Get,
                "/totals",
                "All totals, and the window's end",
                Shape::Raw,
                all,
            ),
        ]
    }

    fn summary(&self, _: &Totals, (): &()) -> Summary {
        let rows = self.totals.iter().map(|(name, total)| vec![name.clone(), total.to_string()]);
        Summary { text: table(&["name", "total"], rows.take(10)), ..Summary::default() }
    }
}

fn main() -> std::process::ExitCode {
    Cli::default().app::<Totals>().run()
}
