// A form made from the schema, the model's answer to it, its reasons, and what the model looks at.

import { bar, el, figure, fill, form, get, percent, precise, quiet, segment, send, table, titled } from "./kit.js";
import { rowFields } from "./row.js";

const SHOWN = 10;

/** The form for a first file then asks for the column to predict. */
export const needsTarget = true;

async function predict(target, row) {
  if (target.kind === "numeric") return el("div", { class: "tile" }, target.name, el("b", {}, precise(Number(await send(`/predict/${row}`)))));
  const classes = (await get(`/classificationDistribution/${row}`)).sort((a, b) => b.value - a.value);
  return [
    table([target.name, "probability", ""], classes.slice(0, SHOWN).map(({ id, value }) => [id, value, bar(value)])),
    classes.length > SHOWN && quiet(`These are the likeliest of ${figure(classes.length)} classes.`),
  ];
}

async function explain(target, row) {
  const reason = await get(`/explain/${row}`);
  const ranked = Object.entries(reason.contributions).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const signed = (part) => (part > 0 ? "+" : "") + figure(part);
  const rows = ranked.slice(0, SHOWN).map(([name, part]) => [name, signed(part), bar(Math.abs(part / ranked[0][1]))]);
  if (ranked.length > SHOWN) rows.push(["all others", signed(ranked.slice(SHOWN).reduce((sum, [, part]) => sum + part, 0)), ""]);
  const [subject, shown] = reason.class === null ? [target.name, precise] : [`the ${reason.scale} of ${reason.class}`, figure];
  return [table(["predictor", "contribution", ""], rows), quiet(`These take ${subject} from ${shown(reason.base)}, the average, to ${shown(reason.value)}.`)];
}

async function importance() {
  const ranked = await get("/importances");
  const rows = ranked.slice(0, SHOWN).map(({ column, gain, use }) => [column, percent(use), percent(gain), bar(gain / ranked[0].gain)]);
  return [table(["predictor", "share of tests", "share of gain", ""], rows), ranked.length > SHOWN && quiet(`These are the first of ${figure(ranked.length)}.`)];
}

export default function panel(place, summary) {
  const target = summary.fields.schema.find((column) => column.target);
  const [answer, reasons, importances] = ["prediction", "reasons", "importances"].map((id) => el("div", { id }));
  const fields = rowFields();
  // The answer is to the row that was submitted, whatever has been typed since.
  let asked = null;

  const showAnswer = () => Promise.all([fill(answer, () => predict(target, segment(asked.line))), fill(reasons, () => explain(target, segment(asked.line)))]);
  const ask = async () => {
    asked = fields.read();
    await showAnswer();
    return el("span", { class: "bad" }, asked.warning);
  };

  place.append(
    form([fields], "Predict", ask),
    el("div", { class: "columns" }, el("div", {}, titled("Prediction", answer), titled("Reasons", reasons)), titled("Importance", importances)));
  return ({ fields: { schema } }) => {
    fields.show(schema);
    if (asked?.values.size !== schema.length) asked = fields.read();
    return Promise.all([showAnswer(), fill(importances, importance)]);
  };
}
