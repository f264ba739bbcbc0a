// Requests to the server.

export const base = location.origin + location.pathname.replace(/\/[^/]*$/, "");
export const session = { readOnly: false, token: null };

const READ_TIMEOUT_MS = 60_000;
/** By request, the idempotency key of each write that may or may not have been stored. */
const unsettled = new Map();

/** An id as one segment of a path. A browser would resolve dots alone, and the server ignores a semicolon. */
export const segment = (id) => (/^\.\.?$/.test(id) ? `${id};` : encodeURIComponent(id));

/** Resolves to `status`, `statusText`, `headers` and `text`, whatever the status is. */
export async function exchange(path, { method = "GET", body, accept = "application/json", key } = {}) {
  const headers = { accept };
  if (session.token) headers.authorization = `Bearer ${session.token}`;
  if (key) headers["idempotency-key"] = key;
  const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null;
  try {
    const response = await fetch(base + path, { method, body, headers, signal });
    return { status: response.status, statusText: response.statusText, headers: response.headers, text: await response.text() };
  } catch {
    throw new Error("The server does not answer.");
  }
}

/** As `exchange`, but a refusal is thrown, with the server's message and its `status`. */
export async function request(path, options) {
  const response = await exchange(path, options);
  if (response.status < 300) return response;
  throw Object.assign(new Error(response.text || `${response.status} ${response.statusText}`), { status: response.status });
}

/** A malformed request would be refused again. */
export const mayRetry = (error) => error.status !== 400;

export const send = async (path, options) => (await request(path, options)).text;
export const get = async (path) => JSON.parse(await send(path));

/** As `get`, but `otherwise` for an unknown id. */
export const find = (path, otherwise = null) => get(path).catch((error) => (error.status === 404 ? otherwise : Promise.reject(error)));

/** What the server says beside storing a write; usually nothing. */
export const remarks = ({ text, headers }) => [text.trim(), headers.get("x-gemsbok-warning")].filter(Boolean).join("; ");

/** Resolves to the server's remarks, once the answers reflect the write. Repeating one that failed counts once. */
export async function write(path, body, method = "POST") {
  const name = JSON.stringify([method, path, body]);
  const key = unsettled.get(name) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  try {
    const response = await request(`${path}${path.includes("?") ? "&" : "?"}wait=true`, { method, body, key });
    unsettled.delete(name);
    return remarks(response);
  } catch (error) {
    unsettled.set(name, key);
    throw error;
  }
}
