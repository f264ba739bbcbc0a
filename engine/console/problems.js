// The state in the header, and what is wrong.

import { byId, draw, el } from "./dom.js";
import { count, when } from "./format.js";

/** After this, only the layer's tile tells of a restart. */
const RECENT_MS = 15 * 60_000;
const NAMED_COLUMNS = 5;

function showState(text, mood) {
  Object.assign(byId("state"), { textContent: text, className: `pill ${mood}` });
}

function driftWarning(drift) {
  const names = (drift?.columns ?? []).filter((it) => it.warning).map((it) => it.name);
  const more = names.length > NAMED_COLUMNS ? ` and ${names.length - NAMED_COLUMNS} more` : "";
  return names.length > 0 && `The input has drifted in ${names.slice(0, NAMED_COLUMNS).join(", ")}${more}. Check its source, or build a new generation.`;
}

const restartWarning = ([name, { last_restart: last }]) =>
  last && Date.now() - new Date(last.time) < RECENT_MS && `The ${name} layer was restarted at ${when(last.time)}: ${last.cause}.`;

export function showProblems(status) {
  const { error, kept_back } = status.last_build ?? {};
  const problems = [
    ...(status.problems ?? []),
    ...Object.entries(status.layers ?? {}).map(restartWarning),
    driftWarning(status.drift),
    error && `The last build failed: ${error}`,
    kept_back && `The last build was kept back: ${kept_back}`,
  ].filter(Boolean);
  draw(byId("problems"), problems.map((text) => el("p", { class: "bad" }, text)));
  draw(byId("outage"));
  const served = status.generation ? `generation ${status.generation}${status.held ? ", held" : ""}` : "Oryx's model";
  if (status.ready) showState(`${served} · ${count(status.records, "record")}`, "good");
  else showState(status.awaits_file ? "waiting for a file" : "no model yet", "quiet");
}

export function showOutage(error, retry) {
  const stale = document.body.dataset.screen === "all" ? " What you see may be out of date." : "";
  draw(byId("outage"), el("p", { class: "bad" }, el("span", {}, error.message + stale), el("button", { click: retry }, "Retry")));
  showState("no answer", "bad");
}

export function showLocked() {
  ["outage", "problems"].forEach((id) => draw(byId(id)));
  showState("locked", "quiet");
}
