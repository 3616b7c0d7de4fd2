// The client, the command line and the relay give one verdict on every record.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Key } from "agora-relay";
import { Relay, agora, folderWith } from "./support/agora.js";
import { Chance } from "./support/chance.js";
import { readVectors } from "./support/vectors-file.js";
import { allOf, failuresIn, inputOf, verdictOn } from "./support/vectors.js";
import { all } from "./support/waiting.js";
import * as forge from "./vectors/forge.js";

const SEED = Number(process.env.SEED ?? 1);
const ROUNDS = Number(process.env.ROUNDS ?? 2000);
const UNLIMITED = "[limits]\nrate_limits = false";
const VERIFIED = "verified";
const UNREADABLE = ["malformed_json", "number_not_interoperable"];

/** The relay compares topics right after verifying, so no policy of its own blurs the verdict. */
async function relaysVerdictOn(relay: Relay, input: string | Uint8Array): Promise<string> {
  const url = `${relay.url}/v1/agora/topics/no-record-has-this-topic/records`;
  const answer = await fetch(url, { method: "POST", body: Buffer.from(input) });
  const { error } = (await answer.json()) as { error: string };
  return error === "topic_mismatch" ? VERIFIED : error;
}

/** The id or the refusal's code that `agora verify` gives each line. */
async function commandsVerdictsOn(lines: string[]): Promise<string[]> {
  const cwd = folderWith({ records: lines.join("\n") });
  const { stdout, stderr } = await agora(["verify", "--json", "records"], { cwd }).catch((e) => e);
  const refusals = Array.from(`${stderr}`.matchAll(/^line (\d+): .*\((\w+)\)$/gm));
  const codes = new Map(refusals.map(([, line, code]) => [Number(line), code!]));
  const ids = `${stdout}`.split("\n");
  return lines.map((_, at) => codes.get(at + 1) ?? JSON.parse(ids.shift()!)["record/id"]);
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

test(`random records, good and damaged, get one verdict, and the good ones come back (SEED=${SEED})`, async (t) => {
  const [relay, chance] = [await Relay.start(t, UNLIMITED), new Chance(SEED)];
  const tally: Record<string, number> = {};
  const [good, lines] = [[] as string[], [] as [text: Buffer, verdict: string][]];
  for (let round = 0; round < ROUNDS; round++) {
    const input = chance.record();
    const verdict = await verdictOn(input);
    const ours = verdict.replace(/^sha256:.*/, VERIFIED);
    assert.equal(ours, await relaysVerdictOn(relay, input), `round ${round}: ${input}`);
    tally[ours] = (tally[ours] ?? 0) + 1;
    if (ours === VERIFIED) good.push(`${input}`);
    // In a file, bad syntax hides where a document ends. In good syntax, a line feed is a space.
    if (!UNREADABLE.includes(ours)) lines.push([input, verdict]);
  }
  t.diagnostic(JSON.stringify(tally));
  assert.ok(tally[VERIFIED]! > ROUNDS / 10 && Object.keys(tally).length >= 8, "too little variety");

  assert.deepEqual(
    await commandsVerdictsOn(lines.map(([text]) => `${text}`.replaceAll("\n", " "))),
    lines.map(([, verdict]) => verdict),
  );

  const stored = new Set<string>();
  for (const outcome of await relay.operator.publishAll(good)) {
    // This relay trusts no council, and its clock is past the end of some delegations.
    if (outcome instanceof Error) assert.match(outcome.code, /^(nym_proof|delegation)_invalid$/);
    else stored.add(outcome.id);
  }
  assert.ok(stored.size > ROUNDS / 100);
  const query = ["query", "--prefix=", "--include-flagged", "--json", `--relay=${relay.url}`];
  const served = await all(relay.client.records({ prefix: "", includeFlagged: true }));
  assert.deepEqual(new Set(served.map((record) => record["record/id"])), stored);
  assert.deepEqual(
    (await agora(query)).split("\n").map((line) => JSON.parse(line)),
    served,
  );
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
