// Asking a relay how some records stand.

/** @import { Client } from "agora-relay" */

const MOST_IDS = 500;

/**
 * Each record's flags, which are `gone` or `absent` for one that the relay does not serve, and the
 * record itself, not verified.
 * @param {Client} client
 * @param {string[]} ids
 */
export async function lookUp(client, ids) {
  /** @type {Map<string, { flags: string[], record?: AgoraRecord }>} */
  const found = new Map();
  for (const left = [...ids]; left.length;) {
    const asked = left.splice(0, MOST_IDS);
    /** @type {Lookup} */
    const answer = await client.request("lookup", {
      method: "POST",
      body: JSON.stringify({ ids: asked }),
    });
    for (const id of answer.unknown) found.set(id, { flags: ["absent"] });
    for (const id of Object.keys(answer.gone)) found.set(id, { flags: ["gone"] });
    for (const record of answer.records) {
      found.set(record["record/id"], { flags: answer.flags[record["record/id"]] ?? [], record });
    }
    if (answer.deferred.length < asked.length) left.push(...answer.deferred);
  }
  return found;
}
