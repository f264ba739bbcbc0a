// A form made from the schema, the forest's answer to it, and what the forest looks at.

import { bar, csv, el, field, fill, form, get, segment, send, table } from "./kit.js";

export default function panel(place, summary) {
  const { schema } = summary.fields;
  const target = schema.find((column) => column.target);
  const isAsked = (column) => column.kind !== "ignored" && !column.target;
  const inputs = schema.map((column) => {
    const options = column.categories && ["", ...column.categories];
    return isAsked(column) ? field(column.name, { options, placeholder: "missing" }) : null;
  });
  const [answer, importances] = [el("div", { id: "prediction" }), el("div", { id: "importances" })];

  const predict = async () => {
    const row = segment(csv(inputs.map((entry) => entry?.input.value ?? "")));
    if (target.kind === "numeric") return table([target.name], [[Number(await send(`/predict/${row}`))]]);
    const classes = (await get(`/classificationDistribution/${row}`)).sort((a, b) => b.value - a.value);
    return table([target.name, "probability", ""], classes.slice(0, 12).map(({ id, value }) => [id, value, bar(value)]));
  };
  const rank = async () => {
    const shares = await get("/feature/importance");
    const ranked = schema.map((column, at) => ({ ...column, share: shares[at] })).filter(isAsked).sort((a, b) => b.share - a.share);
    return table(["predictor", "share of tests", ""], ranked.slice(0, 15).map(({ name, share }) => [name, share, bar(share / ranked[0].share)]));
  };

  place.append(
    form(inputs, "Predict", () => fill(answer, predict)),
    el("div", { class: "columns" }, el("div", {}, el("h3", {}, "Prediction"), answer), el("div", {}, el("h3", {}, "Importance"), importances)),
  );
  return () => Promise.all([fill(answer, predict), fill(importances, rank)]);
}
