// Asking for a token.

import { fill, h } from "../dom.js";
import { session } from "../session.js";
import { field, form, sentence } from "../widgets.js";

/** @param {string} why */
export function signInView(why) {
  const problem = h("p", { class: "problem", role: "alert" });

  /** @param {string} token */
  async function submit(token) {
    fill(problem);
    const before = session.rights;
    try {
      // Anything else cannot go into a header, and so cannot be a token.
      const isKnown = /^[ -~]+$/.test(token) && (await session.signIn(token));
      if (!isKnown) fill(problem, "The relay does not know this token.");
      else if (session.rights === before) fill(problem, "This token does not open this page.");
    } catch (error) {
      fill(problem, sentence(error));
    }
  }

  const input = { name: "token", type: "password", autocomplete: "current-password" };
  return [
    h(
      "section",
      { class: "panel narrow" },
      h("h1", {}, "Sign in"),
      h("p", {}, why),
      form(
        (value) => void submit(value("token")),
        field("Token", { ...input, required: true, autofocus: true }),
        problem,
        h("button", { class: "solid" }, "Sign in"),
      ),
      h(
        "p",
        { class: "muted" },
        "The operator token is in ",
        h("code", {}, "operator.token"),
        ", in the relay's data directory. A token is kept until this tab is closed.",
      ),
    ),
  ];
}
