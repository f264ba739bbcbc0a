// The panel of a recommender: a user's lists, a search for items, and presets.

import { card } from "./item.js";
import { nameOf, scored } from "./items.js";
import { button, buttons, el, field, fill, find, form, quiet, segment, titled, write } from "./kit.js";
import { presets } from "./presets.js";
import { search } from "./search.js";
import { history, recommendations } from "./user.js";

const usersOf = (summary) => summary.queries.map((path) => decodeURIComponent(path.split("/")[2]));

/**
 * `events` gives, by the label of each button, what returns its strength or name. `fields` go beside the user's, `query`
 * is added to the user's list, and each of `lists` has an `id`, a `title` and a `path` for a user.
 */
export function shopPanel(place, summary, { events, fields = [], query = "", lists = [] }) {
  // Only what was submitted counts, whatever has been typed since.
  const shown = { user: usersOf(summary)[0], search: null, item: null };
  const [advice, found, item, past] = ["advice", "found", "item", "history"].map((id) => el("div", { id }));
  const others = lists.map((list) => ({ ...list, place: el("div", { id: list.id }) }));

  /** What the parts of the panel may do. */
  const shop = {
    async choose(id) {
      Object.assign(shown, { search: null, item: id });
      await showItems();
      item.scrollIntoView({ block: "nearest" });
    },
    /** Waits for a write, and shows what it changed. */
    async change(writing) {
      const said = await writing;
      await refresh();
      return said;
    },
    events(user, entry) {
      const send = (body) => shop.change(write(`/pref/${segment(user)}/${segment(entry.id)}`, body));
      const each = ([label, prepare]) => button(label, send, { name: `${label} ${nameOf(entry)} for user ${user}`, writes: true, prepare });
      return user && Object.assign(buttons(Object.entries(events).map(each)), { title: `${user}, ${entry.id}` });
    },
  };
  const [recommend, [rules, showRules]] = [recommendations(shop, query), presets(shop)];

  const showItems = () => Promise.all([
    fill(found, async () => shown.search && search(shop, shown.search)),
    fill(item, async () => shown.item && card(shop, shown.user, shown.item)),
  ]);
  async function refresh() {
    const { user } = shown;
    const forUser = (render) => async () => (user ? render() : quiet("Name a user."));
    const showList = ({ place, path }) => fill(place, forUser(async () => scored(shop, await find(`${path(user)}?details=true&howMany=5`, []), "None.")));
    await Promise.all([
      fill(advice, forUser(() => recommend(user))),
      fill(past, async () => user && history(shop, user)),
      ...others.map(showList),
      showItems(),
      showRules(user),
    ]);
  }

  const user = field("User", { value: shown.user, required: true, suggestions: [] });
  const words = field("Find an item", { type: "search", wide: true, required: true, placeholder: "a title or an id" });
  const showUser = () => {
    shown.user = user.input.value;
    return refresh();
  };
  const showFound = async () => {
    Object.assign(shown, { search: words.input.value.trim(), item: null });
    await showItems();
  };
  place.append(
    el("div", { class: "columns uneven" },
      el("div", {}, form([user, ...fields], "Show", showUser), advice),
      el("div", {}, form([words], "Search", showFound), found, item, past)),
    el("div", { class: "columns" }, others.map(({ title, place }) => titled(title, place))),
    rules);

  let suggested = null;
  return (latest) => {
    if (latest !== suggested) user.suggest(usersOf((suggested = latest)));
    return refresh();
  };
}
