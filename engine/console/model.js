// The app's panel, which is made once there is a model, and follows its changes.

import { get } from "./client.js";
import { byId, draw, quiet } from "./dom.js";
import { failure, fill, onChange } from "./loading.js";

/** Under steady input, a list stays still for this long, and for longer if it is slow to load. */
const REST_MS = 1500;

export const panelModule = import("./panel.js");

export function model() {
  let [refresh, summary, summarised] = [];

  async function load(version) {
    const { default: makePanel } = await panelModule;
    if (!makePanel) return quiet("This app has no panel; its routes are below.");
    if (version !== summarised) [summary, summarised] = [await get("/admin/summary"), version];
    refresh ??= makePanel(byId("panel"), summary);
    await refresh(summary);
  }

  // Until there is a model, the server says why there is none.
  const explain = (error) => (error.status === 503 && !refresh ? quiet(error.message) : Promise.reject(error));
  const follow = onChange(async (version) => {
    const started = performance.now();
    await fill(byId("no-panel"), () => load(version).catch(explain));
    if (refresh) await new Promise((resolve) => setTimeout(resolve, Math.max(REST_MS, performance.now() - started)));
  });

  let isBroken = false;
  // A browser does not fetch a module twice.
  panelModule.catch((error) => {
    isBroken = true;
    draw(byId("no-panel"), failure(error, () => location.reload()));
  });

  return ({ ready, generation, records, layers, building, last_build }, connection) => {
    const version = `${ready} ${generation} ${connection}`;
    const progress = ready ? records - layers.serving.lag : [building?.stage, last_build?.finished, layers.batch.healthy];
    if (!isBroken) follow([version, progress], version);
  };
}
