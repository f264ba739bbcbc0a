// What the centres can be plotted against, and the two of those that keep them furthest apart.

/** Pairs are tried among so many axes, on so many clusters. */
const TRIED = 30;
/** Centres that are this share of the plot apart count as half separated. */
const NEAR = 0.15;

const nameOf = (column, category) => (category == null ? column : `${column}=${category}`);

/** Each numeric column that the model has, and each category's share. `ofRow` takes a row's text by column. */
export function axesOf(schema, { center, categories = {} }) {
  const withParts = ({ name, date_parts: parts = [] }) => [name, ...parts];
  const numeric = schema.filter(({ kind }) => kind === "numeric").flatMap(withParts).slice(0, center.length);
  const mean = (name, at) => ({ name, of: (cluster) => cluster.center[at], ofRow: (row) => (row.get(name) ? Number(row.get(name)) : NaN) });
  const share = (column, category) =>
    ({ name: nameOf(column, category), of: (cluster) => cluster.categories[column][category], ofRow: (row) => Number(row.get(column) === category) });
  return [...numeric.map(mean), ...Object.entries(categories).flatMap(([column, all]) => Object.keys(all).map((it) => share(column, it)))];
}

/** By axis, the standard deviation of all rows. */
function deviations(segments) {
  const contrasts = segments.flatMap(({ columns }) => columns).filter(({ difference }) => difference !== 0);
  return new Map(contrasts.map(({ name, category, value, overall, difference }) => [nameOf(name, category), (value - overall) / difference]));
}

/** For each two clusters, their distance along an axis as a share of the plot. What is small beside the rows' spread stays small. */
function gaps(axis, clusters, deviation) {
  const values = clusters.map(axis.of);
  const width = Math.max(Math.max(...values) - Math.min(...values), 3 * deviation) || 1;
  return values.flatMap((value, at) => values.slice(0, at).map((other) => (value - other) / width));
}

/** Each two centres count up to 1, so a second axis gains most by separating those that the first does not. */
function separation(across, up) {
  const distances = across.map((gap, at) => Math.hypot(gap, up?.[at] ?? 0));
  return distances.reduce((sum, distance) => sum + distance / (distance + NEAR), 0);
}

export function bestAxes(axes, clusters, segments) {
  const [spread, largest] = [deviations(segments), clusters.toSorted((a, b) => b.size - a.size).slice(0, TRIED)];
  const notable = axes.filter(({ name }) => spread.has(name));
  const measured = (notable.length > 1 ? notable : axes).map((axis) => {
    const own = gaps(axis, largest, spread.get(axis.name) ?? 0);
    return { axis, gaps: own, alone: separation(own) };
  });
  const tried = measured.sort((a, b) => b.alone - a.alone).slice(0, TRIED);
  const pairs = tried.flatMap((across, at) => tried.slice(at + 1).map((up) => [separation(across.gaps, up.gaps), across.axis, up.axis]));
  return pairs.sort(([a], [b]) => b - a)[0]?.slice(1) ?? [axes[0], axes[0]];
}
