//! `/metrics`, in Prometheus's text format. The only users' text in a label is a column's name.

use std::sync::atomic::Ordering::Relaxed;

use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType, Quantile,
    Summary,
};

use super::overview::{LayerReport, QualityReport, Report};
use super::service::Serving;
use crate::clock::now_ms;
use crate::deployment::Deployment;
use crate::http::Service;
use crate::latency::{BUCKET_BOUNDS, Buckets, Percentiles};
use crate::models::{Entry, Releases};
use crate::{ColumnDrift, Drift};

type Labels = Vec<(&'static str, String)>;

pub(super) fn text(serving: &Serving) -> String {
    let (report, mut families) = (serving.report(), Families::default());
    families.add_server(&report);
    let releases = serving.overview.lock().releases.clone();
    families.add_generations(&releases, report.generation);
    families.add_disks(&serving.deployment);
    families.add_layers(&report);
    families.add_quality(&report);
    report.drift.iter().for_each(|drift| families.add_drift(drift));
    let heavy = one(serving.throttle.heavy.load(Relaxed));
    families.counter("heavy_queries_total", "Queries that had to take their turn.", heavy);
    let answers = serving.meters.answers.lock().clone();
    let answers = answers.into_iter().map(|((endpoint, status), count)| {
        let endpoint = endpoint.map(|endpoint| &serving.endpoints()[endpoint]);
        let (method, route) = endpoint.map_or(("", "other"), |it| (it.method.name(), it.path));
        let status = status.to_string();
        (vec![("method", method.into()), ("route", route.into()), ("status", status)], count as f64)
    });
    families.counter("http_requests_total", "Requests answered.", answers);
    families.add_latencies(&report);
    TextEncoder.encode_to_string(&families.0).expect("every family has a name and a sample")
}

fn one(value: u64) -> [(Labels, f64); 1] {
    [(Labels::new(), value as f64)]
}

/// The values of one scrape. Most come from other processes, so there is no registry to count in.
#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Families {
    fn add_server(&mut self, report: &Report) {
        let has_failed = report.last_build.as_ref().is_some_and(|build| !build["error"].is_null());
        let (generation, problems) = (report.generation.unwrap_or(0), report.problems.len() as u64);
        self.gauge("ready", "Whether this server answers queries.", one(report.ready.into()));
        self.gauge("generation", "The served generation, or 0.", one(generation));
        self.gauge("last_build_failed", "Whether the last build failed.", one(has_failed.into()));
        self.counter("records_total", "Records accepted.", one(report.records));
        self.counter("rejected_records_total", "Records set aside.", one(report.rejected));
        let lost = one(report.lost_records);
        self.counter("lost_records_total", "Records that the broker dropped unread.", lost);
        self.gauge("problems", "Entries under `problems` in /admin/status.", one(problems));
        self.counter(
            "topic_rewinds_total",
            "Times that a topic went back or was replaced.",
            report
                .rewinds
                .iter()
                .map(|(&topic, &count)| (vec![("topic", topic.into())], count as f64)),
        );
    }

    fn add_generations(&mut self, releases: &Releases, served: Option<u64>) {
        let served = served.and_then(|id| releases.entry(id).ok());
        let age = |entry: &Entry| {
            (Labels::new(), (now_ms() - entry.coverage.created_ms).max(0) as f64 / 1e3)
        };
        self.gauge("generation_age_seconds", "The age of the served generation.", served.map(age));
        self.gauge(
            "newest_generation_age_seconds",
            "The age of the newest generation, which a rollback or a trial may keep waiting.",
            releases.entries.last().map(age),
        );
        let held = one(releases.held.into());
        self.gauge("generation_held", "Whether a rollback keeps new generations waiting.", held);
        self.gauge(
            "generation_score",
            "The served generation's score on held-out rows. Higher is better.",
            served.and_then(|entry| Some((Labels::new(), entry.evaluation.as_ref()?.score))),
        );
    }

    /// A folder in a bucket or on HDFS has no sample.
    fn add_disks(&mut self, deployment: &Deployment) {
        let free = deployment.folders().filter_map(|(name, store)| {
            Some((vec![("folder", name.into())], store.free_bytes()? as f64))
        });
        self.gauge("disk_free_bytes", "The room left on the disk of each folder.", free);
    }

    fn add_layers(&mut self, report: &Report) {
        let each = |value: fn(&LayerReport) -> u64| {
            let layers = report.layers.iter();
            layers.map(move |(&name, layer)| (vec![("layer", name.into())], value(layer) as f64))
        };
        let healthy = each(|it| it.healthy.into());
        self.gauge("layer_healthy", "Whether the layer has reported lately.", healthy);
        self.gauge(
            "layer_errors",
            "Lasting errors, such as of a fetch or of storage, that the layer is waiting out.",
            each(|it| it.errors as u64),
        );
        let restarts = each(|it| it.restarts.restarts);
        self.counter("layer_restarts_total", "Restarts by the supervisor.", restarts);
        self.gauge("lag_records", "Input that the layer has not taken in.", each(|it| it.lag));
        let sent = each(|it| it.broadcast.bytes_sent);
        self.counter("broadcast_sent_bytes_total", "Bytes of blocks that process 0 sent.", sent);
        let live = each(|it| it.broadcast.live_variables);
        self.gauge("broadcast_live_variables", "Variables that process 0 holds.", live);
        self.counter(
            "broadcast_damaged_blocks_total",
            "Blocks that process 0 fetched again.",
            each(|it| it.broadcast.damaged_blocks),
        );
    }

    fn add_quality(&mut self, report: &Report) {
        let each = |value: fn(&QualityReport) -> f64| {
            report.quality.iter().map(move |it| {
                let (generation, metric) = (it.generation.to_string(), it.metric.to_string());
                (vec![("generation", generation), ("metric", metric)], value(it))
            })
        };
        let means = each(|it| it.value);
        self.gauge("live_quality", "The mean score of events before they were learnt.", means);
        let counts = each(|it| it.samples as f64);
        self.gauge("live_quality_samples", "The events behind that mean.", counts);
    }

    fn add_drift(&mut self, drift: &Drift) {
        self.gauge("drift_rows", "The latest live rows, which are compared.", one(drift.rows));
        let mut each = |name, help, value: fn(&ColumnDrift) -> Option<f64>| {
            let sample = |it: &ColumnDrift| Some((vec![("column", it.name.clone())], value(it)?));
            self.gauge(name, help, drift.columns.iter().filter_map(sample));
        };
        each("drift_shift", "The population stability index of live rows.", |it| Some(it.shift));
        each("drift_missing_share", "Live rows that lack a value.", |it| Some(it.missing));
        each("drift_generation_missing_share", "The generation's rows that lack one.", |it| {
            Some(it.missing_in_generation)
        });
        each("drift_unseen_share", "Live rows with a category new to the model.", |it| it.unseen);
        each("drift_warning", "Whether a change is large and beyond chance.", |it| {
            Some(it.warning.is_some().into())
        });
    }

    fn add_latencies(&mut self, report: &Report) {
        let of = |name: &String| labelled(vec![("of", name.clone())]);
        self.add(
            "latency_seconds",
            MetricType::SUMMARY,
            "Requests, events, steps and stages since each layer's start.",
            report
                .latency
                .iter()
                .map(|(name, times)| with(of(name), Metric::set_summary, summary(times))),
        );
        let histograms = report.buckets.iter().map(|(name, counts)| {
            let times = report.latency.get(name).copied().unwrap_or_default();
            with(of(name), Metric::set_histogram, histogram(&times, counts))
        });
        let help = "Requests, events, steps and stages, for rates over any span.";
        self.add("duration_seconds", MetricType::HISTOGRAM, help, histograms);
    }

    fn gauge(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, f64)>) {
        let metrics = samples.into_iter().map(|(labels, value)| {
            let gauge = with(Gauge::default(), Gauge::set_value, value);
            with(labelled(labels), Metric::set_gauge, gauge)
        });
        self.add(name, MetricType::GAUGE, help, metrics);
    }

    fn counter(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        let metrics = samples.into_iter().map(|(labels, value)| {
            let counter = with(Counter::default(), Counter::set_value, value);
            with(labelled(labels), Metric::set_counter, counter)
        });
        self.add(name, MetricType::COUNTER, help, metrics);
    }

    /// The encoder refuses a family without samples, so that is left out.
    fn add(&mut self, name: &str, kind: MetricType, help: &str, all: impl Iterator<Item = Metric>) {
        let mut family = MetricFamily::default();
        family.set_name(format!("gemsbok_{name}"));
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(all.collect());
        if !family.get_metric().is_empty() {
            self.0.push(family);
        }
    }
}

/// Calls a setter within an expression.
fn with<T, V>(mut target: T, set: fn(&mut T, V), value: V) -> T {
    set(&mut target, value);
    target
}

fn labelled(labels: Labels) -> Metric {
    let pairs = labels.into_iter().map(|(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value);
        pair
    });
    Metric::from_label(pairs.collect())
}

fn total_seconds(times: &Percentiles) -> f64 {
    times.mean_ms * times.count as f64 / 1e3
}

fn summary(times: &Percentiles) -> Summary {
    let quantiles =
        [(0.5, times.p50_ms), (0.9, times.p90_ms), (0.99, times.p99_ms), (0.999, times.p999_ms)];
    let quantiles = quantiles.map(|(at, ms)| {
        let mut quantile = Quantile::default();
        quantile.set_quantile(at);
        quantile.set_value(ms / 1e3);
        quantile
    });
    let mut summary = Summary::default();
    summary.set_quantile(quantiles.into());
    summary.set_sample_sum(total_seconds(times));
    summary.set_sample_count(times.count);
    summary
}

fn histogram(times: &Percentiles, counts: &Buckets) -> Histogram {
    let buckets = BUCKET_BOUNDS.iter().zip(counts).map(|(&bound, &count)| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(count);
        bucket
    });
    let mut histogram = Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_sum(total_seconds(times));
    histogram.set_sample_count(times.count);
    histogram
}
