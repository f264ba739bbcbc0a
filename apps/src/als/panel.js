// A user's history beside the recommendations, which change as preferences are added.

import { bar, el, field, fill, form, get, segment, session, table, write } from "./kit.js";

export default function panel(place, summary) {
  const known = summary.queries.map((path) => decodeURIComponent(path.split("/")[2]));
  const user = field("User", { list: "users", value: known[0], required: true, name: "user" });
  const item = field("Item", { required: true, name: "item" });
  const strength = field("Strength", { value: "1", name: "strength" });
  const [history, advice] = [el("div", { id: "history" }), el("div", { id: "advice" })];
  let before = { user: null, items: [] };

  const name = ({ id, title }) => title ?? id;
  const like = async (id, value) => {
    await write(`/pref/${segment(user.input.value)}/${segment(id)}`, value);
    await refresh();
  };
  const showHistory = async (id) => {
    const met = await get(`/mostSurprising/${segment(id)}?details=true&howMany=1000`).catch((error) => (error.status === 404 ? [] : Promise.reject(error)));
    const rows = met.reverse().slice(0, 10).map((entry) => [name(entry), entry.tags.slice(0, 3).join(", "), entry.value]);
    return table([`${rows.length} of ${met.length} items`, "tags", "fit"], rows, "This user has no history, so the list shows what is popular.");
  };
  const showAdvice = async (id) => {
    const best = await get(`/recommend/${segment(id)}?details=true&fallback=true`);
    const button = (entry) => el("button", { disabled: session.readOnly, "aria-label": `Like ${name(entry)}`, click: () => like(entry.id, strength.input.value) }, "Like");
    const row = (entry) =>
      Object.assign([name(entry), entry.value, bar(entry.value / best[0].value), button(entry)], { changed: before.user === id && !before.items.includes(entry.id) });
    const rows = best.map(row);
    before = { user: id, items: best.map((entry) => entry.id) };
    return table(["item", "score", "", ""], rows, "There is nothing left to recommend.");
  };
  async function refresh() {
    const id = user.input.value;
    if (id) await Promise.all([fill(history, () => showHistory(id)), fill(advice, () => showAdvice(id))]);
  }

  const add = form([item, strength], "Add preference", () => like(item.input.value, strength.input.value), { writes: true });
  place.append(
    el("datalist", { id: "users" }, known.map((id) => el("option", { value: id }))),
    el("div", { class: "columns" },
      el("div", {}, form([user], "Show", refresh), el("h3", {}, "History"), history),
      el("div", {}, add, el("h3", {}, "Recommended"), advice)),
  );
  return refresh;
}
