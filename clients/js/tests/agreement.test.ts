// The client and the relay give one verdict on every record.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Key } from "agora-relay";
import { Relay, agora, folderWith } from "./support/agora.js";
import { Chance } from "./support/chance.js";
import { readVectors } from "./support/vectors-file.js";
import { allOf, failuresIn, inputOf, verdictOn } from "./support/vectors.js";
import * as forge from "./vectors/forge.js";

const SEED = Number(process.env.SEED ?? 1);
const ROUNDS = Number(process.env.ROUNDS ?? 2000);
const UNLIMITED = "[limits]\nrate_limits = false";
const VERIFIED = "verified";

/** The relay compares topics right after verifying, so no policy of its own blurs the verdict. */
async function relaysVerdictOn(relay: Relay, input: string | Uint8Array): Promise<string> {
  const url = `${relay.url}/v1/agora/topics/no-record-has-this-topic/records`;
  const answer = await fetch(url, { method: "POST", body: Buffer.from(input) });
  const { error } = (await answer.json()) as { error: string };
  return error === "topic_mismatch" ? VERIFIED : error;
}

test("the client holds to every vector, and signs each valid one the same", async () => {
  assert.deepEqual(await failuresIn(readVectors()), []);
});

test("the relay holds to every vector", async (t) => {
  const relay = await Relay.start(t, UNLIMITED);
  const failures = [];
  for (const vector of allOf(readVectors())) {
    const verdict = await relaysVerdictOn(relay, inputOf(vector));
    if (verdict !== (vector.error ?? VERIFIED)) failures.push(`${vector.name}: ${verdict}`);
  }
  assert.deepEqual(failures, []);
});

test(`random records, good and damaged, get the same verdict (SEED=${SEED})`, async (t) => {
  const [relay, chance] = [await Relay.start(t, UNLIMITED), new Chance(SEED)];
  const tally: Record<string, number> = {};
  for (let round = 0; round < ROUNDS; round++) {
    const input = chance.record();
    const ours = (await verdictOn(input)).replace(/^sha256:.*/, VERIFIED);
    assert.equal(ours, await relaysVerdictOn(relay, input), `round ${round}: ${input}`);
    tally[ours] = (tally[ours] ?? 0) + 1;
  }
  t.diagnostic(JSON.stringify(tally));
  assert.ok(tally[VERIFIED]! > ROUNDS / 10 && Object.keys(tally).length >= 8, "too little variety");
});

test(`random drafts are signed as \`agora sign\` does, and come back whole (SEED=${SEED})`, async (t) => {
  const [relay, chance] = [await Relay.start(t), new Chance(SEED)];
  const key = await Key.fromSeed(forge.seed(forge.AUTHOR));
  const drafts = Array.from({ length: ROUNDS / 5 }, (_, n) =>
    forge.draft({ content: { n, v: chance.value() } }),
  );
  const texts = drafts.map((draft) => chance.spell(draft, " \t"));
  const cwd = folderWith({ "key.pem": await key.toPem() });
  const theirs = await agora(["sign", "--key=key.pem"], { cwd, input: texts.join("\n") });

  const fromTexts = await Promise.all(texts.map((text) => key.sign(text)));
  assert.deepEqual(
    fromTexts,
    theirs.split("\n").map((line) => JSON.parse(line)),
  );
  const fromObjects = await relay.publish(key, ...(drafts as never[]));
  assert.deepEqual(fromObjects, fromTexts);
  const served = [];
  for await (const { content } of relay.client.records({ topic: "t/a" })) served.push(content);
  assert.deepEqual(
    served,
    fromTexts.map(({ content }) => content),
  );
});
