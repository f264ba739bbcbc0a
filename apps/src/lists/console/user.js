// One user's recommendations, with their reasons, and history.

import { describe, link, listFor, nameOf, tagsOf } from "./items.js";
import { bar, brief, count, el, quiet, request, segment, table } from "./kit.js";

const LATEST = 5;
/** By source, its reason with and without an item of the user's. */
const REASONS = {
  transitions: ["often follows", "often comes next"],
  neighbours: ["goes with", "similar users took it"],
  factors: ["suits those who like", "suits this user's taste"],
  sequence: ["tends to come after", "fits the latest events"],
  content: ["is like", "is like this user's items"],
  trends: ["is popular with", "is popular now"],
  repeats: ["is due, like", "is due again"],
};

async function reason({ source, because }) {
  const [linked, alone] = REASONS[source] ?? [`${source}:`, source];
  return source && el("small", { title: source }, because == null ? alone : `${linked} ${nameOf(await describe(because))}`);
}

/** Returns what renders a user's list. It marks the items that the list's last change brought. */
export function recommendations(shop, query) {
  let last = {};
  return async (user) => {
    const { text, headers } = await listFor(user, query);
    const items = JSON.parse(text);
    const ids = items.map(({ id }) => id);
    if (last.user !== user) last = { user, ids, before: ids };
    else if (String(ids) !== String(last.ids)) last = { user, ids, before: last.ids };
    const { before } = last;
    const row = async (item) => {
      const cells = [el("div", {}, link(shop, item), await reason(item)), brief(item.value), bar(item.value / items[0].value), shop.events(user, item)];
      return Object.assign(cells, { changed: !before.includes(item.id) });
    };
    return [
      el("h3", {}, `Recommended for ${user}`),
      headers.has("x-gemsbok-fallback") && quiet("There is nothing to go by, so these are popular items."),
      table(["item", "score", "", ""], await Promise.all(items.map(row)), "There is nothing left to recommend."),
    ];
  };
}

export async function history(shop, user) {
  const { text, headers } = await request(`/knownItems/${segment(user)}?latest=${LATEST}`);
  const [items, total] = [await Promise.all(JSON.parse(text).map(describe)), Number(headers.get("x-gemsbok-total"))];
  const heading = `${items.length < total ? `the latest ${items.length} of ` : ""}${count(total, "item")}`;
  const row = (item) => [link(shop, item), tagsOf(item)];
  return [el("h3", {}, `History of ${user}`), table([heading, "tags"], items.map(row), "This user has no history.")];
}
