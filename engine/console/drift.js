// The latest rows against the generation's, by column.

import { byId, draw, el, offer, quiet, table } from "./dom.js";
import { count, percent } from "./format.js";

const SHOWN = 30;

export function showDrift({ drift }) {
  offer("drift", drift);
  if (!drift) return;
  if (drift.rows === 0) return draw(byId("shifts"), quiet("No rows have come since this generation was built."));
  const worst = [...drift.columns].sort((a, b) => Boolean(b.warning) - Boolean(a.warning) || b.shift - a.shift).slice(0, SHOWN);
  const row = (it) => [it.name, it.shift.toFixed(2), percent(it.missing), percent(it.missing_in_generation), percent(it.unseen), el("span", { class: "bad" }, it.warning)];
  const more = worst.length < drift.columns.length ? ` These are the ${worst.length} columns that have changed most.` : "";
  draw(byId("shifts"),
    quiet(`The latest ${count(drift.rows, "row")} against the generation's. A shift from 0.25 is large.${more}`),
    table(["column", "shift", "missing", "missing when built", "unseen categories", "warning"], worst.map(row)));
}
