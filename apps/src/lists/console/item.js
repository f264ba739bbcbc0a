// The card of one item: what it is, whether it is shown, and the items that are most like it.

import { describe, nameOf, scored } from "./items.js";
import { button, buttons, el, find, precise, quiet, segment, write } from "./kit.js";

const SIMILAR = 5;

export async function card(shop, user, id) {
  const [item, similar] = await Promise.all([describe(id), find(`/similarity/${segment(id)}?details=true&howMany=${SIMILAR}`, [])]);
  const label = item.hidden ? "Show" : "Hide";
  const toggle = () => shop.change(write(`/item/${segment(id)}/meta`, JSON.stringify({ hidden: !item.hidden }), "PUT"));
  const attributes = Object.entries(item.attributes ?? {}).map(([name, value]) => `${name} ${precise(value)}`);
  return el("div", { class: "card" },
    el("b", {}, nameOf(item)),
    el("small", {}, [`id ${id}`, ...(item.tags ?? []), ...attributes].join(" · ")),
    el("p", {}, buttons(shop.events(user, item), button(label, toggle, { name: `${label} ${nameOf(item)}`, writes: true }))),
    item.hidden && quiet("It is hidden from every list, and only its id finds it."),
    el("h3", {}, "Similar items"),
    scored(shop, similar, "None is known."));
}
