// Finding a record's revisions, and signing only what will have effect on them. Nothing signs a
// relay's list of revisions, so it only says where to look: otherwise a relay could have any of an
// author's records replaced or withdrawn.

import { PARTICIPANT, keyOf } from "../ed25519.js";
import { InvalidError, RefusedError } from "../errors.js";
import type { Key, SignOptions } from "../key.js";
import type { AgoraRecord } from "../record/types.js";

/** What signed links join to `named`. The farthest come first, and `named` is the last. */
export async function family(
  named: AgoraRecord,
  candidates: string[],
  get: (id: string) => Promise<AgoraRecord>,
): Promise<AgoraRecord[]> {
  const held: AgoraRecord[] = [];
  const wanted = new Set([...candidates, named["record/supersedes"]]);
  for (const id of wanted) {
    const found = id && id !== named["record/id"] && (await get(id).catch(unlessMissing));
    if (!found || homeOf(found) !== homeOf(named)) continue;
    held.push(found);
    wanted.add(found["record/supersedes"]);
  }
  const joined = new Set([named]);
  for (const one of joined) {
    for (const other of held) if (replaces(one, other) || replaces(other, one)) joined.add(other);
  }
  return [...joined].reverse();
}

/** A relay would store a revision or a withdrawal that breaks these rules, to no effect. */
export function checkChangeable(record: AgoraRecord, key: Key, options: SignOptions = {}): void {
  const { certificate, delegation } = options;
  const signingAs =
    certificate?.["nym/id"] ?? PARTICIPANT + keyOf(delegation?.principal_key ?? key.did);
  const { "record/id": id, "author/participant-id": author } = record;
  if (author !== signingAs) {
    throw new InvalidError("not_author", `${id} is by ${author}, and not by ${signingAs}`);
  }
  if (
    record["record/kind"] === "withdrawal" &&
    record["content/schema"] === "record-withdrawal.v1"
  ) {
    throw new InvalidError("invalid_argument", `${id} is a withdrawal, which is for good`);
  }
}

function replaces(newer: AgoraRecord, older: AgoraRecord): boolean {
  return newer["record/supersedes"] === older["record/id"];
}

function homeOf(record: AgoraRecord): string {
  return record["author/participant-id"] + record["topic/key"];
}

function unlessMissing(error: unknown): undefined {
  // The envelope admits pointers that are no record's id.
  if (error instanceof InvalidError) return;
  if (!(error instanceof RefusedError && /^record_(unknown|gone)$/.test(error.code))) throw error;
}
