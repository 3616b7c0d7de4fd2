import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { Client, Key, comment, type StreamEvent, type StreamQuery } from "agora-relay";
import { Relay } from "./support/agora.js";
import { Proxy, answer, type Fault } from "./support/proxy.js";
import { all, bodiesOf, endOf, until, watch } from "./support/waiting.js";

const key = await Key.generate();

const ofType = <T extends StreamEvent["type"]>(events: StreamEvent[], type: T) =>
  events.filter((event): event is Extract<StreamEvent, { type: T }> => event.type === type);
const textsIn = (events: StreamEvent[]) =>
  bodiesOf(ofType(events, "record").map(({ record }) => record));

async function connected(t: TestContext, url: string, query: StreamQuery) {
  const events = watch(new Client(url).events(query, { signal: endOf(t) }));
  await until(() => ofType(events, "connected").length);
  return events;
}

/** Passes a stream on until `words` have come, and then does `last` with what it has read. */
const upTo =
  (words: string, last: (text: string) => string): Fault =>
  async ({ response, forward }) => {
    let text = "";
    for await (const chunk of await forward()) if ((text += chunk).includes(words)) break;
    response.end(last(text));
  };

test("a stream misses nothing through 502s, a restart and a proxy's own pages", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  await relay.publish(key, "before");
  const events = await connected(t, proxy.url, { topic: "t" });

  // It has had no record yet, so only the opening cursor can bring it back.
  await relay.kill();
  await until(() => ofType(events, "interrupted").some(({ error }) => error.code === "http_502"));
  proxy.plan("subscribe", answer(404), answer(200));
  await relay.resume();
  await relay.publish(key, "a", "b");
  await until(() => textsIn(events).length === 2);
  proxy.cut();
  await relay.publish(key, "c");
  await until(() => textsIn(events).includes("c"));
  assert.deepEqual(textsIn(events), ["a", "b", "c"]);
});

test("a stream that breaks inside a record gives each record once", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  const since = (await relay.client.page({ topic: "t" })).resumeCursor;
  await relay.publish(key, "a", "b", "c");
  const cutAt = (words: string) => upTo(words, (text) => text.slice(0, text.indexOf(words)));
  proxy.plan("subscribe", cutAt('"body":"c"'), cutAt('"body":"b"'));
  const events = await connected(t, proxy.url, { topic: "t", since });
  await until(() => textsIn(events).includes("c"));
  assert.deepEqual(textsIn(events), ["a", "b", "c"]);
  assert.equal(ofType(events, "interrupted").length, 2);
});

test("a silent stream is given up and resumed", async (t) => {
  const relay = await Relay.start(t);
  const events = watch(relay.client.events({ topic: "t" }, { signal: endOf(t), timeoutMs: 500 }));
  await until(() => ofType(events, "connected").length > 1);
  await relay.publish(key, "a");
  await until(() => textsIn(events).length);
  assert.match(ofType(events, "interrupted")[0]!.error.message, /silent for 500 ms/);
});

test("a stream takes a selection, tells of changes, and its cursor goes on", async (t) => {
  const relay = await Relay.start(t);
  const query = { prefix: "p/", q: "rain" };
  const events = await connected(t, relay.url, { ...query, changes: true });
  const drafts = [comment("p/1", "rain"), comment("p/1", "sun"), comment("q", "rain")];
  const id = (await relay.publish(key, ...drafts))[0]!["record/id"];
  await until(() => textsIn(events).length);
  await relay.operator.request(`operator/records/${id}/hide`, { method: "POST" });
  await until(() => ofType(events, "changed").length);
  assert.deepEqual(ofType(events, "changed"), [{ type: "changed", id, state: "hidden" }]);
  assert.deepEqual(textsIn(events), ["rain"]);

  const since = ofType(events, "cursor").at(-1)!.cursor;
  await relay.publish(key, comment("p/2", "more rain"));
  const later = relay.client.follow({ ...query, since }, { signal: endOf(t) });
  assert.equal((await later.next()).value.content.body, "more rain");
});

test("the newest records, and then the live ones", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(key, "a", "b", "c");
  const page = await relay.client.page({ topic: "t", order: "newest", limit: 2 });
  await relay.publish(key, "d");
  const live = relay.client.follow({ topic: "t", since: page.resumeCursor }, { signal: endOf(t) });
  assert.deepEqual(bodiesOf([...page.records, (await live.next()).value]), ["c", "b", "d"]);
});

test("what no new connection would mend is thrown", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  const client = new Client(proxy.url);
  const since = (await client.page({ topic: "t" })).resumeCursor;
  const [own, foreign] = await relay.publish(key, "a", comment("u", "b"));
  const swapped = (record: object) =>
    upTo("}\n\n", (text) => text.replace(/\{.*\}/, JSON.stringify(record)));
  for (const [fault, code] of [
    [swapped({ ...own, content: { body: "z" } }), "record_id_mismatch"],
    [swapped(foreign!), "topic_mismatch"],
    [answer(200), "garbled"],
    [answer(404), "http_404"],
  ] as const) {
    proxy.plan("subscribe", fault);
    await assert.rejects(all(client.follow({ topic: "t", since })), { code });
  }
  await assert.rejects(all(client.follow({ topic: "u", since })), { code: "invalid_cursor" });
  await relay.kill();
  await assert.rejects(all(client.follow({ topic: "t" }, { attempts: 2 })), { status: 502 });
});
