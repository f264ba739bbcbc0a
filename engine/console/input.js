// Uploads, and the records that were set aside.

import { get, remarks, request } from "./client.js";
import { byId, el, table } from "./dom.js";
import { count } from "./format.js";
import { field, form } from "./forms.js";
import { fill, onChange } from "./loading.js";
import { panelModule } from "./model.js";

async function upload(file, path, noun) {
  const body = new FormData();
  body.append("file", file.input.files[0]);
  const response = await request(path, { method: "POST", body });
  const [stored, said] = [Number(response.headers.get("x-gemsbok-records")), remarks(response)];
  if (stored === 0) return el("span", { class: "bad" }, `Nothing was stored: ${said || `the file holds no ${noun}s`}.`);
  return `Stored ${count(stored, noun)}.${said && ` Note: ${said}.`}`;
}

/** What the command line says of a first file by its flags. */
function firstFileFields() {
  const fields = {
    target: field("Column to predict", { placeholder: "name, or number from 0" }),
    ignore: field("Columns to leave out", { placeholder: "a, b" }),
    categorical: field("Columns of categories", { placeholder: "if coded as numbers" }),
  };
  fields.target.hidden = true;
  panelModule.then(({ needsTarget }) => (fields.target.hidden = !needsTarget), () => (fields.target.hidden = false));
  const query = () => new URLSearchParams(Object.entries(fields).map(([name, { input }]) => [name, input.value]));
  return Object.assign(el("div", { class: "row first-file" }, Object.values(fields)), { query });
}

export function input(api) {
  const route = api.info["x-upload"];
  const file = field("A file as the command line takes it", { type: "file", required: true });
  const first = firstFileFields();
  let awaitsFile = false;
  const once = api.paths[route]?.post.parameters.some(({ name }) => name === "once") ? "&once=true" : "";
  const sendFirst = async () => el("span", {}, await upload(file, `${route}?${first.query()}`, "record"), " The server's log says how the file was read.");
  const send = () => (awaitsFile ? sendFirst() : upload(file, `${route}?wait=true${once}`, "record"));
  byId("upload").replaceChildren(
    el("p", { class: "first-file" }, "Upload the first file. It sets the columns, and a model is built from it."),
    form([file, first], "Upload", send, { writes: true }));
  if (api.paths["/items"]?.post) {
    const items = field("A catalogue of titles and tags", { type: "file", required: true });
    byId("catalogue").replaceChildren(form([items], "Upload items", () => upload(items, "/items?wait=true", "item"), { writes: true }));
  }

  const rejected = async () => {
    const rows = (await get("/admin/rejected")).reverse().map(({ message, cause }) => [el("code", {}, message), cause]);
    return table(["record", "cause"], rows, "None.");
  };
  const follow = onChange(() => fill(byId("rejected"), rejected));
  return (status, connection) => {
    awaitsFile = status.awaits_file;
    if (!awaitsFile) follow([status.generation, status.rejected, connection]);
  };
}
