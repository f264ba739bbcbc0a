// The counts of the words just added, and the highest of all.

import { bar, el, field, fill, form, get, table, write } from "./kit.js";

export default function panel(place) {
  const line = field("A line of text", { wide: true, required: true });
  const list = el("div", { id: "counts" });
  let added = new Set();

  const show = async () => {
    const counts = Object.entries(await get("/distinct")).sort((a, b) => b[1] - a[1]);
    const shown = [...counts.filter(([word]) => added.has(word)), ...counts.filter(([word]) => !added.has(word)).slice(0, 10)];
    const row = ([word, count]) => Object.assign([word, count, bar(count / counts[0][1])], { changed: added.has(word) });
    return table(["word", "distinct words that share a line with it", ""], shown.map(row), "No two words have shared a line yet. Add one.");
  };
  const add = async () => {
    const said = await write("/add", line.input.value);
    added = new Set(line.input.value.split(" "));
    await fill(list, show);
    return said;
  };

  place.append(form([line], "Add line", add, { writes: true }), list);
  return () => fill(list, show);
}
