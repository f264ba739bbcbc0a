// Finds items by their title or their id.

import { describe, link } from "./items.js";
import { button, buttons, el, find, get, quiet, segment, table } from "./kit.js";

const SHOWN = 8;

async function byId(id) {
  const [item, similar] = await Promise.all([describe(id), find(`/similarity/${segment(id)}?howMany=1`)]);
  return "hidden" in item || similar ? [item] : [];
}

export async function search(shop, text) {
  // Text with no word in it is refused as a title, but may be an id.
  const byTitle = /[\p{L}\p{N}]/u.test(text) ? get(`/search?q=${encodeURIComponent(text)}&details=true&howMany=${SHOWN + 1}`) : [];
  const [exact, titled] = await Promise.all([byId(text), byTitle]);
  const items = [...exact, ...titled.filter(({ id }) => id !== text)];
  if (items.length === 0) {
    return el("p", { class: "quiet" }, `No item has the title or id “${text}”. `, buttons(button("Use it as a new id", () => shop.choose(text))));
  }
  return [
    table(["found", "id"], items.slice(0, SHOWN).map((item) => [link(shop, item), item.id])),
    items.length > SHOWN && quiet("There are more; add a word."),
  ];
}
