//! Worker 0's loop: feed the live run, and bring up the next one beside it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::crew::{Crew, Order};
use super::run::{Run, Source};
use super::watch::{Notice, watch};
use super::{Settings, note_erasures};
use crate::clock::now_ms;
use crate::control::{Commands, Erasures};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::fail;
use crate::models::Coverage;
use crate::process::{is_stopping, spawn_vital, with_retries};
use crate::status::{QualityBucket, Reporter, Speed, Status};
use crate::topic::{Block, Position, Role};
use crate::updates::{self, Base, Commit, FrameId};

/// How long the loop waits for events before it looks at anything else: when something has
/// happened lately, and otherwise.
const BUSY_TICK: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_millis(250);
const LATELY: Duration = Duration::from_secs(3);
/// What the next run gains on the live one in each turn, and what each turn's events wait for it.
const HEADWAY: Duration = Duration::from_millis(4);
/// A run is replaced when its frames are this many times its first, and at least so many bytes.
const GROWTH: (usize, usize) = (8, 256 << 20);
const RETENTION_CHECK: Duration = Duration::from_secs(30);
const QUALITY_BUCKETS: i64 = 30;

pub(super) struct Leader<'a, 'b> {
    crew: &'a mut Crew<'b>,
    deployment: Arc<Deployment>,
    settings: Settings,
    reporter: Arc<Reporter<Speed>>,
    notices: Receiver<Notice>,
    commands: Commands,
    erasures: Erasures,
    frame: FrameId,
    /// The model to be on, and whether a new run on it is wanted.
    source: Option<Source>,
    wants_run: bool,
    is_caught_up: bool,
    /// The model of the latest run, of this layer or an earlier one.
    last_base: Option<Base>,
    /// An earlier run on that model may have sent updates for the events before this. It matters
    /// to a run that went live before it could read them all.
    sent_before: Position,
    /// Where a run on Oryx's next model starts: its models say nothing of their input.
    foreign_from: Position,
    live: Option<Live>,
    next: Option<Next>,
    /// When it last had an event or a notice.
    last_active: Instant,
}

struct Next {
    run: Run,
    /// The offset of its first message, once it has sent one, and the bytes since.
    start: Option<u64>,
    bytes: usize,
}

struct Live {
    run: Run,
    /// The offset of its first message.
    start: u64,
    bytes_left: usize,
    checked: Instant,
}

impl<'a, 'b> Leader<'a, 'b> {
    pub fn start(
        crew: &'a mut Crew<'b>,
        deployment: Arc<Deployment>,
        settings: Settings,
    ) -> Result<Self> {
        let foreign_from = with_retries(|| deployment.topic(Role::Input)?.bounds())?.end;
        let claim = updates::claim(&deployment, "speed")?;
        let (sender, notices) = channel();
        let (watched, plugin) = (deployment.clone(), crew.plugin.clone());
        spawn_vital("updates", move || watch(&watched, &plugin, claim, &sender));
        let status = Status::<Speed>::read(&deployment.store).layer;
        let (mut commands, mut erasures) =
            (Commands::new(&deployment, false), Erasures::new(crew.plugin));
        with_retries(|| commands.catch_up(&mut |commands| note_erasures(&mut erasures, commands)))?;
        Ok(Self {
            reporter: Reporter::start(
                &deployment.store,
                Speed { run: None, ..status },
                crew.team.broadcasts().stats(),
            ),
            frame: FrameId(claim, 0, 0),
            crew,
            deployment,
            settings,
            notices,
            commands,
            erasures,
            foreign_from,
            source: None,
            wants_run: false,
            is_caught_up: false,
            last_base: None,
            sent_before: Position::default(),
            live: None,
            next: None,
            last_active: Instant::now(),
        })
    }

    pub fn run(mut self) -> Result<()> {
        while !is_stopping() {
            self.take_notices()?;
            if self.wants_run && self.is_caught_up && self.next.is_none() {
                self.open()?;
            }
            let started = Instant::now();
            let tick = if self.last_active.elapsed() < LATELY { BUSY_TICK } else { TICK };
            self.step(if self.next.is_some() { Duration::ZERO } else { tick })?;
            // The next run gets more time than the live one took, so it always catches up.
            self.bring_up(started.elapsed() + HEADWAY)?;
        }
        Ok(())
    }

    fn take_notices(&mut self) -> Result<()> {
        while let Ok(notice) = self.notices.try_recv() {
            self.last_active = Instant::now();
            let source = match notice {
                Notice::Activated(source) => *source,
                Notice::Adopted(base, generation) => {
                    let tally = self
                        .live
                        .as_ref()
                        .map(|live| live.run.commit.tally.clone())
                        .unwrap_or_default();
                    let (position, records, rejected) =
                        (self.foreign_from.clone(), tally.records, tally.rejected);
                    let coverage = Coverage { position, records, rejected, ..Coverage::default() };
                    Source { base, generation, coverage, erased: 0, limits: Default::default() }
                }
                Notice::Adopting => {
                    self.live
                        .iter()
                        .for_each(|live| self.foreign_from = live.run.position().clone());
                    continue;
                }
                Notice::Resumable(commit) => {
                    let resumed =
                        self.source.as_mut().filter(|Source { base, coverage, .. }| {
                            commit.began_on(*base, coverage.created_ms, &coverage.position)
                        });
                    let is_foreign = commit.base.generation().is_none();
                    self.last_base = (is_foreign || resumed.is_some()).then_some(commit.base);
                    resumed.into_iter().for_each(|it| it.coverage.position = commit.from.clone());
                    continue;
                }
                Notice::Reclaimed(claim) => {
                    self.frame = FrameId(claim, 0, 0);
                    self.start_over();
                    continue;
                }
                Notice::CaughtUp => {
                    self.is_caught_up = true;
                    continue;
                }
            };
            (self.source, self.wants_run) = (Some(source), true);
        }
        let before = self.commands.offset;
        let erasures = &mut self.erasures;
        with_retries(|| {
            self.commands.poll(Duration::ZERO, &mut |commands| note_erasures(erasures, commands))
        })?;
        if self.commands.offset > before && !self.erasures.within(before..).is_empty() {
            self.wants_run = self.source.is_some();
        }
        Ok(())
    }

    /// Drops both runs, after a topic that they rest on has gone back.
    fn start_over(&mut self) {
        (self.live, self.next, self.wants_run) = (None, None, self.source.is_some());
    }

    fn open(&mut self) -> Result<()> {
        let source = self.source.as_ref().expect("a run is wanted only with a model");
        self.erasures =
            self.erasures.within(with_retries(|| self.deployment.models.releases())?.purged..);
        self.frame.1 += 1;
        let run = Run::open(
            self.crew,
            &self.deployment,
            source,
            &self.erasures,
            self.frame,
            self.commands.offset,
        )?;
        (self.next, self.wants_run) = (Some(Next { run, start: None, bytes: 0 }), false);
        Ok(())
    }

    /// Works on the next run for `time`: first its replay, then its first frame. With that, it takes
    /// the live one's place.
    fn bring_up(&mut self, time: Duration) -> Result<()> {
        let Some(Next { run, start, bytes }) = &mut self.next else { return Ok(()) };
        let (started, live) = (Instant::now(), self.live.as_ref().map(|live| live.run.position()));
        while !live.map_or_else(|| run.is_replayed(), |live| run.position().covers(live)) {
            if started.elapsed() > time {
                return Ok(());
            }
            run.replay(self.crew)?;
        }
        if run.is_rewound() {
            self.start_over();
            return Ok(());
        }
        let (base, time) =
            (run.commit.base, self.live.is_some().then(|| time.saturating_sub(started.elapsed())));
        let repeats = self.last_base == Some(base);
        if !repeats {
            self.sent_before = Position::default();
        } else if self.live.is_none() {
            self.sent_before = run.input_end.clone();
        }
        let (commit, blocks) = run.first_frame(self.crew, repeats, time)?;
        // Other layers' messages may fall among the frame's, so its start is asked for beforehand.
        let topic_end = || {
            with_retries(|| self.deployment.topic(Role::Update)?.bounds()).map(|it| it.end.get(0))
        };
        let start = *start.insert(start.map_or_else(topic_end, Ok)?);
        *bytes += blocks.iter().map(Block::size).sum::<usize>();
        let Some(commit) = commit else {
            let blocks = run.commit.label(blocks);
            return self.append(&blocks);
        };
        let Next { run, bytes, .. } = self.next.take().expect("it was there above");
        self.send(&commit, blocks)?;
        let bytes_left = (GROWTH.0 * bytes).max(GROWTH.1);
        (self.live, self.last_base) =
            (Some(Live { run, start, bytes_left, checked: Instant::now() }), Some(base));
        self.reporter.with(|status| status.run = Some((base, start)));
        Ok(())
    }

    fn step(&mut self, wait: Duration) -> Result<()> {
        let Some(live) = &mut self.live else {
            std::thread::sleep(wait);
            return Ok(());
        };
        if live.checked.elapsed() > RETENTION_CHECK {
            // A server that starts now could not follow a run whose beginning is gone.
            let kept = self.deployment.topic(Role::Update).and_then(|topic| topic.bounds());
            self.wants_run |= kept.is_ok_and(|kept| kept.start.get(0) > live.start);
            live.checked = Instant::now();
        }
        let Some(batches) = live.run.await_events(wait)? else { return Ok(()) };
        if live.run.is_rewound() {
            self.start_over();
            return Ok(());
        }
        let (started, sample_rate) = (Instant::now(), self.settings.sample_rate);
        self.last_active = started;
        let repeats = live.run.has_read_before(&self.sent_before);
        let orders = batches.into_iter().map(|batch| Order::Step { batch, sample_rate, repeats });
        let outcome = self.crew.order_each(orders.collect(), None)?;
        let scores = outcome.scores;
        let (commit, blocks) = live.run.frame(outcome);
        live.bytes_left =
            live.bytes_left.saturating_sub(blocks.iter().map(Block::size).sum::<usize>() + 256);
        self.wants_run |= live.bytes_left == 0 && self.next.is_none();
        self.send(&commit, blocks)?;
        self.reporter.time("step", started.elapsed());
        self.record_quality(commit.base.generation().unwrap_or(0), scores);
        Ok(())
    }

    fn send(&self, commit: &Commit, blocks: Vec<Block>) -> Result<()> {
        self.append(&commit.seal(blocks))?;
        self.reporter.with(|status| status.position = commit.position.clone());
        Ok(())
    }

    fn append(&self, blocks: &[Block]) -> Result<()> {
        fail::point("before-frame");
        with_retries(|| self.deployment.topic(Role::Update)?.append(blocks.to_vec()))?;
        fail::point("after-frame");
        Ok(())
    }

    fn record_quality(&self, generation: u64, (sum, count): (f64, u64)) {
        let (now, window) = (now_ms(), self.settings.window_ms);
        self.reporter.with(|Speed { quality, .. }| {
            quality.retain(|bucket| bucket.since_ms > now - window);
            match quality.last_mut() {
                Some(last)
                    if last.generation == generation
                        && last.since_ms > now - window / QUALITY_BUCKETS =>
                {
                    (last.sum, last.count) = (last.sum + sum, last.count + count);
                }
                _ if count > 0 => {
                    quality.push(QualityBucket { generation, since_ms: now, sum, count })
                }
                _ => {}
            }
        });
    }
}
