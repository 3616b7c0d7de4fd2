// Runs the published vectors. It uses nothing of Node, so a browser runs it too.

import { hex } from "@scure/base";
import { InvalidError, Key, canonical, verify } from "agora-relay";

export interface Vector {
  name: string;
  record?: string;
  record_hex?: string;
  pad?: [marker: string, unit: string, count: number];
  id?: string;
  error?: string;
}

export interface Vectors {
  valid: (Vector & { record: string; signer_seed_hex: string; canonical: string })[];
  refused: Vector[];
  special: Vector[];
}

export const allOf = ({ valid, refused, special }: Vectors) => [...valid, ...refused, ...special];

export function inputOf({ record = "", record_hex, pad }: Vector): string | Uint8Array {
  if (record_hex) return hex.decode(record_hex);
  return pad ? record.replace(pad[0], pad[1].repeat(pad[2])) : record;
}

/** The record's id, or the code of its refusal. */
export async function verdictOn(input: string | Uint8Array): Promise<string> {
  try {
    return (await verify(input))["record/id"];
  } catch (error) {
    if (error instanceof InvalidError) return error.code;
    throw error;
  }
}

/** A line for each vector that the client gets wrong. */
export async function failuresIn(vectors: Vectors): Promise<string[]> {
  const failures = [];
  for (const vector of allOf(vectors)) {
    const verdict = await verdictOn(inputOf(vector));
    if (verdict !== (vector.id ?? vector.error)) failures.push(`${vector.name}: ${verdict}`);
  }
  if (failures.length) return failures;
  for (const vector of vectors.valid) {
    const key = await Key.fromSeed(hex.decode(vector.signer_seed_hex));
    const record = await verify(vector.record);
    const again = await key.sign(vector.record, { delegation: record.signature["key/delegation"] });
    for (const stamp of ["relay/received-at", "relay/id", "relay/hops"]) delete record[stamp];
    if (canonical(record) !== vector.canonical) failures.push(`${vector.name}: read otherwise`);
    if (canonical(again) !== vector.canonical) failures.push(`${vector.name}: signed otherwise`);
  }
  return failures;
}
