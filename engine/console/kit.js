// What an app's panel is built from.

export { base, find, get, request, segment, send, session, write } from "./client.js";
export { bar, draw, el, quiet, table, titled } from "./dom.js";
export { brief, count, csv, figure, percent, precise } from "./format.js";
export { button, buttons, field, form } from "./forms.js";
export { failure, fill } from "./loading.js";
