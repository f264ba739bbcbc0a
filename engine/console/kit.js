// What the console and the apps' panels are built from. Text only ever enters a page as text.

export const base = location.origin + location.pathname.replace(/\/[^/]*$/, "");
export const session = { readOnly: false, token: null };

const SVG_TAGS = ["svg", "circle", "polyline", "text"];

export function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

/** Resolves to the response's text. A refusal is thrown with the server's message and status. */
export async function send(path, { method = "GET", body, accept = "application/json" } = {}) {
  const headers = { accept };
  if (session.token) headers.authorization = `Bearer ${session.token}`;
  const response = await fetch(base + path, { method, body, headers }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const text = await response.text();
  const warning = response.headers.get("x-gemsbok-warning");
  if (response.ok) return text || (warning ? `Stored, with a warning: ${warning}` : "");
  throw Object.assign(new Error(text || response.statusText), { status: response.status });
}

export const get = async (path) => JSON.parse(await send(path));
export const write = (path, body, method = "POST") =>
  send(`${path}${path.includes("?") ? "&" : "?"}wait=true`, { method, body });
export const segment = encodeURIComponent;
export const quiet = (text) => el("p", { class: "quiet" }, text);
export const failure = (error) => el("p", { class: "bad" }, error.message);

export function figure(value) {
  if (typeof value !== "number") return String(value ?? "");
  const digits = Number.isInteger(value) || Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

/** A row is a list of cells, and may have `changed` set. */
export function table(header, rows, empty) {
  if (rows.length === 0) return quiet(empty);
  const cell = (value) => el("td", {}, value instanceof Node ? value : figure(value));
  const head = el("tr", {}, header.map((name) => el("th", { scope: "col" }, name)));
  const body = rows.map((row) => el("tr", { class: row.changed && "changed" }, row.map(cell)));
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

export function bar(share) {
  const fill = el("div");
  fill.style.width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return el("div", { class: "bar" }, fill);
}

export function field(label, { wide, tag = "input", options, ...attributes } = {}) {
  const input = options
    ? el("select", attributes, options.map((option) => el("option", { value: option }, option)))
    : el(tag, { type: tag === "input" && "text", ...attributes });
  return Object.assign(el("label", { class: wide && "wide" }, label, input), { input });
}

/** A form that shows its own progress and failure. One that `writes` is off on a read-only server. */
export function form(fields, action, submit, { writes = false } = {}) {
  const isOff = writes && session.readOnly;
  const button = el("button", { disabled: isOff, title: isOff && "This server is read-only" }, action);
  const note = el("span", { role: "status" });
  const run = async (event) => {
    event.preventDefault();
    note.replaceChildren(el("span", { class: "quiet" }, "Working…"));
    try {
      note.replaceChildren((await submit()) ?? "");
    } catch (error) {
      note.replaceChildren(el("span", { class: "bad" }, error.message));
    }
  };
  return el("form", { submit: run }, fields, button, note);
}

/** Fills `place` with what `render` resolves to, or with its failure. */
export async function fill(place, render) {
  place.replaceChildren(await render().catch(failure));
}

/** One row of CSV. */
export const csv = (values) =>
  values.map((value) => (/[,"\\]/.test(value) ? `"${value.replaceAll("\\", "\\\\").replaceAll('"', '""')}"` : value)).join(",");
