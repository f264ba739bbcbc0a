// Items in tables.

import { brief, el, find, request, segment, table } from "./kit.js";

export const nameOf = ({ id, title }) => title || id;
export const tagsOf = ({ tags = [] }) => el("small", { class: "tags" }, tags.slice(0, 3).join(", "));

/** An id, with whatever the catalogue says of it. */
export const describe = async (id) => ({ id, ...(await find(`/item/${segment(id)}/meta`)) });

/** A user's list. On this route, looking at it does not put the user into an experiment. */
export const listFor = (user, query) => request(`/recommendToMany/${segment(user)}?details=true&fallback=true&${query}`);

/** An item's name, which opens its card. */
export const link = (shop, item) =>
  el("button", { type: "button", class: "link", title: item.id, click: () => shop.choose(item.id) }, nameOf(item));

export const scored = (shop, items, empty) => table(["item", "score"], items.map((item) => [link(shop, item), brief(item.value)]), empty);
