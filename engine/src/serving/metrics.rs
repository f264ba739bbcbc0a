//! `/metrics`, in Prometheus's text format. No label holds users' text.

use std::fmt::Write;

use super::service::Serving;
use crate::http::Service;
use crate::latency::BUCKET_BOUNDS;

type Samples = Vec<(String, f64)>;

pub(super) fn text(serving: &Serving) -> String {
    let (report, mut text) = (serving.report(), String::new());
    let mut family = |name: &str, kind: &str, help: &str, samples: Samples| {
        _ = writeln!(text, "# HELP gemsbok_{name} {help}\n# TYPE gemsbok_{name} {kind}");
        samples
            .iter()
            .for_each(|(labels, value)| _ = writeln!(text, "gemsbok_{name}{labels} {value}"));
    };
    let one = |value: u64| vec![(String::new(), value as f64)];
    let has_failed = report.last_build.as_ref().is_some_and(|build| !build["error"].is_null());
    family("ready", "gauge", "Whether this server answers queries.", one(report.ready.into()));
    family(
        "generation",
        "gauge",
        "The served generation, or 0.",
        one(report.generation.unwrap_or(0)),
    );
    family("last_build_failed", "gauge", "Whether the last build failed.", one(has_failed.into()));
    family("records_total", "counter", "Records accepted.", one(report.records));
    family("rejected_records_total", "counter", "Records set aside.", one(report.rejected));
    family(
        "lost_records_total",
        "counter",
        "Records that the broker dropped unread.",
        one(report.lost_records),
    );
    family(
        "problems",
        "gauge",
        "Entries under `problems` in /admin/status.",
        one(report.problems.len() as u64),
    );
    family(
        "heavy_queries_total",
        "counter",
        "Queries that had to take their turn.",
        one(serving.throttle.heavy.load(std::sync::atomic::Ordering::Relaxed)),
    );
    let rewinds = report
        .rewinds
        .iter()
        .map(|(topic, count)| (format!(r#"{{topic="{topic}"}}"#), *count as f64));
    family(
        "topic_rewinds_total",
        "counter",
        "Times that a topic went back or was replaced.",
        rewinds.collect(),
    );

    let by_layer = |value: fn(&super::overview::LayerReport) -> u64| {
        report
            .layers
            .iter()
            .map(|(name, layer)| (format!(r#"{{layer="{name}"}}"#), value(layer) as f64))
            .collect()
    };
    family(
        "layer_healthy",
        "gauge",
        "Whether the layer has reported lately.",
        by_layer(|it| it.healthy.into()),
    );
    family(
        "layer_errors",
        "gauge",
        "Lasting errors, such as of a fetch or of storage, that the layer is waiting out.",
        by_layer(|it| it.errors as u64),
    );
    family("lag_records", "gauge", "Input that the layer has not taken in.", by_layer(|it| it.lag));
    family(
        "broadcast_sent_bytes_total",
        "counter",
        "Bytes of blocks that process 0 sent.",
        by_layer(|it| it.broadcast.bytes_sent),
    );
    family(
        "broadcast_live_variables",
        "gauge",
        "Variables that process 0 holds.",
        by_layer(|it| it.broadcast.live_variables),
    );
    family(
        "broadcast_damaged_blocks_total",
        "counter",
        "Blocks that process 0 fetched again.",
        by_layer(|it| it.broadcast.damaged_blocks),
    );

    let by_generation = |value: fn(&super::overview::QualityReport) -> f64| {
        let labels = |it: &super::overview::QualityReport| {
            format!(r#"{{generation="{}",metric="{}"}}"#, it.generation, it.metric)
        };
        report.quality.iter().map(|it| (labels(it), value(it))).collect()
    };
    family(
        "live_quality",
        "gauge",
        "The mean score of events before they were learnt.",
        by_generation(|it| it.value),
    );
    family(
        "live_quality_samples",
        "gauge",
        "The events behind that mean.",
        by_generation(|it| it.samples as f64),
    );

    let answers =
        serving.meters.answers.lock().clone().into_iter().map(|((endpoint, status), count)| {
            let endpoint = endpoint.map(|endpoint| &serving.endpoints()[endpoint]);
            let (method, route) = endpoint.map_or(("", "other"), |it| (it.method.name(), it.path));
            (format!(r#"{{method="{method}",route="{route}",status="{status}"}}"#), count as f64)
        });
    family("http_requests_total", "counter", "Requests answered.", answers.collect());

    let latencies = report.latency.iter().flat_map(|(of, times)| {
        let quantiles = [
            (0.5, times.p50_ms),
            (0.9, times.p90_ms),
            (0.99, times.p99_ms),
            (0.999, times.p999_ms),
        ];
        let quantiles =
            quantiles.map(|(at, ms)| (format!(r#"{{of="{of}",quantile="{at}"}}"#), ms / 1e3));
        let count = times.count as f64;
        let totals = [("_sum", times.mean_ms * count / 1e3), ("_count", count)];
        quantiles
            .into_iter()
            .chain(totals.map(|(name, value)| (format!(r#"{name}{{of="{of}"}}"#), value)))
    });
    family(
        "latency_seconds",
        "summary",
        "Requests, events, steps and stages since each layer's start.",
        latencies.collect(),
    );
    let durations = report.buckets.iter().flat_map(|(of, counts)| {
        let times = report.latency.get(of).copied().unwrap_or_default();
        let count = times.count as f64;
        let bounds =
            BUCKET_BOUNDS.iter().zip(counts).map(|(le, &within)| (le.to_string(), within as f64));
        let buckets = bounds.chain([("+Inf".to_owned(), count)]);
        let totals = [("_sum", times.mean_ms * count / 1e3), ("_count", count)];
        buckets
            .map(move |(le, within)| (format!(r#"_bucket{{of="{of}",le="{le}"}}"#), within))
            .chain(totals.map(|(name, value)| (format!(r#"{name}{{of="{of}"}}"#), value)))
    });
    family(
        "duration_seconds",
        "histogram",
        "Requests, events, steps and stages, for rates over any span.",
        durations.collect(),
    );
    text
}
