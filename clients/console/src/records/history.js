// The earlier versions of an edited record.

import { verify } from "agora-relay";
import { when } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { FLAGS, recordAddress, whyMissing } from "./card.js";
import { contentOf } from "./content.js";
import { CAN_SIGN } from "./identity.js";
import { lookUp } from "./look-up.js";

/** @import { Client } from "agora-relay" */
/** @import { Setting } from "./card.js" */

const MOST_SHOWN = 20;

/**
 * Newest first.
 * @param {Client} client
 * @param {AgoraRecord} current
 * @param {Setting} setting
 */
export async function history(client, current, setting) {
  const { "record/id": id, "author/participant-id": author } = current;
  const earlier = (await client.revisions(id)).revisions.filter((other) => other !== id);
  const ids = earlier.slice(-MOST_SHOWN).reverse();
  const found = await lookUp(client, ids);
  const versions = ids.map(async (other) => {
    const { record, flags = [] } = found.get(other) ?? {};
    if (!record || flags.some((flag) => FLAGS[flag])) {
      return h("li", { class: "muted" }, whyMissing(flags));
    }
    if (CAN_SIGN) await verify(record);
    // Nothing signs the list of revisions.
    if (record["author/participant-id"] !== author) throw new Error(`${other} is another author's`);
    const link = h(
      "a",
      { class: "permalink", href: recordAddress(setting, other) },
      when(record["authored/at"]),
    );
    return h("li", {}, link, ...contentOf(record, true));
  });
  const rest = earlier.length - ids.length;
  return h(
    "ol",
    { class: "history", "aria-label": "Earlier versions" },
    ...(await Promise.all(versions)),
    !earlier.length && h("li", { class: "muted" }, whyMissing(["gone"])),
    rest > 0 && h("li", { class: "muted" }, `And ${count(rest, "older version")}.`),
  );
}
