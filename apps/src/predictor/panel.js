// A form made from the schema, the model's answer to it, its reasons, and what the model looks at.

import { bar, csv, el, field, figure, fill, form, get, quiet, segment, send, table } from "./kit.js";

const SHOWN = 15;

export default function panel(place, summary) {
  const { schema } = summary.fields;
  const target = schema.find((column) => column.target);
  const isAsked = (column) => column.kind !== "ignored" && !column.target;
  const inputs = schema.map((column) => {
    const options = column.categories && ["", ...column.categories];
    return isAsked(column) ? field(column.name, { options, placeholder: column.date_parts ? "2020-01-31, or missing" : "missing" }) : null;
  });
  const [answer, reasons, importances] = ["prediction", "reasons", "importances"].map((id) => el("div", { id }));
  const row = () => segment(csv(inputs.map((entry) => entry?.input.value ?? "")));

  const predict = async () => {
    if (target.kind === "numeric") return table([target.name], [[Number(await send(`/predict/${row()}`))]]);
    const classes = (await get(`/classificationDistribution/${row()}`)).sort((a, b) => b.value - a.value);
    return table([target.name, "probability", ""], classes.slice(0, 12).map(({ id, value }) => [id, value, bar(value)]));
  };
  const explain = async () => {
    const reason = await get(`/explain/${row()}`);
    const ranked = Object.entries(reason.contributions).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    const rows = ranked.slice(0, SHOWN).map(([name, part]) => [name, part, bar(Math.abs(part / ranked[0][1]) || 0)]);
    if (ranked.length > SHOWN) rows.push(["all others", ranked.slice(SHOWN).reduce((sum, [, part]) => sum + part, 0), ""]);
    const subject = reason.class === null ? target.name : `the ${reason.scale} of ${reason.class}`;
    const account = quiet(`These take ${subject} from ${figure(reason.base)}, the average, to ${figure(reason.value)}.`);
    return el("div", {}, table(["predictor", "contribution", ""], rows), account);
  };
  const rank = async () => {
    const ranked = await get("/importances");
    const rows = ranked.slice(0, SHOWN).map(({ column, gain, use }) => [column, use, gain, bar(gain / ranked[0].gain || 0)]);
    return table(["predictor", "share of tests", "share of gain", ""], rows);
  };
  const ask = async () => void (await Promise.all([fill(answer, predict), fill(reasons, explain)]));
  const section = (title, content) => el("div", {}, el("h3", {}, title), content);

  place.append(
    form(inputs, "Predict", ask),
    el("div", { class: "columns" }, section("Prediction", answer), section("Reasons", reasons), section("Importance", importances)),
  );
  return () => Promise.all([ask(), fill(importances, rank)]);
}
