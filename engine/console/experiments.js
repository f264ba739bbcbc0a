// The report of each experiment, and a form that starts one.

import { get, segment, write } from "./client.js";
import { byId, el, offer, quiet, table, titled } from "./dom.js";
import { percent, signed, when } from "./format.js";
import { button, buttons, field, form } from "./forms.js";
import { fill, onChange } from "./loading.js";

const INTERVAL_MS = 5000;
const pathOf = (name) => `/admin/experiments/${segment(name)}`;

function interval(ends) {
  if (ends?.[1] != null) return ends.map(signed).join(" to ");
  // Any lift is -100% or more.
  return ends?.[0] > -1 ? `${signed(ends[0])} or more` : "";
}

function report({ name, started, stopped, arms, decided, verdict, warnings }) {
  const row = (arm) => [arm.name, arm.users, arm.converted, arm.converted_on_shown, percent(arm.conversion), signed(arm.lift), interval(arm.lift_interval)];
  const act = (label, send) => button(label, async () => (await send(), refresh()), { name: `${label} ${name}`, writes: true });
  const remove = () => confirm(`Delete ${name}, with all that it recorded?`) && write(pathOf(name), undefined, "DELETE");
  return el("div", { class: "card" },
    el("div", { class: "row" }, el("b", {}, name),
      el("span", { class: "quiet" }, `from ${when(started)}${stopped ? ` to ${when(stopped)}` : ", still running"}`),
      buttons(stopped ? act("Delete", remove) : act("Stop", () => write(`${pathOf(name)}/stop`)))),
    table(["arm", "users", "converted", "on a shown item", "conversion", "lift", "95% interval"], arms.map(row)),
    el("p", { class: decided && "good" }, verdict),
    warnings.map((warning) => el("p", { class: "bad" }, `Warning: ${warning}.`)));
}

/** What an arm may be, by its name. */
async function possibleArms() {
  const [presets, kept] = await Promise.all([get("/presets"), get("/admin/models")]);
  return new Map([
    ["popular", { source: "popular" }],
    ["model", {}],
    ...Object.keys(presets).map((preset) => [`preset-${preset}`, { preset }]),
    ...kept.filter((it) => !it.damage).map(({ id }) => [`generation-${id}`, { generation: id }]),
  ]);
}

function designer() {
  const [name, goal] = [field("Experiment", { required: true }), field("Goal", { placeholder: "any event" })];
  // The defaults are placeholders, since a browser suggests only what matches a field's value.
  const arms = [["Control", "popular"], ["Against", "model"]].map(([label, placeholder]) => field(label, { placeholder, suggestions: [] }));
  const suggest = () => possibleArms().then((all) => arms.forEach((arm) => arm.suggest([...all.keys()])));
  const start = async () => {
    const all = await possibleArms();
    const arm = ({ input }) => {
      const value = input.value || input.placeholder;
      if (!all.has(value)) throw Object.assign(new Error(`An arm is one of ${[...all.keys()].join(", ")}.`), { status: 400 });
      return { name: value, ...all.get(value) };
    };
    const said = await write(pathOf(name.input.value), JSON.stringify({ goal: goal.input.value || undefined, arms: arms.map(arm) }), "PUT");
    await refresh();
    return said;
  };
  const node = form([name, goal, ...arms], "Start", start, { writes: true });
  // Starting tells of a failure to load these.
  node.addEventListener("focusin", () => suggest().catch(() => {}));
  return titled("Start one", quiet("Half of the users get each arm: popular, model, preset-NAME or generation-N."), node);
}

const refresh = () => fill(byId("reports"), async () => {
  const reports = await get("/admin/experiments");
  return reports.length > 0 ? reports.map(report) : quiet("None has been started.");
});

export function experiments(api) {
  const isOffered = "/admin/experiments" in api.paths;
  offer("experiments", isOffered);
  if (isOffered) byId("design").replaceChildren(designer());
  const follow = onChange(refresh);
  return (_, connection) => isOffered && follow([Math.floor(Date.now() / INTERVAL_MS), connection]);
}
