// The report of each experiment.

import { el, failure, figure, form, get, quiet, segment, table, write } from "./kit.js";

const INTERVAL_MS = 5000;
const percent = (share) => (share == null ? "" : `${figure(100 * share)}%`);
const signed = (share) => (share > 0 ? "+" : "") + percent(share);

function interval(ends) {
  if (!ends) return "";
  return ends[1] == null ? `${signed(ends[0])} or more` : ends.map(signed).join(" to ");
}

function report({ name, started, stopped, arms, decided, verdict, warnings }, refresh) {
  const when = (time) => new Date(time).toLocaleString();
  const row = (arm) => [arm.name, arm.users, arm.converted, arm.converted_on_shown, percent(arm.conversion), signed(arm.lift), interval(arm.lift_interval)];
  const stop = () => write(`/admin/experiments/${segment(name)}/stop`).then(refresh);
  return el("div", {},
    el("h3", {}, name),
    quiet(`From ${when(started)}${stopped ? ` to ${when(stopped)}` : ", still running"}.`),
    table(["arm", "users", "converted", "on a shown item", "conversion", "lift", "95% interval"], arms.map(row)),
    el("p", { class: decided && "good" }, verdict),
    warnings.map((warning) => el("p", { class: "bad" }, `Warning: ${warning}.`)),
    !stopped && form([], "Stop", stop, { writes: true }));
}

export function keepExperiments(place) {
  let shown;
  const refresh = async () => {
    const reports = await get("/admin/experiments");
    // Drawing the same again would undo the reader's scrolling and focus.
    const key = JSON.stringify(reports);
    if (key === shown) return;
    shown = key;
    place.replaceChildren(...(reports.length ? reports.map((it) => report(it, refresh)) : [quiet("None has been started.")]));
  };
  const tick = async () => {
    await refresh().catch((error) => {
      shown = null;
      place.replaceChildren(failure(error));
    });
    setTimeout(tick, INTERVAL_MS);
  };
  tick();
}
