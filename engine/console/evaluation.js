// A generation's scores. Each build holds out other rows, so only scores from one build are ever compared.

import { el, quiet, table, titled } from "./dom.js";
import { figure, signed, words } from "./format.js";

const INTERNAL = ["score", "chosen_by"];
const CORNERS = { classes: "class", confusion: "actual \\ predicted" };

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isTable = (value) => isObject(value) && Object.values(value).every(isObject);

function metricsOf(scores) {
  const names = Object.keys(scores).filter((name) => typeof scores[name] === "number" && !INTERNAL.includes(name));
  return names.length > 0 ? names : ["score"];
}

/** The metric that picks the winner, and -1 if less of it is better. */
function headline(scores) {
  const merit = scores.chosen_by ?? scores.score;
  const name = metricsOf(scores).find((name) => Math.abs(scores[name]) === Math.abs(merit)) ?? "score";
  return [name, scores[name] * merit < 0 ? -1 : 1];
}

/** The models that were scored on the same rows, each with its name. */
function rivalsOf(scores) {
  const nameOf = (key) => ({ served: "the one served before", baseline: "the baseline" })[key] ?? words(key);
  const rivals = Object.entries(scores).filter(([, value]) => isObject(value) && !isTable(value));
  return rivals.sort(([a], [b]) => (b === "served") - (a === "served")).map(([key, values]) => [nameOf(key), values]);
}

/** In words, how a generation did against the first rival that can fairly be compared with it. */
export function verdict(scores) {
  if (!scores) return el("span", { class: "quiet" }, "not scored");
  const [metric, sign] = headline(scores);
  const [name, rival] = rivalsOf(scores).find(([, it]) => it[metric] != null && !it.has_learnt_test_rows) ?? [];
  if (!rival) return el("span", { class: "quiet" }, "nothing to compare with");
  const gain = scores[metric] - rival[metric];
  if (gain === 0) return `level with ${name} in ${words(metric)}`;
  const change = rival[metric] === 0 ? `${figure(scores[metric])} against 0` : signed(gain / Math.abs(rival[metric]));
  return el("span", {}, el("span", { class: sign * gain > 0 ? "good" : "bad" }, sign * gain > 0 ? "better" : "worse"), ` than ${name}: ${words(metric)} ${change}`);
}

function details([name, rows]) {
  const columns = [...new Set(Object.values(rows).flatMap(Object.keys))];
  const header = [CORNERS[name] ?? "", ...(name === "confusion" ? columns : columns.map(words))];
  return titled(words(name), table(header, Object.entries(rows).map(([key, row]) => [key, ...columns.map((it) => row[it])]), "None."));
}

function search(candidates, metrics) {
  const params = Object.keys(candidates[0].params);
  const row = (it) => Object.assign([...params.map((name) => it.params[name]), ...metrics.map((name) => it.scores?.[name])], { changed: it.chosen });
  return titled("Candidates, with the chosen one marked", table([...params, ...metrics.map(words)], candidates.map(row)));
}

/** Takes the answer of `/admin/models/{id}`. */
export function evaluation({ id, params, evaluation: scores, candidates, warnings }) {
  const settings = Object.entries(params ?? {}).map(([name, value]) => `${name} ${figure(value)}`).join(", ");
  const about = [settings && quiet(`Settings: ${settings}.`), warnings.map((text) => el("p", { class: "bad" }, `Warning: ${text}.`))].filter(Boolean);
  if (!scores) return titled(`Generation ${id}`, quiet("It was not scored."), ...about);
  const metrics = metricsOf(scores);
  const row = ([name, values]) => [name, ...metrics.map((metric) => values[metric])];
  return titled(`Scores of generation ${id}`,
    table(["model", ...metrics.map(words)], [[`generation ${id}`, scores], ...rivalsOf(scores)].map(row)),
    rivalsOf(scores).length > 0 && quiet("All were scored on the same held-out rows."),
    scores.served?.has_learnt_test_rows && quiet("The one served before had learnt these rows, so its scores are too good."),
    scores.note && quiet(scores.note),
    ...about,
    el("div", { class: "columns" }, Object.entries(scores).filter(([, value]) => isTable(value)).map(details)),
    candidates.length > 1 && search(candidates, metrics));
}
