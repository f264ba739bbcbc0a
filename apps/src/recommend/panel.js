// A user's next items with their reasons, beside what is due again and what is rising.

import { bar, el, field, fill, form, get, segment, session, table, write } from "./kit.js";

export default function panel(place, summary) {
  const known = summary.queries.map((path) => decodeURIComponent(path.split("/")[2]));
  const user = field("User", { list: "users", value: known[0], required: true, name: "user" });
  const item = field("Item", { required: true, name: "item" });
  const kind = field("Event", { options: ["view", "cart", "buy", "dislike"], name: "event" });
  const [advice, again, trending] = ["advice", "again", "trending"].map((id) => el("div", { id }));
  // Buttons act on the user whose lists are shown, whatever has been typed since.
  let shown = { user: known[0], items: null };

  const name = ({ id, title }) => title ?? id;
  const titleOf = (id) => get(`/item/${segment(id)}/meta`).then(({ title }) => title ?? id, () => id);
  const send = async (id, event) => {
    await write(`/pref/${segment(shown.user)}/${segment(id)}`, event);
    await refresh();
  };
  const buttons = (entry) => el("span", {}, ["View", "Buy", "Dislike"].map((event) =>
    el("button", { disabled: session.readOnly, "aria-label": `${event} ${name(entry)}`, click: () => send(entry.id, event.toLowerCase()) }, event)));

  const showAdvice = async () => {
    const best = await get(`/recommend/${segment(shown.user)}?details=true&explain=true&fallback=true`);
    const before = shown.items;
    shown.items = best.map(({ id }) => id);
    const row = async (entry) => {
      const why = entry.because == null ? entry.source : `${entry.source}: ${await titleOf(entry.because)}`;
      const cells = [name(entry), why, bar(entry.value / best[0].value), buttons(entry)];
      return Object.assign(cells, { changed: before?.includes(entry.id) === false });
    };
    return table(["item", "why", "chance", ""], await Promise.all(best.map(row)), "There is nothing left to recommend.");
  };
  const showList = async (path, empty) => {
    const list = await get(`${path}?details=true&howMany=5`).catch((error) => (error.status === 404 ? [] : Promise.reject(error)));
    return table(["item", "score"], list.map((entry) => [name(entry), entry.value]), empty);
  };
  async function refresh() {
    if (!shown.user) return;
    await Promise.all([
      fill(advice, showAdvice),
      fill(again, () => showList(`/again/${segment(shown.user)}`, "This user has no history, so the list shows what is popular.")),
      fill(trending, () => showList("/trending", "Nothing has an event yet.")),
    ]);
  }
  const choose = () => {
    shown = { user: user.input.value, items: null };
    return refresh();
  };

  const add = form([item, kind], "Add event", () => send(item.input.value, kind.input.value), { writes: true });
  place.append(
    el("datalist", { id: "users" }, known.map((id) => el("option", { value: id }))),
    el("div", { class: "columns" },
      el("div", {}, form([user], "Show", choose), el("h3", {}, "Next"), advice),
      el("div", {}, add, el("h3", {}, "Again"), again, el("h3", {}, "Trending"), trending)),
  );
  return refresh;
}
