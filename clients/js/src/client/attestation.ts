// A relay's signed statement of what it answered to a query.

import { digest, fromB64 } from "../bytes.js";
import { keyIn, verifies } from "../ed25519.js";
import * as shape from "../json/shape.js";
import { isObject, jcs, only, without, type Json, type JsonObject } from "../json/value.js";
import type { Params } from "./relay.js";

const CODE = "signature_invalid";
const SELECTION = "agora-selection-attestation.v1";
/** What the published attestation can state, each once. */
const PLAIN = ["topic", "about_kind", "about_id", "since", "limit", "kind", "include_flagged"];
const SHAPE = shape.object({
  schema: shape.oneOf("agora-query-attestation.v1", SELECTION),
  signature: shape.object({ "key/public": shape.key(""), value: shape.SIGNATURE }),
});

const ensure = shape.rulesOf(CODE, "query_attestation");

/**
 * Checks that a page's attestation is signed, and states `params`, these `ids`, and the page's
 * `next_cursor` and `cursor_pruned`. It gives the key that signed.
 */
export async function verifyAttestation(
  page: { query_attestation?: unknown; next_cursor?: string; cursor_pruned?: unknown },
  params: Params,
  ids: string[],
): Promise<string> {
  shape.check(page.query_attestation, SHAPE, CODE, "query_attestation");
  const stated = page.query_attestation as JsonObject;
  const part = (prefix: string) =>
    only(stated, ...Object.keys(stated).filter((name) => name.startsWith(prefix)));

  const [query, result] = [part("query/"), part("result/")];
  const isAsked =
    stated.schema === SELECTION
      ? jcs(sorted(query["query/selection"])) === jcs(sorted(params))
      : jcs(query) === jcs(describePlain(params));
  ensure(isAsked, "query/*", "is not what was asked for");
  for (const [name, given] of [
    ["result/record-ids", ids],
    ["result/next-cursor", page.next_cursor],
    ["result/cursor-pruned", page.cursor_pruned],
  ] as const) {
    ensure(jcs(result[name]) === jcs(given), name, "is not what the page has");
  }
  const covered = jcs({ ...query, ...without(result, "result/digest", "result/digest-alg") });
  ensure(result["result/digest"] === (await digest(covered)), "result/digest", "does not match");

  const { "key/public": signer, value } = stated.signature as JsonObject;
  const signed = jcs(without(stated, "signature"));
  ensure(await verifies(keyIn(signer), signed, fromB64(value)), "signature", "does not verify");
  return signer as string;
}

/** Each name's values in one order, whichever the relay's is. */
function sorted(selection: Json | Params | undefined): unknown {
  if (!isObject(selection)) return selection;
  const sort = (values: unknown) => (Array.isArray(values) ? values.map(jcs).sort() : values);
  return Object.fromEntries(Object.entries(selection).map(([name, all]) => [name, sort(all)]));
}

/** The `query/*` members of the published attestation, if it can state `params`. */
function describePlain(params: Params): object | undefined {
  const entries = Object.entries(params);
  if (!entries.every(([name, all]) => PLAIN.includes(name) && all.length === 1)) return undefined;
  const { topic, about_kind, about_id, since, limit, kind, include_flagged } = Object.fromEntries(
    entries.map(([name, [value]]) => [name, value]),
  );
  const about = about_kind && { "resource/kind": about_kind, "resource/id": about_id };
  const filter = { limit: Number(limit), since, kind, "include-flagged": include_flagged && true };
  return topic === undefined
    ? { "query/mode": "subject-records", "query/resource": about, "query/filter": filter }
    : {
        "query/mode": "topic-records",
        "query/topic-key": topic,
        "query/filter": { ...filter, about },
      };
}
