// Numbers, times and rows as text.

/** With so many significant `digits`, though a whole part is never rounded. */
function rounded(value, digits) {
  if (typeof value !== "number") return String(value ?? "");
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1).replace(/\.?0*e/, "e");
  const precision = size >= 10 ** (digits - 1) ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return value.toLocaleString("en", { signDisplay: "negative", ...precision });
}

export const brief = (value) => rounded(value, 3);
export const figure = (value) => rounded(value, 4);
/** For a quantity in the user's own units, such as a prediction. */
export const precise = (value) => rounded(value, 6);
export const percent = (share) => (share == null ? "" : `${brief(100 * share)}%`);
export const signed = (share) => (share > 0 ? "+" : "") + percent(share);
export const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
export const when = (time) => new Date(time).toLocaleString();

/** A name such as `ndcg_at_10`. */
export const words = (name) => name.replaceAll("_", " ").replace(/\b(auc|mae|ndcg|r2|rmse|sse)\b/, (short) => short.toUpperCase());

/** One row of CSV. */
export const csv = (values) =>
  values.map((value) => (/[,"\\]/.test(value) ? `"${value.replaceAll("\\", "\\\\").replaceAll('"', '""')}"` : value)).join(",");
