// A form for each route of the OpenAPI document, with the curl line that does the same.

import { base, el, field, form, segment, send } from "./kit.js";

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

function route(path, method, operation, credentials) {
  const parameters = operation.parameters.filter((parameter) => parameter.in !== "header");
  const inputs = parameters.map(input);
  const body = operation.requestBody && field(operation.requestBody.description, { tag: "textarea", wide: true, rows: 2 });
  const [line, answer] = [el("pre", { class: "curl" }), el("pre", { class: "answer", tabindex: 0 })];
  const showLine = () => {
    const data = body ? ["-H 'Content-Type: text/plain' --data-raw", quoted(body.input.value)] : [];
    const words = ["curl", credentials, method !== "GET" && `-X ${method}`, ...data, quoted(base + target(path, parameters, inputs))];
    line.textContent = words.filter(Boolean).join(" ");
  };
  const run = async () => {
    answer.textContent = "";
    answer.textContent = (await send(target(path, parameters, inputs), { method, body: body?.input.value, accept: "*/*" })) || "Done; the answer is empty.";
  };
  showLine();
  const summary = el("summary", {}, el("code", {}, `${method} ${path}`), " ", el("span", { class: "quiet" }, operation.summary));
  return el("details", { input: showLine }, summary, form([...inputs, body], "Send", run, { writes: "204" in operation.responses }), line, answer);
}

export function showRoutes(place, api) {
  const { digest, bearer } = api.components.securitySchemes;
  const credentials = digest ? "--digest -u USER" : bearer && '-H "Authorization: Bearer $TOKEN"';
  const all = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => route(path, method.toUpperCase(), operation, credentials)));
  place.replaceChildren(...all);
}
