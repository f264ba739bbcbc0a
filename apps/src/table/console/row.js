// The fields of one row of a table.

import { count, csv, el, field, quiet } from "./kit.js";

/** With more columns than this, one is found by its name. */
const MANY = 16;

const isAsked = (column) => column.kind !== "ignored" && !column.target;

function columnField({ name, categories, date_parts }, value) {
  const placeholder = categories ? count(categories.length, "value") : date_parts && "2020-01-31";
  return field(name, { value, suggestions: categories, placeholder });
}

/** Returns the element. Its `show` takes a schema, and `read` gives what has been typed. */
export function rowFields() {
  const [grid, hint] = [el("div", { class: "fields" }), quiet("")];
  const narrow = () => fields.forEach((it, name) => (it.hidden = !name.toLowerCase().includes(finder.input.value.toLowerCase())));
  const finder = field("Find a column", { type: "search", input: narrow });
  let [schema, fields] = [[], new Map()];

  /** Keeps what has been typed. `typical` gives the value of a new field. */
  function show(latest, typical = () => "") {
    if (JSON.stringify(latest) === JSON.stringify(schema)) return;
    schema = latest;
    fields = new Map(schema.filter(isAsked).map((column) => [column.name, columnField(column, fields.get(column.name)?.input.value ?? typical(column))]));
    grid.replaceChildren(...fields.values());
    finder.hidden = !grid.classList.toggle("many", fields.size > MANY);
    const unused = schema.filter(({ kind }) => kind === "ignored").map(({ name }) => name);
    const names = unused.length > MANY ? count(unused.length, "column") : unused.join(", ");
    hint.textContent = `An empty field is a missing value.${names && ` The model does not read ${names}.`}`;
    narrow();
  }

  /** The `values` by column, the same as a `line` of CSV, and a `warning` of categories that the model lacks. */
  function read() {
    const values = new Map(schema.map(({ name }) => [name, fields.get(name)?.input.value ?? ""]));
    const unseen = schema.filter(({ name, categories }) => values.get(name) && categories?.includes(values.get(name)) === false);
    const warning = unseen.map(({ name }) => `“${values.get(name)}” is not among the categories of ${name}.`).join(" ");
    return { values, line: csv([...values.values()]), warning };
  }

  return Object.assign(el("div", { class: "row-fields" }, finder, grid, hint), { show, read });
}
