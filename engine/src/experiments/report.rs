//! Each arm's users and conversions, and what follows from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::outcomes::Outcomes;
use super::statistics::{ALPHA, Counts, Verdict, is_uneven, lift_interval, verdict};
use crate::app::Plugin;
use crate::clock::shown;
use crate::control::{Design, Experiment, State};
use crate::deployment::Deployment;
use crate::error::Result;

#[derive(Serialize)]
pub(crate) struct Report {
    name: String,
    started: String,
    stopped: Option<String>,
    design: Design,
    pub arms: Vec<ArmReport>,
    decided: bool,
    pub uneven: bool,
    /// In plain words.
    pub verdict: String,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct ArmReport {
    name: String,
    share: f64,
    users: u64,
    converted: u64,
    /// Those of them who converted on an item that a list had shown them.
    converted_on_shown: u64,
    conversion: Option<f64>,
    /// Over the control, as a share of its conversion.
    lift: Option<f64>,
    /// In JSON an open end is null.
    lift_interval: Option<[f64; 2]>,
    pub verdict: Verdict,
}

/// Keeps what it has read of the input, so that a later report reads only the rest.
#[derive(Default)]
pub(crate) struct Reporter(BTreeMap<String, Outcomes>);

impl Reporter {
    pub fn report(
        &mut self,
        (deployment, plugin): (&Arc<Deployment>, &dyn Plugin),
        state: &State,
        (name, experiment): (&str, &Arc<Experiment>),
    ) -> Result<Report> {
        let definitions = state.definitions.read();
        self.0.retain(|name, outcomes| {
            definitions
                .experiments
                .get(name)
                .is_some_and(|it| Arc::ptr_eq(it, &outcomes.experiment))
        });
        drop(definitions);
        let outcomes = self.0.entry(name.into()).or_insert_with(|| Outcomes::new(experiment));
        outcomes.catch_up(deployment, plugin)?;
        let (counts, on_shown) = count(name, state, outcomes);
        Ok(Report::new(name, outcomes, &counts, &on_shown))
    }
}

/// A person counts once, in the arm of the id that first got a list.
fn count(name: &str, state: &State, outcomes: &Outcomes) -> (Vec<Counts>, Vec<u64>) {
    let Experiment { design, stopped, .. } = &*outcomes.experiment;
    let mut counts =
        Vec::from_iter(design.shares().map(|share| Counts { share, ..Counts::default() }));
    let (mut on_shown, exposures) = (vec![0; counts.len()], state.exposures.read());
    for (user, exposure) in exposures.users(name) {
        let merges = state.merges.read();
        let ids = merges.ids_of(user);
        let own = || ids.iter().filter_map(|&id| Some((id, exposures.of(name, id)?)));
        let is_late = stopped.as_ref().is_some_and(|it| exposure.first_ms > it.time_ms);
        let is_first = own().all(|(id, other)| (exposure.first_ms, user) <= (other.first_ms, id));
        let Some(arm) = counts.get_mut(exposure.arm).filter(|_| is_first && !is_late) else {
            continue;
        };
        arm.users += 1;
        if ids.iter().any(|id| outcomes.has_converted(id, exposure.first_ms)) {
            arm.converted += 1;
            let was_taken = |(item, since_ms): &(Arc<str>, i64)| {
                ids.iter().any(|id| outcomes.has_converted_on(id, item, *since_ms))
            };
            on_shown[exposure.arm] += u64::from(own().flat_map(|(_, it)| &it.items).any(was_taken));
        }
    }
    (counts, on_shown)
}

fn percent(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}

impl ArmReport {
    fn interval(&self) -> String {
        match self.lift_interval {
            None => String::new(),
            Some([least, f64::INFINITY]) => format!("{} or more", percent(least)),
            Some([least, greatest]) => format!("{} to {}", percent(least), percent(greatest)),
        }
    }
}

impl Report {
    fn new(name: &str, outcomes: &Outcomes, counts: &[Counts], on_shown: &[u64]) -> Self {
        let Experiment { design, started, stopped, .. } = &*outcomes.experiment;
        let (is_uneven, alpha) = (is_uneven(counts), ALPHA / (counts.len() - 1) as f64);
        let rate = |arm: Counts| (arm.users > 0).then(|| arm.converted as f64 / arm.users as f64);
        let arm = |(at, &arm): (usize, &Counts)| {
            let interval = (at > 0).then(|| lift_interval(arm, counts[0], alpha));
            let control = rate(counts[0]).filter(|&control| control > 0.0 && at > 0);
            ArmReport {
                name: design.arms[at].name.clone(),
                share: arm.share,
                users: arm.users,
                converted: arm.converted,
                converted_on_shown: on_shown[at],
                conversion: rate(arm),
                lift: rate(arm).zip(control).map(|(own, control)| own / control - 1.0),
                lift_interval: interval,
                verdict: match interval {
                    None => Verdict::Control,
                    Some(_) if is_uneven => Verdict::Undecided,
                    Some(interval) => verdict(interval),
                },
            }
        };
        let arms = Vec::from_iter(counts.iter().enumerate().map(arm));
        let finding = |arm: &ArmReport| {
            let word = [(Verdict::Better, "better"), (Verdict::Worse, "worse")];
            let (_, word) = word.into_iter().find(|it| it.0 == arm.verdict)?;
            Some(format!(
                "{} converts {word} than {}, by {}",
                arm.name,
                arms[0].name,
                arm.interval()
            ))
        };
        let findings = Vec::from_iter(arms.iter().filter_map(finding));
        let verdict = match findings.is_empty() {
            false => format!("Decided: {}.", findings.join("; ")),
            true if is_uneven => "Not decided: the split is uneven.".into(),
            true => format!("Not decided: no arm is known to differ from {}.", arms[0].name),
        };
        let uneven = is_uneven.then(|| {
            "the split is uneven: the arms' users are further from their shares than chance explains, \
             so no result can be trusted; look for an arm whose requests fail"
                .to_owned()
        });
        let silent =
            (outcomes.is_empty() && counts.iter().any(|arm| arm.users > 0)).then(|| match &design
                .goal
            {
                Some(goal) => format!("no event called {goal:?} has come since the start"),
                None => "no event has come since the start".into(),
            });
        Self {
            name: name.into(),
            started: shown(started.time_ms),
            stopped: stopped.as_ref().map(|it| shown(it.time_ms)),
            design: design.clone(),
            uneven: is_uneven,
            decided: !findings.is_empty(),
            warnings: uneven.into_iter().chain(silent).collect(),
            arms,
            verdict,
        }
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        let row = |arm: &ArmReport| {
            let counts =
                [arm.users, arm.converted, arm.converted_on_shown].map(|it| it.to_string());
            let conversion = arm.conversion.map(|it| format!("{:.2}%", 100.0 * it));
            let figures = [conversion, arm.lift.map(percent), Some(arm.interval())];
            let cells = counts.into_iter().chain(figures.map(Option::unwrap_or_default));
            [arm.name.clone()].into_iter().chain(cells).collect()
        };
        let header =
            ["arm", "users", "converted", "on a shown item", "conversion", "lift", "95% interval"];
        let until =
            self.stopped.as_ref().map_or(", still running".into(), |it| format!(" to {it}"));
        let warnings =
            self.warnings.iter().map(|it| format!("Warning: {}.\n", crate::text::printable(it)));
        format!(
            "{}, from {}{until}\n{}{}\n{}",
            self.name,
            self.started,
            crate::table(&header, self.arms.iter().map(row)),
            self.verdict,
            String::from_iter(warnings)
        )
    }
}
