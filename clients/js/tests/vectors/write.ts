// `npm run vectors` writes docs/test-vectors.json from cases.ts.

import { writeFileSync } from "node:fs";
import { VECTORS_FILE, readVectors } from "../support/vectors-file.js";
import { REFUSED, SPECIAL, VALID } from "./cases.js";
import * as forge from "./forge.js";

/** The first release published so many of each, and they stay as they are. */
const RELEASED = { valid: 4, refused: 5 };

const textOf = (record: forge.Members | string) =>
  typeof record === "string" ? record : JSON.stringify(record);

function describe(name: string, record: string) {
  const all = JSON.parse(record.trim());
  const members = forge.without(all, "relay/received-at", "relay/id", "relay/hops");
  delete members.signature.note;
  delete members.signature["key/delegation"]?.note;
  const signer = [forge.AUTHOR, forge.PROXY, forge.NYM].find(
    (one) => forge.publicKey(one) === members.signature["key/public"],
  );
  return {
    name,
    signer_seed_hex: forge.seed(signer!).toString("hex"),
    record,
    hashed: forge.canonical(forge.without(members, "record/id", "signature")),
    id: members["record/id"],
    signed: forge.canonical(forge.without(members, "signature")),
    signature: members.signature.value,
    canonical: forge.canonical(members),
  };
}

const before = readVectors();
const vectors = {
  valid: [
    ...before.valid.slice(0, RELEASED.valid),
    ...Object.entries(VALID).map(([name, record]) => describe(name, textOf(record))),
  ],
  refused: [
    ...before.refused.slice(0, RELEASED.refused),
    ...Object.entries(REFUSED).flatMap(([error, cases]) =>
      Object.entries(cases).map(([name, record]) => ({ name, error, record: textOf(record) })),
    ),
  ],
  special: Object.entries(SPECIAL).map(([name, members]) => ({ name, ...members })),
};
// In ASCII, so that no editor or tool can normalise a case away.
const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
writeFileSync(VECTORS_FILE, `${JSON.stringify(vectors, null, 2).replace(/[^\n -~]/g, escape)}\n`);
