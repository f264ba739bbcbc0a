// Parts of the page that come from the server, and so may be late or fail.

import { mayRetry } from "./client.js";
import { draw, el } from "./dom.js";

/** By place, the number of its latest load. */
const loads = new WeakMap();

export const failure = (error, retry) =>
  el("p", { class: "bad" }, error.message, " ", retry && mayRetry(error) && el("button", { type: "button", click: () => retry() }, "Retry"));

/** Fills `place` with what `render` resolves to, or with its failure and a way to retry. A later call wins. */
export async function fill(place, render) {
  const load = (loads.get(place) ?? 0) + 1;
  loads.set(place, load);
  const content = await render().catch((error) => failure(error, () => fill(place, render)));
  if (loads.get(place) !== load) return;
  // Two failures may look the same, but only the later one retries the right thing.
  place.querySelector(":scope > p.bad")?.remove();
  draw(place, content);
}

/** Returns a function that calls `load` when its `key` has changed, and never while a load is under way. */
export function onChange(load) {
  let [loaded, isBusy] = [undefined, false];
  return async (key, ...values) => {
    if (isBusy || JSON.stringify(key) === loaded) return;
    [loaded, isBusy] = [JSON.stringify(key), true];
    await load(...values).finally(() => (isBusy = false));
  };
}
