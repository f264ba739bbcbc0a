// The centres on two chosen columns, each as large as its cluster.

import { el, field, figure, fill, form, get, table, write } from "./kit.js";

function plot(clusters, columns, axes) {
  const scale = (axis, from, to) => {
    const values = clusters.map(({ center }) => center[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return { low, high, at: (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5) };
  };
  const [x, y] = [scale(axes[0], 60, 440), scale(axes[1], 240, 66)];
  const largest = Math.max(...clusters.map(({ size }) => size), 1);
  const marker = ({ id, size, center }) => {
    const [cx, cy] = [x.at(center[axes[0]]), y.at(center[axes[1]])];
    const r = 5 + (Math.sqrt(size / largest) * 70) / Math.sqrt(clusters.length + 2);
    return [el("circle", { cx, cy, r }), el("text", { x: cx, y: cy + 4, "text-anchor": "middle" }, String(id))];
  };
  const label = (axis, { low, high }) => `${columns[axis]}: ${figure(low)} to ${figure(high)}`;
  return el("svg", { class: "plot", viewBox: "0 0 500 300", role: "img", "aria-label": "The clusters' centres" },
    clusters.flatMap(marker),
    el("text", { x: 492, y: 292, "text-anchor": "end" }, `${label(axes[0], x)} →`),
    el("text", { x: 8, y: 18 }, `↑ ${label(axes[1], y)}`));
}

export default function panel(place, summary) {
  const columns = summary.fields.schema.filter(({ kind }) => kind !== "ignored").map(({ name }) => name);
  const [picture, list] = [el("div"), el("div", { id: "clusters" })];
  const axes = ["Across", "Up"].map((label) => field(label, { options: columns, change: refresh }));
  axes[1].input.selectedIndex = Math.min(1, columns.length - 1);
  const row = field("A row with every column", { value: summary.events[0], wide: true, required: true });

  function refresh() {
    const chosen = axes.map(({ input }) => input.selectedIndex);
    return fill(picture, async () => {
      const clusters = await get("/clusters");
      const rows = clusters.slice(0, 50).map(({ id, size, center }) => [id, size, ...chosen.map((axis) => center[axis])]);
      list.replaceChildren(table(["cluster", "size", ...chosen.map((axis) => columns[axis])], rows));
      return plot(clusters, columns, chosen);
    });
  }

  const add = form([row], "Add point", () => write("/add", row.input.value).then(refresh), { writes: true });
  place.append(el("div", { class: "columns" }, el("div", {}, el("div", { class: "row" }, axes), picture), el("div", {}, add, list)));
  return refresh;
}
