//! A whole app in one file: the sum of the amounts under each name, from lines of `name,amount`.
//!
//! ```sh
//! cargo run --example totals -- totals --serve
//! curl --data-binary 'apples,3' 'localhost:8080/add?wait=true'
//! curl localhost:8080/total/apples
//! ```

use std::collections::{BTreeMap, BTreeSet};

use engine::*;
use operators::team::{Pending, Team};

struct Totals;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Sums(BTreeMap<String, i64>);

impl Sums {
    fn add(&mut self, name: &str, amount: i64) {
        let sum = self.0.entry(name.to_owned()).or_default();
        *sum = sum.wrapping_add(amount);
    }

    /// Each worker sums its own events, and all learn the sums of all.
    fn of(team: &mut Team, events: Events<Totals>) -> Result<Self, AppError> {
        let mut own = Self::default();
        events.for_each(team, |event| own.add(event.record.0, event.record.1))?;
        Ok(team.all_reduce(own, |all, other| {
            other.0.iter().for_each(|(name, sum)| all.add(name, *sum))
        }))
    }
}

impl App for Totals {
    const INFO: AppInfo = {
        let mut info =
            AppInfo::new("totals", "Sum amounts by name", "apples,3\npears,2\napples,4\n");
        info.starts_empty = true;
        info
    };
    type Record<'a> = (&'a str, i64);
    type Trainer = Sums;
    type Speed = LiveSums;
    type Model = Sums;

    fn configure(_config: &Config) -> Result<Self, ConfigError> {
        Ok(Self)
    }

    fn parse<'a>(&self, message: &'a str) -> Result<(&'a str, i64), BadRecord> {
        let record =
            message.rsplit_once(',').and_then(|(name, amount)| Some((name, amount.parse().ok()?)));
        record.ok_or_else(|| BadRecord::new("a line must be a name, a comma and a whole number"))
    }
}

impl Trainer<Totals> for Sums {
    type Fitted = ();

    fn load(
        _: &Totals,
        team: &mut Team,
        _: &Build,
        events: Events<Totals>,
    ) -> Result<Self, AppError> {
        Self::of(team, events)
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

struct LiveSums {
    sums: Sums,
    touched: BTreeSet<String>,
}

impl Speed<Totals> for LiveSums {
    fn open(
        _: &Totals,
        _: &mut Team,
        generation: &Generation,
        _: &[String],
    ) -> Result<Self, AppError> {
        Ok(Self { sums: generation.json("model.json")?, touched: BTreeSet::new() })
    }

    fn learn(
        &mut self,
        team: &mut Team,
        events: Events<Totals>,
        _: &mut Quality,
    ) -> Result<(), AppError> {
        for (name, amount) in Sums::of(team, events)?.0 {
            self.sums.add(&name, amount);
            self.touched.insert(name);
        }
        Ok(())
    }

    /// An update holds the new total, not the change, so that a repeat does no harm.
    fn emit(&mut self, team: &mut Team, frame: &mut Frame) {
        for name in std::mem::take(&mut self.touched).iter().filter(|_| team.is_leader()) {
            frame.up(&format!("{name},{}", self.sums.0[name]));
        }
    }
}

impl Model<Totals> for Sums {
    type Notes = ();

    fn load(_: &Totals, generation: &Generation) -> Result<Self, AppError> {
        generation.json("model.json")
    }

    fn apply(&mut self, _key: &str, payload: &str) -> Result<(), BadRecord> {
        Totals.parse(payload).map(|(name, total)| _ = self.0.insert(name.to_owned(), total))
    }

    fn routes() -> Vec<Route<Totals>> {
        let total = |served: &Served<Totals>, request: &Request| {
            let name = &request.segments()[0];
            served
                .model()?
                .0
                .get(name)
                .map(|total| Reply::raw(total.to_string()))
                .ok_or_else(|| ApiError::not_found(name))
        };
        vec![
            Route::upload("/add", "Add amounts"),
            Route::query(Method::Get, "/total/{name}", "One name's total", Shape::Raw, total),
        ]
    }

    fn summary(&self, _: &Totals, (): &()) -> Summary {
        let rows =
            self.0.iter().take(10).map(|(name, total)| vec![name.clone(), total.to_string()]);
        Summary { text: table(&["name", "total"], rows), ..Summary::default() }
    }
}

fn main() -> std::process::ExitCode {
    Cli::default().app::<Totals>().run()
}
