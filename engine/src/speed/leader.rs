//! Worker 0's loop: it decides when a run opens and on which model, and keeps the runs going.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use operators::team::Team;

use super::base_model::BaseModel;
use super::run::Run;
use super::runs::Runs;
use super::settings::Settings;
use super::watch::{Notice, start_watching};
use super::writer::Writer;
use crate::app::Plugin;
use crate::clock::now_ms;
use crate::control::{Erasure, Erasures};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::models::{Coverage, Opening};
use crate::process::{is_stopping, with_retries};
use crate::status::{QualityBucket, Reporter, Speed, Status};
use crate::topic::{Position, Role};
use crate::updates::{self, Base, FrameId};

/// The longest that the loop sleeps.
const TICK: Duration = Duration::from_millis(500);
/// The replay after an erasure waits this long for another erasure, and this long in all.
const ERASURE_WAIT: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
const RETENTION_CHECK: Duration = Duration::from_secs(30);
const QUALITY_BUCKETS: i64 = 30;

/// Whether a fresh run is wanted.
#[derive(Clone, Copy)]
enum Fresh {
    Unneeded,
    /// To remove what erased subjects have left in other keys. One replay serves all erasures
    /// between these times.
    AfterErasures {
        first: Instant,
        last: Instant,
    },
    Now,
}

impl Fresh {
    fn due(self) -> Option<Instant> {
        match self {
            Self::Unneeded => None,
            Self::AfterErasures { first, last } => {
                Some((last + ERASURE_WAIT.0).min(first + ERASURE_WAIT.1))
            }
            Self::Now => Some(Instant::now()),
        }
    }
}

pub(super) struct Leader<'a> {
    team: &'a mut Team,
    plugin: &'a dyn Plugin,
    deployment: Arc<Deployment>,
    settings: Settings,
    reporter: Arc<Reporter<Speed>>,
    writer: Writer,
    notices: Receiver<Notice>,
    /// Whether it knows all that preceded its claim on the update topic.
    is_caught_up: bool,
    erasures: Erasures,
    /// The offset of the control topic up to which it knows the erasures.
    control: u64,
    /// The first frame of the latest run.
    frame: FrameId,
    /// The model for the next run.
    model: Option<BaseModel>,
    fresh: Fresh,
    /// The model of the latest run that has written a frame, of this layer or an earlier one.
    last_base: Option<Base>,
    /// Where a run on Oryx's next model starts: its models say nothing of their input.
    foreign_from: Position,
    runs: Runs,
    retention_checked: Instant,
}

impl<'a> Leader<'a> {
    pub fn start(
        team: &'a mut Team,
        plugin: &'a Arc<dyn Plugin>,
        deployment: Arc<Deployment>,
        settings: Settings,
    ) -> Result<Self> {
        let foreign_from = with_retries(|| deployment.topic(Role::Input)?.bounds())?.end;
        let claim = updates::claim(&deployment, "speed")?;
        // An earlier layer may have died before it could report its last frame.
        let status = Speed {
            run: None,
            erasures_end: claim,
            ..Status::<Speed>::read(&deployment.store).layer
        };
        let notices = start_watching(&deployment, plugin, claim, Opening::on(team))?;
        let reporter = Reporter::start(&deployment.store, status, team.broadcasts().stats());
        Ok(Self {
            team,
            plugin: &**plugin,
            writer: Writer::start(&deployment, &reporter),
            reporter,
            deployment,
            settings,
            notices,
            is_caught_up: false,
            erasures: Erasures::new(plugin),
            control: 0,
            frame: FrameId(claim, 0, 0),
            model: None,
            fresh: Fresh::Unneeded,
            last_base: None,
            foreign_from,
            runs: Runs::None,
            retention_checked: Instant::now(),
        })
    }

    pub fn run(mut self) -> Result<()> {
        while !is_stopping() {
            let began = Instant::now();
            while let Ok(notice) = self.notices.try_recv() {
                self.take(notice);
            }
            let has_opened = self.open_if_due()?;
            let has_worked = self.runs.work(self.team, &self.writer, self.settings.sample_rate)?;
            if has_worked {
                self.record_progress();
            }
            self.check_runs();
            // Other threads unpark this one when they have something for it.
            let wait =
                if has_opened || has_worked { Duration::ZERO } else { self.idle_time(began) };
            self.team.worker().step_or_park(Some(wait));
        }
        self.runs.close(self.team);
        self.writer.flush();
        Ok(())
    }

    /// The time until the next deadline that had not passed when the turn `began`.
    fn idle_time(&mut self, began: Instant) -> Duration {
        let opening = self.opening_due();
        let next = self.runs.deadlines().filter(|&due| due > began).chain(opening).min();
        next.map_or(TICK, |next| next.saturating_duration_since(Instant::now()).min(TICK))
    }

    fn take(&mut self, notice: Notice) {
        match notice {
            Notice::Activated(model) => (self.model, self.fresh) = (Some(*model), Fresh::Now),
            Notice::Adopting => {
                if let Some(live) = self.runs.live() {
                    self.foreign_from = live.run.position.clone();
                }
            }
            Notice::Adopted(base, generation) => {
                let tally = self.runs.live().map(|live| &live.run.frames.commit().tally);
                let (records, rejected) = tally.map_or((0, 0), |it| (it.records, it.rejected));
                let position = self.foreign_from.clone();
                let coverage = Coverage { position, records, rejected, ..Coverage::default() };
                let model =
                    BaseModel { base, generation, coverage, erased: 0, limits: Default::default() };
                (self.model, self.fresh) = (Some(model), Fresh::Now);
            }
            Notice::Resumable(commit) => {
                let resumed = self.model.as_mut().filter(|BaseModel { base, coverage, .. }| {
                    commit.began_on(*base, coverage.created_ms, &coverage.position)
                });
                let is_foreign = commit.base.generation().is_none();
                self.last_base = (is_foreign || resumed.is_some()).then_some(commit.base);
                resumed.into_iter().for_each(|it| it.coverage.position = commit.from.clone());
            }
            Notice::CaughtUp => self.is_caught_up = true,
            Notice::Reclaimed(claim) => {
                self.frame = FrameId(claim, 0, 0);
                self.start_over();
            }
            Notice::Erasures(erasures, end) => {
                erasures.into_iter().for_each(|(offset, erasure)| self.erase(offset, erasure));
                self.control = end;
            }
        }
    }

    fn erase(&mut self, offset: u64, erasure: Erasure) {
        let now = Instant::now();
        for run in self.runs.each() {
            self.fresh = match (run.erase(offset, &erasure), self.fresh) {
                (false, _) | (_, Fresh::Now) => Fresh::Now,
                (_, Fresh::Unneeded) => Fresh::AfterErasures { first: now, last: now },
                (_, Fresh::AfterErasures { first, .. }) => {
                    Fresh::AfterErasures { first, last: now }
                }
            };
        }
        self.erasures.add(offset, erasure);
    }

    /// Drops all runs, after a topic that they rest on has gone back.
    fn start_over(&mut self) {
        self.runs.close(self.team);
        self.fresh = Fresh::Now;
    }

    /// When to open a run, unless none is wanted or none can open yet.
    fn opening_due(&self) -> Option<Instant> {
        let can_open = self.model.is_some() && self.is_caught_up && self.runs.has_room();
        self.fresh.due().filter(|_| can_open)
    }

    fn open_if_due(&mut self) -> Result<bool> {
        let is_due = self.opening_due().is_some_and(|due| due <= Instant::now());
        let Some(model) = self.model.as_ref().filter(|_| is_due) else { return Ok(false) };
        let purged = with_retries(|| self.deployment.models.releases())?.purged;
        self.erasures = self.erasures.within(purged..);
        self.frame.1 += 1;
        let live = self.runs.live().map(|live| &live.run);
        let mut run = Run::open(
            self.team,
            self.plugin,
            &self.deployment,
            (model, self.frame),
            (&self.erasures, self.control),
            live.map(|live| live.written().clone()),
        )
        // A shard is checked only now. Marking it as damaged lets the restart take another model.
        .inspect_err(|_| _ = self.deployment.models.open_active(Opening::Whole))?;
        if self.last_base == Some(model.base) {
            run.repeats_before = live.map_or(&run.input_end, |it| &it.repeats_before).clone();
        }
        self.runs.add(run);
        self.fresh = Fresh::Unneeded;
        Ok(true)
    }

    fn record_progress(&mut self) {
        let window_ms = self.settings.window_ms;
        for run in self.runs.each() {
            if !run.frames.commit().frame.opens_run() {
                self.last_base = Some(run.base());
            }
            let generation = run.base().generation().unwrap_or(0);
            let scores = run.frames.take_scores();
            self.reporter.with(|it| add_scores(&mut it.quality, window_ms, generation, scores));
        }
    }

    fn check_runs(&mut self) {
        if self.runs.each().any(|run| run.is_rewound()) {
            return self.start_over();
        }
        let Runs::Live(live) = &self.runs else { return };
        let mut is_spent = live.is_overgrown();
        if self.retention_checked.elapsed() > RETENTION_CHECK {
            // A server that starts now could not follow a run whose beginning is gone.
            let kept = self.deployment.topic(Role::Update).and_then(|topic| topic.bounds());
            let starts = kept.ok().map(|kept| kept.start.get(0)).zip(live.start.get());
            is_spent |= starts.is_some_and(|(kept, &own)| kept > own);
            self.retention_checked = Instant::now();
        }
        if is_spent {
            self.fresh = Fresh::Now;
        }
    }
}

fn add_scores(
    buckets: &mut Vec<QualityBucket>,
    window_ms: i64,
    generation: u64,
    (sum, count): (f64, u64),
) {
    let now = now_ms();
    buckets.retain(|bucket| bucket.since_ms > now - window_ms);
    match buckets.last_mut() {
        Some(last)
            if last.generation == generation
                && last.since_ms > now - window_ms / QUALITY_BUCKETS =>
        {
            (last.sum, last.count) = (last.sum + sum, last.count + count);
        }
        _ if count > 0 => buckets.push(QualityBucket { generation, since_ms: now, sum, count }),
        _ => {}
    }
}
