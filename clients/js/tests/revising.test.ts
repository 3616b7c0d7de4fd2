import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, Key, comment } from "agora-relay";
import { Relay } from "./support/agora.js";
import { Proxy, answer } from "./support/proxy.js";
import { all, bodiesOf } from "./support/waiting.js";

const [key, stranger] = [await Key.generate(), await Key.generate()];

test("an edit replaces the current revision, and keeps its place", async (t) => {
  const relay = await Relay.start(t);
  const { client } = relay;
  const more = { "record/tags": ["x"], "record/lang": "en", "record/policy": "sha256:abcdefghi" };
  const [first] = await relay.publish(key, comment("t", "one", more));
  const id = first!["record/id"];
  const second = await client.edit(id, "two", key);
  const third = await client.edit(id, { body: "three" }, key);

  assert.equal(third["record/supersedes"], second["record/id"]);
  assert.deepEqual({ ...third, ...more }, third);
  const current = await all(client.records({ topic: "t", tag: "x", current: true }));
  assert.deepEqual(bodiesOf(current), ["three"]);
  assert.equal((await client.page({ topic: "t" })).revisions[id], third["record/id"]);
  await assert.rejects(client.edit(id, "mine", stranger), { code: "not_author" });
});

test("a withdrawal takes back every revision", async (t) => {
  const relay = await Relay.start(t);
  const { client } = relay;
  const id = (await relay.publish(key, "one", "other"))[0]!["record/id"];
  const second = await client.edit(id, "two", key);
  await assert.rejects(client.withdraw(id, stranger), { code: "not_author" });

  const withdrawal = (await client.withdraw(id, key, { reason: "wrong" }))[0]!["record/id"];
  await assert.rejects(client.withdraw(withdrawal, key), /is a withdrawal/);
  await assert.rejects(client.edit(withdrawal, "undone", key), /is a withdrawal/);
  for (const gone of [id, second["record/id"]]) {
    await assert.rejects(client.get(gone), { code: "record_gone", reason: "superseded" });
  }
  assert.deepEqual(bodiesOf(await all(client.records({ topic: "t", kind: "comment" }))), ["other"]);
});

test("more revisions than one withdrawal names are all taken back", async (t) => {
  const relay = await Relay.start(t);
  const records = [await key.sign(comment("t", "0"))];
  while (records.length < 260) {
    const more = { "record/supersedes": records.at(-1)!["record/id"] };
    records.push(await key.sign(comment("t", `${records.length}`, more)));
  }
  await relay.client.publishAll(records);
  assert.equal((await relay.client.withdraw(records[0]!["record/id"], key)).length, 2);
  assert.equal((await relay.client.count({ topic: "t", kind: "comment" })).count, 0);
});

test("a false list of revisions gets no other record changed", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  const client = new Client(proxy.url);
  const records = await relay.publish(key, "meant", "other");
  const [meant, other] = records.map((record) => record["record/id"]) as [string, string];
  const lie = answer(200, JSON.stringify({ current: other, revisions: [meant, other] }));
  proxy.plan("revisions", lie, lie);

  await assert.rejects(client.edit(meant, "new", key), { code: "record_id_mismatch" });
  await client.withdraw(meant, key);
  assert.deepEqual(bodiesOf(await all(client.records({ topic: "t", current: true }))), ["other"]);
});

test("a proxy takes back only what was signed under its delegation", async (t) => {
  const relay = await Relay.start(t);
  const { client } = relay;
  const expiresAt = new Date(Date.now() + 3_600_000);
  const delegation = await key.delegate(stranger.did, { topics: "*", expiresAt });
  const own = (await relay.publish(key, "own"))[0]!["record/id"];
  const { id } = await client.publish(await stranger.sign(comment("t", "its"), { delegation }));

  await assert.rejects(client.withdraw(own, stranger, { delegation }), { code: "not_author" });
  await client.withdraw(id, stranger, { delegation });
  assert.deepEqual(bodiesOf(await all(client.records({ topic: "t", kind: "comment" }))), ["own"]);
});
