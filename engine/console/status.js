// Health, charts, drift, generations and the records set aside.

import { el, figure, form, get, quiet, session, table, write } from "./kit.js";

const POINTS = 120;
const DRIFT_COLUMNS = 30;
const byId = (id) => document.getElementById(id);
const history = new Map();
let last = null;
let listed = "";
let drifted = "";

function chart(title, unit, values) {
  const points = history.get(title) ?? [];
  history.set(title, [...points.slice(1 - POINTS), values]);
  const all = history.get(title);
  const top = Math.max(...all.flat().filter((value) => value != null), 1e-9);
  // Until the window has filled, the line stretches over the whole width.
  const place = (value, at) => `${(100 * at) / Math.max(all.length - 1, 1)},${38 - (35 * value) / top}`;
  const line = (_, nth) => el("polyline", { points: all.flatMap((them, at) => (them[nth] == null ? [] : place(them[nth], at))).join(" ") });
  const now = values[0] == null ? "no data yet" : `${values.map(figure).join(" / ")} ${unit}`;
  const plot = el("svg", { class: "chart", viewBox: "0 0 100 40", preserveAspectRatio: "none", "aria-hidden": true }, values.map(line));
  return el("div", { class: "tile" }, el("span", { class: "quiet" }, title), el("b", {}, now), plot);
}

function showHealth(status) {
  const tile = ([name, { healthy, lag }]) =>
    el("div", { class: "tile" }, el("span", { class: "quiet" }, name), el("b", { class: healthy ? "good" : "bad" }, healthy ? "healthy" : "silent"),
      `${figure(lag)} records ${name === "batch" ? "since the last build" : "behind"}`);
  byId("layers").replaceChildren(...Object.entries(status.layers).map(tile));

  const now = performance.now();
  const rate = last ? Math.max(0, (1000 * (status.records - last.records)) / (now - last.at)) : 0;
  last = { records: status.records, at: now };
  const percentiles = (name) => {
    const { count, p50_ms, p99_ms } = status.recent_latency[name];
    return count ? [p50_ms, p99_ms] : [null, null];
  };
  const quality = status.quality.find((entry) => entry.generation === status.generation);
  const metric = quality ? quality.metric.replaceAll("_", " ") : "";
  byId("charts").replaceChildren(
    chart("events", "a second", [Math.round(rate)]),
    chart("requests, p50 / p99", "ms", percentiles("request")),
    chart("event to answer, p50 / p99", "ms", percentiles("event to answer")),
    chart("live quality", metric, [quality?.value]),
  );
}

function showDrift(drift) {
  byId("drift").hidden = !drift;
  // Drawing the same again would undo the reader's scrolling.
  const key = JSON.stringify(drift);
  if (!drift || key === drifted) return;
  drifted = key;
  if (drift.rows === 0) return byId("shifts").replaceChildren(quiet("No rows have come since this generation was built."));
  const percent = (share) => (share == null ? "" : `${figure(100 * share)}%`);
  const worst = [...drift.columns].sort((a, b) => Boolean(b.warning) - Boolean(a.warning) || b.shift - a.shift).slice(0, DRIFT_COLUMNS);
  const row = (it) => [it.name, it.shift.toFixed(2), percent(it.missing), percent(it.missing_in_generation), percent(it.unseen), el("span", { class: "bad" }, it.warning)];
  const more = worst.length < drift.columns.length ? ` These are the ${worst.length} columns that have changed most.` : "";
  byId("shifts").replaceChildren(
    quiet(`The latest ${figure(drift.rows)} rows against the generation's. A shift from 0.25 is large.${more}`),
    table(["column", "shift", "missing", "missing when built", "unseen categories", "warning"], worst.map(row)),
  );
}

function driftWarning(drift) {
  const names = (drift?.columns ?? []).filter((it) => it.warning).map((it) => it.name);
  const more = names.length > 5 ? ` and ${names.length - 5} more` : "";
  return names.length > 0 && `The input has drifted in ${names.slice(0, 5).join(", ")}${more}. Check its source, or build a new generation.`;
}

function figures(values) {
  const plain = Object.entries(values ?? {}).filter(([name, value]) => typeof value !== "object" && !["score", "note", "chosen_by", "has_learnt_test_rows"].includes(name));
  return plain.map(([name, value]) => `${name} ${figure(value)}`).join(", ");
}

/** A generation's scores, above those that others got on the same rows. */
function scores(evaluation) {
  const { baseline, served } = evaluation ?? {};
  const before = served?.has_learnt_test_rows ? "the one before, which had learnt these rows" : "the one before";
  const others = [["baseline", baseline], [before, served]].filter(([, values]) => values);
  const line = ([name, values]) => el("div", { class: "quiet" }, `${name}: ${figures(values)}`);
  return el("div", {}, figures(evaluation) || "unscored", others.map(line));
}

async function showLists(status) {
  // They are drawn again only when they change, which leaves the keyboard's focus where it is.
  const key = JSON.stringify([status.generation, status.held, status.last_build?.finished, status.rejected]);
  if (key === listed) return;
  const [generations, rejected] = await Promise.all([get("/admin/models"), get("/admin/rejected")]);
  listed = key;
  const act = (label, path) => el("button", { disabled: session.readOnly, click: () => write(path).catch(showOutage) }, label);
  const action = ({ id, state }) =>
    ({ kept: () => act("Roll back", `/admin/models/rollback?id=${id}`), held: () => act("Release", "/admin/models/release"), waiting: () => act("Serve to all", "/admin/models/release") })[state]?.() ?? "";
  const row = (it) => [it.id, it.state, new Date(it.created).toLocaleString(), it.records, figures(it.params), scores(it.evaluation), action(it)];
  const header = ["id", "state", "built", "records", "settings", "scores", "action"];
  byId("generations").replaceChildren(table(header, generations.reverse().map(row), "None has been built yet."));
  const causes = rejected.reverse().map(({ message, cause }) => [el("code", {}, message), cause]);
  byId("rejected").replaceChildren(table(["record", "cause"], causes, "None."));
}

export function showBuildButton() {
  const build = () => write("/admin/batch");
  byId("build").replaceChildren(form([], "Build now", build, { writes: true }), el("div", { id: "progress", class: "row quiet" }));
}

export function showStatus(status) {
  const served = status.generation ? `generation ${status.generation}${status.held ? ", held" : ""}` : "Oryx's model";
  byId("state").className = `pill ${status.ready ? "good" : "quiet"}`;
  byId("state").textContent = status.ready ? `${served} · ${figure(status.records)} records` : "no model yet";
  const { error, kept_back } = status.last_build ?? {};
  const problems = [...status.problems, driftWarning(status.drift), error && `The last build failed: ${error}`, kept_back && `The last build was kept back: ${kept_back}`];
  byId("problems").replaceChildren(...problems.filter(Boolean).map((text) => el("p", { class: "bad" }, text)));
  const { building, next_build } = status;
  const waiting = next_build ? `The next build is due at ${new Date(next_build).toLocaleString()}.` : "The next build waits for new input.";
  byId("progress").replaceChildren(...(building ? [el("progress", { value: building.progress, "aria-label": "Build" }), building.stage] : [waiting]));
  showHealth(status);
  showDrift(status.drift);
  return showLists(status);
}

export function showOutage(error) {
  byId("state").className = "pill bad";
  byId("state").textContent = "no status";
  byId("problems").replaceChildren(el("p", { class: "bad" }, error.message));
}
