// Starts the console, and keeps it up to date.

import { keepExperiments } from "./experiments.js";
import { el, failure, field, form, get, quiet, session, write } from "./kit.js";
import { showRoutes } from "./routes.js";
import { showOutage, showStatus, showBuildButton } from "./status.js";

const byId = (id) => document.getElementById(id);

function showUpload(route) {
  const file = field("A file as the command line takes it; also gzip or zip", { type: "file", required: true });
  const upload = async () => {
    const body = new FormData();
    body.append("file", file.input.files[0]);
    return (await write(route, body)) || "Stored, and reflected in the answers.";
  };
  byId("upload").replaceChildren(form([file], "Upload", upload, { writes: true }));
}

/** The panel is made once there is a model, and told of each later generation. */
function panelKeeper(makePanel) {
  let refresh = null;
  let shown;
  return async (status) => {
    if (!makePanel) return byId("panel").replaceChildren(quiet("This app has no panel; its routes are below."));
    if (refresh && shown === status?.generation) return;
    shown = status?.generation;
    try {
      if (refresh) return await refresh();
      const summary = await get("/admin/summary");
      byId("panel").replaceChildren();
      refresh = makePanel(byId("panel"), summary);
      await refresh();
    } catch (error) {
      if (!refresh) byId("panel").replaceChildren(error.status === 503 ? quiet(error.message) : failure(error));
    }
  };
}

async function start() {
  const api = await get("/openapi.json");
  session.readOnly = api.info["x-read-only"];
  byId("app").textContent = api.info["x-app"] + (session.readOnly ? ", read-only" : "");
  document.title = api.info.title;
  showBuildButton();
  showUpload(api.info["x-upload"]);
  showRoutes(byId("routes"), api);
  byId("experiments").hidden = !api.paths["/admin/experiments"];
  if (!byId("experiments").hidden) keepExperiments(byId("reports"));
  const keepPanel = panelKeeper((await import("./panel.js")).default);
  const tick = async () => {
    await get("/admin/status").then((status) => Promise.all([showStatus(status), keepPanel(status)])).catch(showOutage);
    setTimeout(tick, 1000);
  };
  tick();
}

start().catch((error) => {
  if (error.status !== 401) return showOutage(error);
  const token = field("Bearer token", { type: "password", required: true, wide: true });
  const signIn = () => {
    session.token = token.input.value;
    return start();
  };
  byId("state").textContent = "locked";
  byId("panel").replaceChildren(el("p", {}, "This server needs its token."), form([token], "Sign in", signIn));
});
