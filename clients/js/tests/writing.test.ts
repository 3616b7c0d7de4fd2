import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, Key, RefusedError, comment } from "agora-relay";
import { Relay } from "./support/agora.js";
import { Proxy, answer, loseAnswer, pass, silence } from "./support/proxy.js";
import { all, bodiesOf, until } from "./support/waiting.js";

const key = await Key.generate();
const comments = (count: number) =>
  Promise.all(Array.from({ length: count }, (_, n) => key.sign(comment("t", `${n}`))));

test("a record is new once, and a refusal has the relay's code", async (t) => {
  const { client } = await Relay.start(t);
  const [record, secret] = [await key.sign(comment("t", "a")), comment("private/t", "b")];
  const id = record["record/id"];
  assert.deepEqual(await client.publish(record), { id, isNew: true });
  assert.deepEqual(await client.publish(JSON.stringify(record, null, 2)), { id, isNew: false });
  await assert.rejects(client.publish(await key.sign(secret)), {
    name: "RefusedError",
    status: 403,
    code: "topic-namespace/private-not-on-agora",
    transient: false,
  });

  const outcomes = await client.publishAll([{ ...record, content: {} }, '{"cut', record]);
  assert.deepEqual(
    outcomes.map((outcome) => (outcome instanceof Error ? outcome.code : outcome.id)),
    ["record_id_mismatch", "malformed_json", id],
  );
});

test("every attempt sends the same bytes, and the record is stored once", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  proxy.plan("records", answer(502), loseAnswer, answer(429, "", { "retry-after": "1" }));
  const delays: number[] = [];
  const client = new Client(proxy.url, { onRetry: (_, ms) => delays.push(ms) });

  assert.equal((await client.publish(await key.sign(comment("t", "a")))).isNew, false);
  const sent = proxy.bodiesTo("records");
  assert.deepEqual(sent, Array(4).fill(sent[0]));
  assert.equal(delays[2], 1000);
  assert.deepEqual(bodiesOf(await all(client.records({ topic: "t" }))), ["a"]);
});

test("a patient client publishes through an outage, and another gives up", async (t) => {
  const [relay, record] = [await Relay.start(t), await key.sign(comment("t", "a"))];
  await relay.kill();
  await assert.rejects(relay.client.publish(record, { attempts: 2 }), {
    name: "UnreachableError",
    message: /ECONNREFUSED/,
    transient: true,
  });
  let failures = 0;
  const receipt = relay.client.publish(record, { attempts: Infinity, onRetry: () => failures++ });
  await until(() => failures > 1);
  await relay.resume();
  assert.equal((await receipt).isNew, true);
});

test("only the relay's own word counts as stored", async (t) => {
  const proxy = await Proxy.start(t, (await Relay.start(t)).url);
  const [client, record] = [new Client(proxy.url), await key.sign(comment("t", "a"))];
  for (const [fault, code] of [
    [answer(200, "<html>Log in to the Wi-Fi</html>"), "garbled"],
    [answer(200, '{"line":1,"status":201,"record/id":"sha256:another"}'), "garbled"],
    [answer(302, "", { location: "/healthz" }), "http_302"],
  ] as const) {
    proxy.plan("records", fault);
    await assert.rejects(client.publish(record), { code });
  }
});

test("silence ends in a timeout, or when the signal aborts", async (t) => {
  const proxy = await Proxy.start(t, (await Relay.start(t)).url);
  const [client, record] = [new Client(proxy.url), await key.sign(comment("t", "a"))];
  proxy.usual = silence;
  await assert.rejects(client.publish(record, { timeoutMs: 50, attempts: 1 }), /silent for 50 ms/);
  const signal = AbortSignal.timeout(50);
  await assert.rejects(client.publish(record, { signal }), { name: "TimeoutError" });
});

test("batches shrink to a proxy's limit on a body, and keep their order", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  proxy.usual = (exchange) => (exchange.body.length > 5000 ? answer(413) : pass)(exchange);
  const records = await comments(60);
  const large = await key.sign(comment("t", "x".repeat(6000)));
  const outcomes = await new Client(proxy.url).publishAll([...records, large]);
  assert.equal((outcomes.pop() as RefusedError).status, 413);
  assert.deepEqual(bodiesOf(await all(relay.client.records({ topic: "t" }))), bodiesOf(records));
});

test("a batch past the relay's rate limit is waited out, in order", async (t) => {
  const relay = await Relay.start(t, "[limits]\nrecords_per_second = 4\nrecord_burst = 4");
  // A direct client has no limits.
  const fetchAsProxied: typeof fetch = (url, init) =>
    fetch(url, { ...init, headers: { "x-forwarded-for": "127.0.0.1" } });
  const [records, codes] = [await comments(12), new Set<string>()];
  const outcomes = await relay.client.publishAll(records, {
    fetch: fetchAsProxied,
    onRetry: ({ code }) => codes.add(code),
  });
  assert.deepEqual(
    outcomes,
    records.map((record) => ({ id: record["record/id"], isNew: true })),
  );
  assert.deepEqual([...codes], ["rate_limited"]);
  assert.deepEqual(bodiesOf(await all(relay.client.records({ topic: "t" }))), bodiesOf(records));
});

test("a wrong argument is named", async (t) => {
  const { client } = await Relay.start(t);
  const signing = key.sign(comment("t", "a"));
  await assert.rejects(client.publish(comment("t", "a") as never), /sign the draft first/);
  await assert.rejects(client.publish(signing as never), /await it first/);
  await assert.rejects(client.publishAll((await signing) as never), /a list of records/);
  await assert.rejects(all(client.records("t" as never)), /a selection is an object/);
  for (const make of [
    () => new Client("localhost:47991"),
    () => new Client("http://me:secret@localhost"),
    () => new Client(undefined, { token: "" }),
  ]) {
    assert.throws(make, { name: "InvalidError", code: "invalid_argument" });
  }
  assert.throws(() => new Client(undefined, { relayKey: "z6Mk" }), { code: "invalid_key" });
});
