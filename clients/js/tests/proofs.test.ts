import assert from "node:assert/strict";
import { test } from "node:test";
import { Key, comment, verifyProof } from "agora-relay";
import { Relay, agora, folderWith } from "./support/agora.js";
import { until } from "./support/waiting.js";

const key = await Key.generate();

test("every record has a proof, in a tree of every shape", async (t) => {
  const relay = await Relay.start(t);
  const records = [];
  for (let size = 1; size <= 7; size++) {
    records.push(...(await relay.publish(key, `${size}`)));
    for (const [index, record] of records.entries()) {
      const inclusion = await relay.client.proof(record);
      assert.deepEqual([inclusion.index, inclusion.size], [index, size]);
    }
  }
});

test("a proof holds offline, and for nothing else", async (t) => {
  const relay = await Relay.start(t);
  const relayKey = await relay.client.relayKey();
  const [record, sibling, , foreign] = await relay.publish(key, "a", "b", "c", comment("u", "d"));
  const { proof } = await relay.client.proof(record!["record/id"]);
  const cwd = folderWith({ record: JSON.stringify(record), proof });
  await agora(["verify", "record", "--proof=proof", `--relay-key=${relayKey}`], { cwd });

  const saved = `\ufeff${proof.replaceAll("\n", "\r\n")}\r\n`;
  assert.equal((await verifyProof(saved, JSON.stringify(record), relayKey)).size, 3);
  for (const [text, other, signer, message] of [
    [proof, sibling, relayKey, /does not show/],
    [proof.replace("index 0", "index 1"), record, relayKey, /does not show/],
    [proof.replace(/index 0\n.*\n/, "index 0\n"), record, relayKey, /does not show/],
    [proof.replace("\n3\n", "\n4\n"), record, relayKey, /did not sign/],
    [proof, foreign, relayKey, /another relay or topic/],
    [proof, record, key.publicKey, /another relay or topic/],
    [proof.slice(0, proof.indexOf("—")), record, relayKey, /not in the form/],
  ] as const) {
    await assert.rejects(verifyProof(text, other!, signer), { code: "proof_invalid", message });
  }
});

test("a witness's cosignature is checked", async (t) => {
  const [relay, witness] = [await Relay.start(t), await Relay.start(t)];
  const relayKey = await relay.client.relayKey();
  await witness.restart(`witness_for = ["${relayKey}"]`);
  const vkey = (await witness.client.status()).witness_vkey as string;
  await relay.restart(`[[witnesses]]\nurl = "${witness.url}/v1/agora/witness"\nvkey = "${vkey}"`);
  const record = (await relay.publish(key, "a"))[0]!;

  const witnessed = () => relay.client.proof(record, { witnesses: [vkey] });
  await until(() => witnessed().catch((error) => assert.equal(error.status, 404)));
  const { proof } = await witnessed();
  const bare = proof.replace(/— \S+\/witness .*\n/, "");
  assert.equal((await verifyProof(bare, record, relayKey)).index, 0);
  const forged = proof.replace(
    /(\/witness .{40})(.)/,
    (_, start, digit) => start + (digit === "A" ? "B" : "A"),
  );
  for (const text of [bare, forged]) {
    await assert.rejects(verifyProof(text, record, relayKey, [vkey]), /not cosigned/);
  }
});
