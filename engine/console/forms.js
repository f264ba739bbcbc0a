// Fields, forms and buttons. Each action runs once for a press, and its failure stays until it is dealt with.

import { mayRetry, session } from "./client.js";
import { byId, el } from "./dom.js";

/** Enter, pressed again within this time, is like a double click. */
const DOUBLE_PRESS_MS = 500;

let lists = 0;
let lastEnter = -Infinity;

function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}

// The first press may be done, and its list redrawn, before the second lands on the same item or on another.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && ignore(event), { capture: true });
addEventListener("keydown", (event) => {
  const isEnter = event.key === "Enter" && event.target.matches("button, input");
  if (isEnter && (event.repeat || event.timeStamp - lastEnter < DOUBLE_PRESS_MS)) ignore(event);
  lastEnter = isEnter ? event.timeStamp : -Infinity;
}, { capture: true });
addEventListener("input", () => (lastEnter = -Infinity));

const option = (value) => el("option", { value }, value);
const permission = (writes) => writes && session.readOnly && { disabled: true, title: "This server is read-only" };

/** With `options`, one of those is chosen. `suggestions` are found by typing, and other text is allowed. */
export function field(label, { wide, tag = "input", options, suggestions, ...attributes } = {}) {
  const list = suggestions && el("datalist", { id: `list-${++lists}` });
  const input = options
    ? el("select", attributes, options.map(option))
    : el(tag, { type: tag === "input" && "text", list: list?.id, autocomplete: "off", ...attributes });
  const suggest = (values) => list.replaceChildren(...values.map((value) => el("option", { value })));
  if (suggestions) suggest(suggestions);
  return Object.assign(el("label", { class: wide && "wide" }, el("span", {}, label), input, list), { input, suggest });
}

/** Runs `work` unless that of `control` is under way. It is not disabled, which would lose the focus. */
async function alone(control, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  await work().finally(() => (control.ariaDisabled = null));
}

/** A form that shows its progress, and what `submit` resolves to or throws. One that `writes` is off on a read-only server. */
export function form(fields, action, submit, { writes = false } = {}) {
  const [control, note] = [el("button", { ...permission(writes) }, action), el("span", { class: "note", role: "status" })];
  const run = async () => {
    note.replaceChildren(el("span", { class: "quiet working" }, "Working…"));
    try {
      note.replaceChildren((await submit()) ?? "");
    } catch (error) {
      const retry = el("button", { type: "button", click: () => node.requestSubmit() }, "Retry");
      note.replaceChildren(el("span", { class: "bad" }, error.message, " ", mayRetry(error) && retry));
    }
  };
  const start = (event) => {
    event.preventDefault();
    alone(control, run);
  };
  const node = el("form", { submit: start }, fields, control, note);
  return node;
}

/** A message at the top of the window, which stays until it is dismissed or retried. */
function notify(text, { isBad, retry } = {}) {
  const close = (label, next) => el("button", { click: () => (notice.remove(), next?.()) }, label);
  const notice = el("p", { class: isBad && "bad" }, el("span", {}, text), retry && close("Retry", retry), close("Dismiss"));
  byId("notices").append(notice);
}

/**
 * A button for a list, which may be redrawn at any time. So its failure, and any text that `act` resolves to, go to the
 * top of the window under its `name`. `prepare` reads what a retry must send again.
 */
export function button(label, act, { name = label, writes = false, prepare } = {}) {
  const run = async (prepared) => {
    try {
      const remark = await act(prepared);
      if (remark) notify(`${name}: ${remark}`);
    } catch (error) {
      notify(`${name} failed: ${error.message}`, { isBad: true, retry: mayRetry(error) && (() => run(prepared)) });
    }
  };
  const click = () => alone(node, () => run(prepare?.()));
  const node = el("button", { type: "button", "aria-label": name, click, ...permission(writes) }, label);
  return node;
}

export const buttons = (...all) => el("span", { class: "buttons" }, ...all);
