// Builds, the kept generations, and rollbacks.

import { get, write } from "./client.js";
import { byId, draw, el, table } from "./dom.js";
import { evaluation, verdict } from "./evaluation.js";
import { when } from "./format.js";
import { button, buttons, form } from "./forms.js";
import { fill, onChange } from "./loading.js";

function action({ id, state }, served) {
  const act = (label, path) => button(label, () => write(path), { name: `${label}: generation ${id}`, writes: true });
  if (state === "held") return act("Release", "/admin/models/release");
  if (state === "waiting") return act("Serve to all", "/admin/models/release");
  if (state === "kept" || state === "rolled back") return act(id < served ? "Roll back" : "Serve", `/admin/models/rollback?id=${id}`);
}

function showProgress({ building, next_build }) {
  const waiting = next_build ? `The next build is due at ${when(next_build)}.` : "The next build waits for new input.";
  draw(byId("progress"), building ? [el("progress", { value: building.progress, "aria-label": "Build" }), building.stage] : waiting);
}

export function generations() {
  /** The generation whose scores were asked for; otherwise the served one's are shown. */
  let chosen = null;
  const showScores = (id) => fill(byId("evaluation"), async () => id && evaluation(await get(`/admin/models/${id}`)));

  async function list() {
    const all = (await get("/admin/models")).reverse();
    const served = all.find((it) => it.served)?.id;
    const scores = (id) => button("Scores", () => showScores((chosen = id)), { name: `Scores of generation ${id}` });
    const row = (it) => [String(it.id), it.damage ? `damaged: ${it.damage}` : it.state, verdict(it.evaluation), it.records, when(it.created), buttons(scores(it.id), action(it, served))];
    showScores(all.some(({ id }) => id === chosen) ? chosen : served);
    return table(["id", "state", "on the same rows", "records", "built", ""], all.map(row), "None has been built yet.");
  }

  byId("build").replaceChildren(form([], "Build now", async () => (await write("/admin/batch")) || "Built.", { writes: true }));
  const follow = onChange(() => fill(byId("generations"), list));
  return (status, connection) => {
    showProgress(status);
    follow([status.generation, status.held, status.last_build?.finished, connection]);
  };
}
