// A tile for each layer, and charts of the last two minutes.

import { byId, draw, el } from "./dom.js";
import { brief, count, when, words } from "./format.js";

const LAYERS = ["batch", "speed", "serving"];
const POINTS = 120;
/** By title, a chart's values at each poll. */
const history = new Map();
let last = null;

const tile = (title, headline, ...rest) => el("div", { class: "tile" }, el("span", { class: "quiet" }, title), headline, ...rest);

function layer(name, { healthy, lag, restarts, last_restart: restart }) {
  return tile(name, el("b", { class: healthy ? "good" : "bad" }, healthy ? "healthy" : "silent"),
    `${count(lag, "record")} ${name === "batch" ? "since the last build" : "behind"}`,
    restart && el("div", { class: "bad" }, `${count(restarts, "restart")}, the last at ${when(restart.time)}: ${restart.cause}`));
}

function chart(title, unit, values) {
  const all = [...(history.get(title) ?? []).slice(1 - POINTS), values];
  history.set(title, all);
  const top = Math.max(...all.flat().filter((value) => value != null), 1e-9);
  // Until the window has filled, the line stretches over the whole width.
  const place = (value, at) => `${(100 * at) / Math.max(all.length - 1, 1)},${38 - (35 * value) / top}`;
  const line = (_, nth) => el("polyline", { points: all.flatMap((them, at) => (them[nth] == null ? [] : place(them[nth], at))).join(" ") });
  const now = values[0] == null ? "no data yet" : `${values.map(brief).join(" / ")} ${unit}`;
  return tile(title, el("b", {}, now), el("svg", { class: "chart", viewBox: "0 0 100 40", preserveAspectRatio: "none", "aria-hidden": true }, values.map(line)));
}

export function showHealth(status) {
  const now = performance.now();
  const rate = last ? Math.max(0, (1000 * (status.records - last.records)) / (now - last.at)) : 0;
  last = { records: status.records, at: now };
  const percentiles = (name) => {
    const { count, p50_ms, p99_ms } = status.recent_latency[name];
    return count ? [p50_ms, p99_ms] : [null, null];
  };
  const quality = status.quality.find((entry) => entry.generation === status.generation);
  draw(byId("layers"), LAYERS.map((name) => layer(name, status.layers[name])));
  draw(byId("charts"),
    chart("events", "a second", [Math.round(rate)]),
    chart("requests, p50 / p99", "ms", percentiles("request")),
    chart("event to answer, p50 / p99", "ms", percentiles("event to answer")),
    chart("live quality", words(quality?.metric ?? ""), [quality?.value]));
}

export function showNoHealth() {
  last = null;
  draw(byId("layers"), LAYERS.map((name) => tile(name, el("b", { class: "bad" }, "unknown"), "no status has come")));
  byId("charts").querySelectorAll("b").forEach((value) => (value.textContent = "unknown"));
}
