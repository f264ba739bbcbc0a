// The form for a server's token.

import { get, session } from "./client.js";
import { byId, el } from "./dom.js";
import { field, form } from "./forms.js";

/** A key without the scope `admin` gets a 403. */
export const needsToken = (error) => error.status === 401 || (error.status === 403 && session.token !== null);

/** Resolves once a token has been accepted. */
export function signIn() {
  const token = field("Bearer token", { type: "password", required: true, wide: true, pattern: "[ -~]*", title: "ASCII characters" });
  const reason = session.token === null ? "This server needs its token." : "This server no longer accepts the token.";
  return new Promise((resolve) => {
    const check = async () => {
      session.token = token.input.value;
      try {
        await get("/admin/status");
        resolve();
      } catch (error) {
        if (error.status !== 401) throw error;
        token.input.select();
        return el("span", { class: "bad" }, "That token is wrong.");
      }
    };
    document.body.dataset.screen = "sign-in";
    byId("sign-in").replaceChildren(el("h2", {}, "Sign in"), el("p", {}, reason), form([token], "Sign in", check));
    token.input.focus();
  }).then(() => byId("sign-in").replaceChildren());
}
