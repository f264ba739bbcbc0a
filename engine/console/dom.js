// Elements. Text only ever enters a page as text.

import { figure } from "./format.js";

const SVG_TAGS = ["svg", "circle", "line", "path", "polyline", "text"];
/** A text longer than this may break into lines in a table. */
const LONG_TEXT = 24;

export const byId = (id) => document.getElementById(id);

export function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child != null && child !== false));
  return node;
}

export const quiet = (text) => el("p", { class: "quiet" }, text);
export const titled = (title, ...content) => el("div", {}, el("h3", {}, title), ...content);

/** A row is a list of cells, and may have `changed` set. One that is too wide scrolls. */
export function table(header, rows, empty) {
  if (rows.length === 0) return quiet(empty);
  const cell = (value) => {
    const content = value instanceof Node ? value : figure(value);
    return el("td", { class: (content.textContent ?? content).length > LONG_TEXT && "long" }, content);
  };
  const head = el("tr", {}, header.map((name) => el("th", { scope: "col" }, name)));
  const body = rows.map((row) => el("tr", { class: row.changed && "changed" }, row.map(cell)));
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

export function bar(share) {
  const fill = el("div");
  fill.style.width = `${100 * Math.min(1, Math.max(0, share || 0))}%`;
  return el("div", { class: "bar" }, fill);
}

/** Replaces the content of `place`, and keeps the reader's focus and scrolling. The same content is left alone. */
export function draw(place, ...content) {
  const fresh = el("div", {}, ...content).childNodes;
  if (fresh.length === place.childNodes.length && [...fresh].every((node, at) => node.isEqualNode(place.childNodes[at]))) return;
  const nameOf = (node) => node.ariaLabel ?? node.textContent;
  const focused = place.contains(document.activeElement) && nameOf(document.activeElement);
  const offsets = Array.from(place.querySelectorAll(".scroll"), (box) => [box.scrollLeft, box.scrollTop]);
  place.replaceChildren(...fresh);
  place.querySelectorAll(".scroll").forEach((box, at) => offsets[at] && box.scrollTo(...offsets[at]));
  [...place.querySelectorAll("button")].find((button) => nameOf(button) === focused)?.focus({ preventScroll: true });
}

/** Shows or hides a section, with its link. */
export function offer(id, isOffered) {
  byId(id).hidden = document.querySelector(`nav [href="#${id}"]`).hidden = !isOffered;
}
