// Stored rules, and a preview of what some rules do to the shown user's list.

import { link, listFor, tagsOf } from "./items.js";
import { button, buttons, el, field, fill, form, get, segment, table, titled, write } from "./kit.js";

const pathOf = (name) => `/presets/${segment(name)}`;

/** As a query string, encoded only where it must be. */
function rulesOf(preset) {
  const pairs = Object.entries(preset).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return pairs.map(([name, value]) => `${name}=${value.replace(/[%&+\n\r]/g, encodeURIComponent)}`).join("&");
}

async function compare(shop, user, rules) {
  const [plain, ruled] = await Promise.all([listFor(user, ""), listFor(user, new URLSearchParams(rules))]);
  const before = JSON.parse(plain.text).map(({ id }) => id);
  const row = (item, at) => {
    const was = before.indexOf(item.id);
    return [at + 1, el("div", {}, link(shop, item), tagsOf(item)), was < 0 ? "not listed" : was + 1];
  };
  const warning = ruled.headers.get("x-gemsbok-warning");
  return titled(`Preview for ${user}`,
    warning && el("p", { class: "bad" }, `Warning: ${warning}.`),
    table(["place", "item", "without the rules"], JSON.parse(ruled.text).map(row), "No item passes these rules."));
}

/** Returns the element, and the function that brings it up to date for a user. */
export function presets(shop) {
  const [list, preview] = [el("div", { id: "presets" }), el("div", { id: "preview" })];
  const rules = field("Rules", { wide: true, required: true, placeholder: "tag=sale&atMost=2:brand:" });
  const name = field("Preset", { required: true });
  let [user, previewed] = [];

  const showPreview = () => fill(preview, async () => user && previewed && compare(shop, user, previewed));
  const tryRules = () => {
    previewed = rules.input.value;
    return showPreview();
  };
  const row = ([key, preset]) => {
    const open = () => {
      [name.input.value, rules.input.value] = [key, rulesOf(preset)];
      return tryRules();
    };
    const remove = () => confirm(`Delete the preset ${key}? Requests that name it will be refused.`) && write(pathOf(key), undefined, "DELETE").then(showList);
    const actions = [button("Open", open, { name: `Open ${key}` }), button("Delete", remove, { name: `Delete ${key}`, writes: true })];
    return [key, el("code", {}, rulesOf(preset)), buttons(actions)];
  };
  const showList = () => fill(list, async () => table(["preset", "rules", ""], Object.entries(await get("/presets")).map(row), "None is stored."));
  const save = async () => {
    if (!rules.input.reportValidity()) return;
    const said = await write(pathOf(name.input.value), rules.input.value, "PUT");
    await Promise.all([showList(), tryRules()]);
    return said || "Saved.";
  };

  const node = el("div", { class: "columns" }, titled("Presets", list, form([rules], "Preview", tryRules), form([name], "Save", save, { writes: true })), preview);
  const refresh = (shown) => {
    user = shown;
    return Promise.all([showList(), showPreview()]);
  };
  return [node, refresh];
}
