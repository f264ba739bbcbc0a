// The centres on two chosen columns, each as large as its cluster, and what sets each apart.

import { el, field, figure, fill, form, get, quiet, segment, table, write } from "./kit.js";

const SHOWN = 50;
// A difference of fewer standard deviations than this goes unmentioned.
const NOTABLE = 0.2;

function plot(clusters, axes) {
  const scale = (axis, from, to) => {
    const values = clusters.map(axis.value);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const at = (cluster) => from + (to - from) * (high > low ? (axis.value(cluster) - low) / (high - low) : 0.5);
    return { at, label: `${axis.name}: ${figure(low)} to ${figure(high)}` };
  };
  const [x, y] = [scale(axes[0], 60, 440), scale(axes[1], 240, 66)];
  const largest = Math.max(...clusters.map(({ size }) => size), 1);
  const marker = (cluster) => {
    const [cx, cy] = [x.at(cluster), y.at(cluster)];
    const r = 5 + (Math.sqrt(cluster.size / largest) * 70) / Math.sqrt(clusters.length + 2);
    return [el("circle", { cx, cy, r }), el("text", { x: cx, y: cy + 4, "text-anchor": "middle" }, String(cluster.id))];
  };
  return el("svg", { class: "plot", viewBox: "0 0 500 300", role: "img", "aria-label": "The clusters' centres" },
    clusters.flatMap(marker),
    el("text", { x: 492, y: 292, "text-anchor": "end" }, `${x.label} →`),
    el("text", { x: 8, y: 18 }, `↑ ${y.label}`));
}

/** What can be plotted: each numeric column that the model has, and each category's share. */
function axesOf(schema, { center, categories = {} }) {
  const withParts = ({ name, date_parts: parts = [] }) => [name, ...parts];
  const numeric = schema.filter(({ kind }) => kind === "numeric").flatMap(withParts).slice(0, center.length);
  const shares = Object.entries(categories).flatMap(([column, all]) => Object.keys(all).map((category) => (
    { name: `${column}=${category}`, value: (cluster) => cluster.categories[column][category] })));
  return [...numeric.map((name, at) => ({ name, value: (cluster) => cluster.center[at] })), ...shares];
}

const percent = (share) => `${figure(100 * Math.abs(share))}%`;

function contrast({ name, category, value, overall, difference }) {
  return el("div", {}, category == null
    ? `${difference > 0 ? "High" : "Low"} ${name}: ${figure(value)} against ${figure(overall)} (${figure(Math.abs(difference))} sd)`
    : `${name} is ${category}: ${percent(value)} against ${percent(overall)}`);
}

async function segments() {
  const rows = (await get("/segments?howMany=3")).slice(0, SHOWN).map(({ id, share, columns }) => {
    const notable = columns.filter(({ difference }) => Math.abs(difference) >= NOTABLE);
    return [id, percent(share), el("div", {}, notable.length ? notable.map(contrast) : "Nothing: it is near the mean of all rows")];
  });
  return table(["cluster", "of all rows", "what sets it apart"], rows);
}

export default function panel(place, summary) {
  const [picture, list, apart] = [el("div"), el("div", { id: "clusters" }), el("div", { id: "segments" })];
  const pickers = ["Across", "Up"].map((label) => field(label, { options: [], change: refresh }));
  const row = field("A row with every column", { value: summary.events[0], wide: true, required: true });

  function choose(axes) {
    return pickers.map(({ input }, nth) => {
      const names = axes.map(({ name }) => name);
      if (names.join("\n") !== Array.from(input.options, ({ value }) => value).join("\n")) {
        const kept = names.indexOf(input.value);
        input.replaceChildren(...names.map((name) => el("option", { value: name }, name)));
        input.selectedIndex = kept >= 0 ? kept : Math.min(nth, names.length - 1);
      }
      return axes[input.selectedIndex];
    });
  }

  function refresh() {
    const centres = fill(picture, async () => {
      const clusters = await get("/clusters");
      const axes = choose(axesOf(summary.fields.schema, clusters[0]));
      const rows = clusters.slice(0, SHOWN).map((it) => [it.id, it.size, ...axes.map((axis) => axis.value(it))]);
      list.replaceChildren(table(["cluster", "size", ...axes.map(({ name }) => name)], rows));
      return plot(clusters, axes);
    });
    return Promise.all([centres, fill(apart, () => segments().catch((error) => quiet(error.message)))]);
  }

  const add = form([row], "Add point", () => write("/add", row.input.value).then(refresh).then(() => ""), { writes: true });
  const check = form([], "Check distance", async () => {
    const [id, percentile] = await Promise.all(["assign", "percentile"].map((route) => get(`/${route}/${segment(row.input.value)}`)));
    return `Cluster ${id}, and farther from its centre than ${Number(percentile.toFixed(3))}% of the training rows are from theirs`;
  });
  const left = el("div", {}, el("div", { class: "row" }, pickers), picture);
  place.append(el("div", { class: "columns" }, left, el("div", {}, add, check, list)), apart);
  return refresh;
}
