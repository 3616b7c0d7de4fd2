// Asking for a token.

import { action, explain, field, form } from "../../ui/controls.js";
import { fill, h } from "../../ui/dom.js";
import { session } from "../session.js";
import { code, remark } from "../widgets.js";

/**
 * @param {string} why
 * @returns {import("../stage.js").Scene}
 */
export function signInScene(why) {
  const problem = h("p", { class: "problem", role: "alert" });

  /** @param {string} token */
  async function submit(token) {
    fill(problem);
    try {
      // Anything else cannot go into a header, and so cannot be a token.
      const isKnown = /^[ -~]+$/.test(token) && (await session.signIn(token));
      // A token that opens more has replaced this view by now.
      fill(
        problem,
        isKnown ? "This token does not open this page." : "The relay does not know this token.",
      );
    } catch (error) {
      fill(problem, explain(error));
    }
  }

  const input = { name: "token", type: "password", autocomplete: "current-password" };
  const section = h(
    "section",
    { class: "panel narrow" },
    h("h1", {}, session.isLapsed ? "Sign in again" : "Sign in"),
    h("p", {}, why),
    form(
      (value) => void submit(value("token")),
      field("Token", { ...input, required: true, autofocus: true }),
      problem,
      h(
        "div",
        { class: "row" },
        h("button", { class: "solid" }, "Sign in"),
        session.isLapsed && action("Go on without it", () => session.signOut()),
      ),
    ),
    remark(
      "The operator token is in ",
      code("operator.token"),
      ", in the relay's data directory. A token is kept until this tab is closed.",
    ),
  );
  return { children: [section], isFleeting: true };
}
