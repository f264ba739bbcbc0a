// Starts the console, and keeps it up to date.

import { get, session } from "./client.js";
import { byId } from "./dom.js";
import { showDrift } from "./drift.js";
import { experiments } from "./experiments.js";
import { generations } from "./generations.js";
import { showHealth, showNoHealth } from "./health.js";
import { input } from "./input.js";
import { model } from "./model.js";
import { showLocked, showOutage, showProblems } from "./problems.js";
import { showRoutes } from "./routes.js";
import { needsToken, signIn } from "./sign-in.js";

const POLL_MS = 1000;
/** A paused server accepts a request and never answers it. */
const PATIENCE_MS = 3000;

/** The OpenAPI document, and the functions that show a status in each section. */
let page = null;
/** Rises after each outage, so that every section loads again. */
let connection = 0;
let pollNow = () => {};

/** The server may have come back with other routes, as after its first file. */
async function layOut(status) {
  const api = await get("/openapi.json");
  const { title, "x-app": app, "x-read-only": readOnly } = api.info;
  if (page && (app !== page.api.info["x-app"] || readOnly !== session.readOnly)) return location.reload();
  [document.title, session.readOnly] = [title, readOnly];
  if (JSON.stringify(api) !== JSON.stringify(page?.api)) showRoutes(api);
  byId("app").textContent = app + (readOnly ? ", read-only" : "");
  const sections = page?.sections ?? [showHealth, showDrift, model(), experiments(api), generations()];
  page = { api, sections, showInput: page?.showInput ?? input(api), connection, awaitsFile: status.awaits_file };
}

async function poll() {
  const status = await get("/admin/status");
  if (page?.connection !== connection || page.awaitsFile !== status.awaits_file) await layOut(status);
  document.body.dataset.screen = status.awaits_file ? "first-file" : "all";
  showProblems(status);
  for (const show of [page.showInput, ...(status.awaits_file ? [] : page.sections)]) show(status, page.connection);
}

function lose(error) {
  connection += 1;
  showOutage(error, () => pollNow());
  showNoHealth();
}

for (;;) {
  const watchdog = setTimeout(lose, PATIENCE_MS, new Error("The server does not answer."));
  try {
    await poll().finally(() => clearTimeout(watchdog));
  } catch (error) {
    if (needsToken(error)) {
      showLocked();
      await signIn();
      connection += 1;
      continue;
    }
    lose(error);
  }
  await new Promise((resolve) => setTimeout((pollNow = resolve), POLL_MS));
}
