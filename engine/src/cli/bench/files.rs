//! What a benchmark leaves behind: an HdrHistogram log and a plot of percentiles.

use std::path::Path;
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use plotters::prelude::*;

use crate::error::{Error, Result};
use crate::latency::Latency;

/// What is timed. A write waits until the answers reflect it.
pub(super) const KINDS: [&str; 2] = ["request", "event to answer"];
const COLOURS: [RGBColor; 2] = [RGBColor(0x1f, 0x6f, 0x8b), RGBColor(0xc2, 0x57, 0x1a)];
const FONT: (&str, u32) = ("sans-serif", 16);
/// The bottom of the plot.
const LEAST_MICROS: f64 = 10.0;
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

/// Latency by percentile, with both axes logarithmic.
pub(super) fn write_plot(path: &Path, latencies: &[Latency; 2]) -> Result<()> {
    let mut svg = String::new();
    let drawn = draw(&mut svg, latencies).map_err(std::io::Error::other);
    drawn.and_then(|()| std::fs::write(path, svg)).map_err(Error::file("write", path))
}

fn draw(
    svg: &mut String,
    latencies: &[Latency; 2],
) -> std::result::Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let longest = latencies.iter().map(|latency| latency.0.max()).max().unwrap_or(0).max(100);
    let top_micros = 10_f64.powf((longest as f64).log10().ceil());
    let area = SVGBackend::with_string(svg, (720, 370)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(25)
        .x_label_area_size(25)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..NINES, (LEAST_MICROS..top_micros).log_scale())?;
    chart
        .configure_mesh()
        .x_labels(NINES as usize + 1)
        .x_label_formatter(&|&nines| format!("{}%", (quantile(nines) * 1e4).round() / 100.0))
        .y_label_formatter(&|micros| format!("{} ms", micros.round() / 1e3))
        .max_light_lines(0)
        .label_style(FONT)
        .draw()?;
    for ((latency, kind), colour) in latencies.iter().zip(KINDS).zip(COLOURS) {
        if latency.0.is_empty() {
            continue;
        }
        let points = (0..=200).map(|step| NINES * f64::from(step) / 200.0).map(|nines| {
            (nines, (latency.0.value_at_quantile(quantile(nines)) as f64).max(LEAST_MICROS))
        });
        let style = colour.stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points, style))?;
        line.label(kind).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let position = SeriesLabelPosition::UpperLeft;
    chart.configure_series_labels().position(position).label_font(FONT).draw()?;
    area.present()
}

/// 0.9 for one nine, 0.99 for two.
fn quantile(nines: f64) -> f64 {
    1.0 - 0.1_f64.powf(nines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plot_labels_its_axes_and_only_the_kinds_that_were_measured() {
        for longest in [None, Some(0), Some(25_000), Some(1 << 35)] {
            let (mut latencies, mut svg) = (<[Latency; 2]>::default(), String::new());
            latencies[0].0.record_n(longest.unwrap_or(0), longest.is_some().into()).unwrap();
            draw(&mut svg, &latencies).unwrap();
            let has = |text: &str| svg.lines().any(|line| line == text);
            assert!(["0%", "90%", "99%", "99.9%", "99.99%"].into_iter().all(has), "{svg}");
            assert!(svg.contains(" ms\n") && !has(KINDS[1]), "{svg}");
            assert_eq!(has(KINDS[0]), longest.is_some());
        }
    }
}
