// A form that assigns a point, a plot of the centres, and what sets each cluster apart.

import { axesOf, bestAxes } from "./axes.js";
import { centres, commonest, differences } from "./clusters.js";
import { brief, draw, el, field, fill, form, get, segment, titled, write } from "./kit.js";
import { plot } from "./plot.js";
import { rowFields } from "./row.js";

/** An imported model has no figures of its training rows. */
const ifKept = (path, otherwise) => get(path).catch((error) => (error.status === 503 ? otherwise : Promise.reject(error)));

export default function panel(place) {
  const [picture, apart, list, answer] = ["plot", "segments", "clusters", "assigned"].map((id) => el("div", { id }));
  const pickers = ["Across", "Up"].map((label) => field(label, { wide: true, suggestions: [], input: showPlot }));
  const fields = rowFields();
  let [summary, clusters, axes, best, asked, point] = [];

  function showPlot() {
    const chosen = pickers.map(({ input }, nth) => axes.find(({ name }) => name === input.value) ?? best[nth]);
    draw(picture, plot(clusters, chosen, point));
  }

  /** Only for a new generation, so that the axes do not jump as rows come. */
  function adapt({ fields: { schema } }, segments) {
    const [first] = clusters;
    axes = axesOf(schema, first);
    best = bestAxes(axes, clusters, segments);
    pickers.forEach((picker, nth) => {
      picker.suggest(axes.map(({ name }) => name));
      picker.input.placeholder = best[nth].name;
    });
    const shares = (column) => first.categories?.[column.name];
    const mean = (column) => !column.date_parts && axes.find(({ name }) => name === column.name)?.of(first).toPrecision(6);
    const typical = (column) => (shares(column) ? commonest(shares(column)) : mean(column) && String(Number(mean(column))));
    fields.show(schema.map((column) => ({ ...column, categories: shares(column) && Object.keys(shares(column)) })), typical);
  }

  async function assign() {
    const { values, line, warning } = asked;
    const [id, percentile] = await Promise.all([get(`/assign/${segment(line)}`), ifKept(`/percentile/${segment(line)}`)]);
    point = { id, values };
    showPlot();
    const distance = percentile == null ? "" : ` It is further from the centre than ${brief(percentile)}% of the training rows are from theirs.`;
    return el("p", {}, el("b", {}, `Cluster ${id}.`), distance, " ", el("span", { class: "bad" }, warning));
  }

  async function refresh(latest) {
    const [all, segments] = await Promise.all([get("/clusters"), ifKept("/segments?howMany=20", [])]);
    clusters = all;
    if (latest !== summary) adapt((summary = latest), segments);
    showPlot();
    draw(apart, differences(segments));
    draw(list, centres(clusters, axes));
    if (asked) await fill(answer, assign);
  }

  const ask = () => {
    asked = fields.read();
    return fill(answer, assign);
  };
  const add = async () => {
    const said = await write(`/add/${segment(fields.read().line)}`);
    await refresh(summary);
    return said || "Added.";
  };
  place.append(
    el("div", { class: "columns" },
      titled("Centres", el("div", { class: "row" }, pickers), picture),
      titled("A point", form([fields], "Assign", ask), answer, form([], "Add it to the data", add, { writes: true }))),
    titled("What sets each cluster apart", apart),
    titled("Every column", list));
  return refresh;
}
