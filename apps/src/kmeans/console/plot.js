// The centres on two axes, each as large as its cluster, and a point that was assigned.

import { el, figure } from "./kit.js";

const [WIDTH, HEIGHT] = [440, 320];
const FRAME = { left: 8, right: WIDTH - 8, top: 24, bottom: HEIGHT - 38 };
/** Room for the largest circle. */
const MARGIN = 38;

function scale(values, from, to) {
  const known = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  return { ends: [...new Set([low, high])], at: (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5) };
}

const label = (text, x, y, anchor) => el("text", { x, y, "text-anchor": anchor }, text);

/** `point` has a row's `values` and the `id` of its cluster. */
export function plot(clusters, [across, up], point) {
  const { left, right, top, bottom } = FRAME;
  const own = [across, up].map((axis) => (point ? axis.ofRow(point.values) : NaN));
  const x = scale([...clusters.map(across.of), own[0]], left + 2 * MARGIN, right - MARGIN);
  const y = scale([...clusters.map(up.of), own[1]], bottom - MARGIN, top + MARGIN);
  const largest = Math.max(...clusters.map(({ size }) => size), 1);
  const centre = (cluster) => {
    const [cx, cy] = [x.at(across.of(cluster)), y.at(up.of(cluster))];
    const r = 8 + (Math.sqrt(cluster.size / largest) * 50) / Math.sqrt(clusters.length + 2);
    return [el("circle", { cx, cy, r, class: cluster.id === point?.id && "chosen" }), label(String(cluster.id), cx, cy + 4, "middle")];
  };
  return el("svg", { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `The centres by ${across.name} and ${up.name}` },
    x.ends.map((end) => [el("line", { x1: x.at(end), x2: x.at(end), y1: top, y2: bottom }), label(figure(end), x.at(end), bottom + 14, "middle")]),
    y.ends.map((end) => [el("line", { x1: left, x2: right, y1: y.at(end), y2: y.at(end) }), label(figure(end), left, y.at(end) - 4, "start")]),
    clusters.map(centre),
    own.every(Number.isFinite) && el("path", { d: `M${x.at(own[0])} ${y.at(own[1])}m-6 -6l12 12m0 -12l-12 12` }),
    label(`${across.name} →`, right, HEIGHT - 6, "end"),
    label(`↑ ${up.name}`, left, 14, "start"));
}
