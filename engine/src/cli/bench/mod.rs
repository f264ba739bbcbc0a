//! `gemsbok bench`: loads a server and reports what its clients would see.
//!
//! At a fixed rate, each request is timed from the moment at which it was due, so a stall counts
//! against every request that it delays.

mod files;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use operators::random::Random;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use self::files::KINDS;
use super::args::{AppArgs, BenchArgs, Options};
use super::client::{Client, block_on};
use super::context::Context;
use super::session::Session;
use crate::Summary;
use crate::app::Registered;
use crate::error::{Error, Result};
use crate::latency::{self, Latency};

#[derive(Default)]
struct Measured {
    latencies: [Latency; 2],
    failures: u64,
    first_failure: Option<Error>,
}

pub(super) fn run(apps: &[Registered], options: &Options, args: &BenchArgs) -> Result<()> {
    let writes = args.writes.unwrap_or(if args.url.is_some() { 0.0 } else { 0.1 });
    if !(0.0..=1.0).contains(&writes) {
        return Err(Error::usage("--writes must be from 0 to 1"));
    }
    let (client, session) = match (&args.url, &args.app) {
        (Some(url), _) => {
            let token = Context::resolve(apps, options, false)?
                .config
                .optional("serving.api.bearer-token")?;
            (Client::new(url, token)?, None)
        }
        (None, Some(app)) => {
            let own = AppArgs { files: args.files.clone(), ..AppArgs::default() };
            let mut session =
                Session::start(apps, &Options { dir: None, ..options.clone() }, app, &own)?;
            (Client::new(&session.await_model()?.1, None)?, Some(session))
        }
        (None, None) => {
            return Err(Error::usage(
                "name an app to start, as in `bench als`, or a running server with --url",
            ));
        }
    };
    let began = SystemTime::now();
    let (measured, elapsed) = block_on(load(client, args, writes))?;
    drop(session);

    files::write_log(&args.log, began, elapsed, &measured.latencies)?;
    files::write_plot(&args.plot, &measured.latencies)?;
    let rows: BTreeMap<_, _> = KINDS
        .map(String::from)
        .into_iter()
        .zip(measured.latencies.iter().map(Latency::percentiles))
        .collect();
    let rate = rows.values().map(|row| row.count).sum::<u64>() as f64 / elapsed.as_secs_f64();
    super::output::print(&match options.json {
        true => format!(
            "{}\n",
            json!({ "per_second": rate, "failures": measured.failures, "latency": rows })
        ),
        false => format!(
            "{}\n{rate:.0} answers a second, {} failures.\n",
            latency::table(&rows),
            measured.failures
        ),
    })?;
    measured.first_failure.map_or(Ok(()), Err)
}

async fn load(client: Client, args: &BenchArgs, writes: f64) -> Result<(Measured, Duration)> {
    let Summary { queries, events, .. } = client.json("/admin/summary").await?;
    let upload = client.json::<Value>("/openapi.json").await?["info"]["x-upload"]
        .as_str()
        .map(|it| format!("{it}?wait=true"));
    if queries.is_empty() && writes < 1.0 || events.is_empty() && writes > 0.0 {
        return Err(Error::Refused(
            "the model is too small to draw requests from; send it some input".into(),
        ));
    }
    let connections = args.connections.unwrap_or(if args.rate == 0 { 32 } else { 1024 });
    // Opened now, connections are not set up in the middle of a stall, which would lengthen it.
    // Those that fail show again among the requests.
    futures_util::future::join_all((0..connections).map(|_| client.send("/health", None))).await;
    let (places, measured) =
        (Arc::new(Semaphore::new(connections.into())), Arc::new(Mutex::new(Measured::default())));
    let (mut random, started, length) =
        (Random::new(1), Instant::now(), Duration::from_secs(args.duration.into()));
    for number in 0_u64.. {
        let due = (args.rate > 0)
            .then(|| started + Duration::from_secs_f64(number as f64 / f64::from(args.rate)));
        if due.unwrap_or_else(Instant::now) >= started + length || crate::process::is_stopping() {
            break;
        }
        if let Some(due) = due.filter(|&due| due > Instant::now()) {
            tokio::time::sleep_until(due.into()).await;
        }
        let place = places.clone().acquire_owned().await;
        let (path, body) = match random.unit() < writes {
            true => (
                upload.clone().unwrap_or_default(),
                Some(events[random.below(events.len())].clone()),
            ),
            false => (queries[random.below(queries.len())].clone(), None),
        };
        let (client, measured, due) =
            (client.clone(), measured.clone(), due.unwrap_or_else(Instant::now));
        tokio::spawn(async move {
            let kind = usize::from(body.is_some());
            let outcome = client.send(&path, body).await;
            let mut measured = measured.lock();
            match outcome {
                Ok(_) => measured.latencies[kind].record(due.elapsed()),
                Err(error) => {
                    measured.failures += 1;
                    measured.first_failure.get_or_insert(error);
                }
            }
            drop(place);
        });
    }
    let _all_answered = places.acquire_many(connections.into()).await;
    Ok((std::mem::take(&mut *measured.lock()), started.elapsed()))
}
