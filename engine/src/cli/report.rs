//! The result of an app command that ends by itself.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::client::{Client, block_on};
use super::session::Session;
use crate::error::Result;
use crate::latency::{self, Percentiles};
use crate::{Summary, tuning};

/// How many of the model's typical queries are timed.
const TIMED_QUERIES: usize = 50;

/// The part of `/admin/status` that a result shows.
#[derive(Deserialize)]
struct Status {
    generation: Option<u64>,
    records: u64,
    rejected: u64,
    latency: BTreeMap<String, Percentiles>,
    layers: serde_json::Value,
}

pub(super) fn print(mut session: Session, as_json: bool) -> Result<()> {
    let (build, url) = session.await_model()?;
    let total_s = session.started.elapsed().as_secs_f64();
    let (summary, status): (Summary, Status) = block_on(async {
        let (client, (route, lines)) = (Client::new(&url, None)?, &session.live_lines);
        for line in lines {
            client.send(&format!("{route}?wait=true"), Some((*line).to_owned())).await?;
        }
        let summary: Summary = client.json("/admin/summary").await?;
        for query in summary.queries.iter().take(TIMED_QUERIES) {
            // A refusal is timed like an answer.
            _ = client.send(query, None).await;
        }
        Ok((summary, client.json("/admin/status").await?))
    })?;
    let load_s = session.ingest_time.as_secs_f64() + build.load_s;
    let (rejected, peak_mb) =
        (status.rejected + session.ingested.skipped_rows, session.peak_memory_bytes >> 20);
    let broadcast = &status.layers["batch"]["broadcast"];
    drop(session);

    if as_json {
        let evaluation =
            build.candidates.iter().find(|it| it.chosen).and_then(|it| it.scores.as_ref());
        let mut result = json!({
            "records": status.records, "rejected": rejected, "generation": status.generation,
            "load_s": load_s, "fit_s": build.fit_s, "total_s": total_s, "peak_rss_mb": peak_mb,
            "evaluation": evaluation, "candidates": build.candidates, "latency": status.latency, "broadcast": broadcast,
            "processes": build.processes,
        });
        result.as_object_mut().expect("it is an object").extend(summary.fields);
        build.profile.iter().flat_map(|it| it.lines()).for_each(|line| tracing::info!("{line}"));
        return super::output::print(&format!("{result}\n"));
    }
    let mut totals = format!(
        "Generation {}: {} records, {rejected} rejected. Load {load_s:.2} s, fit {:.2} s, in all {total_s:.2} s and {peak_mb} MB.\n",
        status.generation.unwrap_or(0),
        status.records,
        build.fit_s,
    );
    if broadcast["bytes_sent"] != 0 {
        totals += &format!(
            "Broadcast: {} bytes sent, {} variables live.\n",
            broadcast["bytes_sent"], broadcast["live_variables"]
        );
    }
    let parts = [
        summary.text,
        tuning::table(&build.candidates),
        build.profile.unwrap_or_default(),
        latency::table(&status.latency),
        totals,
    ];
    super::output::print(
        &Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n"),
    )
}
