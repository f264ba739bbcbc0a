// A form for each route of the OpenAPI document, with the curl line that does the same.

import { base, exchange, segment } from "./client.js";
import { byId, el } from "./dom.js";
import { field, form } from "./forms.js";

const FORMS = { text: "*/*", JSON: "application/json" };
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function input({ name, in: place, schema, description, "x-several": several }) {
  const options = schema.type === "boolean" ? ["", "true"] : undefined;
  const placeholder = several ? "one/another" : schema.type === "array" && "one, another";
  return field(name, { options, placeholder, title: description, required: place === "path" && !several });
}

function target(path, parameters, inputs) {
  const query = new URLSearchParams();
  parameters.forEach(({ name, in: place, schema, "x-several": several }, at) => {
    const { value } = inputs[at].input;
    // Between several ids, a slash separates and an equals sign gives a strength.
    const encoded = several ? value.split("/").map((part) => segment(part).replaceAll("%3D", "=")).join("/") : segment(value);
    if (place === "path") path = path.replace(`{${name}}`, () => encoded);
    else if (value) (schema.type === "array" ? value.split(/, */) : [value]).forEach((one) => query.append(name, one));
  });
  return query.size ? `${path}?${query}` : path;
}

/** The status, and the headers that say more of the answer. */
function head({ status, statusText, headers }) {
  const own = [...headers].filter(([name]) => name.startsWith("x-gemsbok-")).map((header) => header.join(": "));
  return [el("b", { class: status < 300 ? "good" : "bad" }, `${status} ${statusText}`), own.map((line) => `\n${line}`).join("")];
}

function route(path, method, operation, credentials) {
  const parameters = operation.parameters.filter((parameter) => parameter.in !== "header");
  const inputs = parameters.map(input);
  const body = operation.requestBody && field(operation.requestBody.description, { tag: "textarea", wide: true, rows: 2 });
  const shape = "200" in operation.responses && field("Answer as", { options: Object.keys(FORMS) });
  const accept = () => FORMS[shape ? shape.input.value : "text"];
  const [line, status, answer] = ["curl", "status", "answer"].map((name) => el("pre", { class: name }));
  const showLine = () => {
    const asks = accept() !== FORMS.text && `-H 'Accept: ${accept()}'`;
    const data = body ? ["-H 'Content-Type: text/plain' --data-raw", quoted(body.input.value)] : [];
    const words = ["curl", credentials, method !== "GET" && `-X ${method}`, asks, ...data, quoted(base + target(path, parameters, inputs))];
    line.textContent = words.filter(Boolean).join(" ");
  };
  const run = async () => {
    status.textContent = answer.textContent = "";
    const response = await exchange(target(path, parameters, inputs), { method, body: body?.input.value, accept: accept() });
    status.append(...head(response));
    answer.textContent = response.text;
  };
  showLine();
  const summary = el("summary", {}, el("code", {}, `${method} ${path}`), " ", el("span", { class: "quiet" }, operation.summary));
  const send = form([...inputs, body, shape], "Send", run, { writes: "204" in operation.responses });
  return el("details", { input: showLine, change: showLine }, summary, send, line, status, answer);
}

export function showRoutes(api) {
  const { digest, bearer } = api.components.securitySchemes;
  const credentials = digest ? "--digest -u USER" : bearer && '-H "Authorization: Bearer $TOKEN"';
  const all = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => route(path, method.toUpperCase(), operation, credentials)));
  byId("routes").replaceChildren(...all);
}
