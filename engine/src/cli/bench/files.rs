//! What a benchmark leaves behind: an HdrHistogram log and a plot of percentiles.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::KINDS;
use crate::error::{Error, Result};
use crate::latency::Latency;

const COLOURS: [&str; 2] = ["#1f6f8b", "#c2571a"];
/// The plot reaches the percentile with this many nines.
const NINES: f64 = 4.0;

/// One tagged interval for each kind of request, in microseconds.
pub(super) fn write_log(
    path: &Path,
    began: SystemTime,
    length: Duration,
    latencies: &[Latency; 2],
) -> Result<()> {
    let write = || {
        let (mut bytes, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
        let mut builder = IntervalLogWriterBuilder::new();
        builder
            .add_comment("[Histogram log format version 1.3]")
            .add_comment("Values are microseconds.");
        let mut log = builder
            .with_start_time(began)
            .with_max_value_divisor(1e3)
            .begin_log_with(&mut bytes, &mut serializer)?;
        for (kind, latency) in
            KINDS.iter().zip(latencies).filter(|(_, latency)| !latency.0.is_empty())
        {
            // Tools read untagged intervals unless told otherwise, so requests have no tag.
            let tag = (*kind != KINDS[0]).then(|| kind.replace(' ', "-"));
            let written = log.write_histogram(
                &latency.0,
                Duration::ZERO,
                length,
                tag.as_deref().and_then(Tag::new),
            );
            written.map_err(|error| std::io::Error::other(error.to_string()))?;
        }
        std::fs::write(path, bytes)
    };
    write().map_err(Error::file("write", path))
}

pub(super) fn write_plot(path: &Path, latencies: &[Latency; 2]) -> Result<()> {
    let top = latencies.iter().map(|latency| latency.0.max()).max().unwrap_or(0).max(100) as f64;
    let decades = top.log10().ceil() - 1.0;
    let x = |nines: f64| 70.0 + 620.0 * nines / NINES;
    let y = |micros: f64| 330.0 - 290.0 * (micros.max(10.0).log10() - 1.0) / decades;
    let mut svg = String::from(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 370" font-family="sans-serif" font-size="13"><rect width="720" height="370" fill="#fff"/>"##,
    );
    for (nines, label) in (0..).zip(["0%", "90%", "99%", "99.9%", "99.99%"]) {
        let x = x(f64::from(nines));
        _ = write!(
            svg,
            r##"<path d="M{x} 40V330" stroke="#ddd"/><text x="{x}" y="352" text-anchor="middle">{label}</text>"##
        );
    }
    for micros in (1..=decades as i32 + 1).map(|power| 10_f64.powi(power)) {
        let (y, ms) = (y(micros), micros / 1e3);
        _ = write!(
            svg,
            r##"<path d="M70 {y:.1}H690" stroke="#ddd"/><text x="64" y="{y:.1}" text-anchor="end">{ms} ms</text>"##
        );
    }
    for (at, latency) in latencies.iter().enumerate().filter(|(_, latency)| !latency.0.is_empty()) {
        let point = |step: i32| {
            let nines = NINES * f64::from(step) / 200.0;
            format!(
                "{:.1},{:.1} ",
                x(nines),
                y(latency.0.value_at_quantile(1.0 - 0.1_f64.powf(nines)) as f64)
            )
        };
        let (points, colour, left) =
            (String::from_iter((0..=200).map(point)), COLOURS[at], 70 + 120 * at);
        _ = write!(
            svg,
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        );
        _ = write!(svg, r#"<text x="{left}" y="24" fill="{colour}">{}</text>"#, KINDS[at]);
    }
    std::fs::write(path, svg + "</svg>\n").map_err(Error::file("write", path))
}
