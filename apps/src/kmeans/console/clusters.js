// The clusters as tables.

import { el, figure, percent, precise, quiet, table } from "./kit.js";

const SHOWN = 50;
const SHOWN_COLUMNS = 200;
const SHOWN_CONTRASTS = 3;
/** A difference of fewer standard deviations than this goes unmentioned. */
const NOTABLE = 0.2;

const largest = (clusters) => clusters.toSorted((a, b) => b.size - a.size).slice(0, SHOWN);
const cut = (all, shown, noun) => all.length > shown && quiet(`These are ${shown} of ${figure(all.length)} ${noun}.`);

export const commonest = (shares) => Object.entries(shares).reduce((best, it) => (it[1] > best[1] ? it : best), ["", 0])[0];

function contrast({ name, category, value, overall, difference }) {
  return el("li", {}, category == null
    ? `${difference > 0 ? "High" : "Low"} ${name}: ${figure(value)} against ${figure(overall)}`
    : `${name} is ${category}: ${percent(value)} against ${percent(overall)}`);
}

export function differences(segments) {
  const row = ({ id, share, columns }) => {
    const notable = columns.slice(0, SHOWN_CONTRASTS).filter(({ difference }) => Math.abs(difference) >= NOTABLE);
    return [String(id), percent(share), notable.length > 0 ? el("ul", {}, notable.map(contrast)) : "Nothing: it is near the mean of all rows"];
  };
  return [
    table(["cluster", "share", "against all rows"], largest(segments).map(row), "This model does not keep its rows' spread; a build adds it."),
    cut(segments, SHOWN, "clusters"),
  ];
}

/** The first of `axes` are the numeric columns. */
export function centres(clusters, axes) {
  const means = axes.slice(0, clusters[0].center.length).map(({ name, of }) => [name, (it) => precise(of(it))]);
  const modes = Object.keys(clusters[0].categories ?? {}).map((name) => [name, (it) => commonest(it.categories[name])]);
  const all = [...means, ...modes];
  const columns = all.slice(0, SHOWN_COLUMNS);
  const row = (cluster) => [String(cluster.id), cluster.size, ...columns.map(([, cell]) => cell(cluster))];
  return [
    table(["cluster", "rows", ...columns.map(([name]) => name)], largest(clusters).map(row)),
    cut(clusters, SHOWN, "clusters"),
    cut(all, SHOWN_COLUMNS, "columns"),
  ];
}
