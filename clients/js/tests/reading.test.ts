import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, Key, comment, verify, type Draft, type PageQuery } from "agora-relay";
import { Relay, agora, folderWith } from "./support/agora.js";
import { Proxy, answer, rewrite } from "./support/proxy.js";
import { all, bodiesOf, endOf, until } from "./support/waiting.js";

const [ann, ben] = [await Key.generate(), await Key.generate()];

test("every selection gives its records, over pages that verify", async (t) => {
  const relay = await Relay.start(t);
  const { client } = relay;
  const on = (day: number, more: Partial<Draft> = {}) => ({
    "authored/at": `2025-01-0${day}T00:00:00Z`,
    ...more,
  });
  const about = { kind: "url", id: "https://example.org/é?a=1+2&b" };
  const subject = { "record/about": [{ "resource/kind": about.kind, "resource/id": about.id }] };
  const [root] = await relay.publish(
    ann,
    comment("a/1", "root", on(2, { ...subject, "record/tags": ["x"] })),
    comment("a/2", "Żółć", on(5, { "record/tags": ["y"], "record/kind": "note" })),
  );
  const id = root!["record/id"];
  await relay.publish(
    ben,
    comment("a/1", "reply", on(3, { "record/parent": id })),
    comment("a/1", "early", on(1)),
    comment("..", "dots", on(4, subject)),
  );

  const cases: [PageQuery, string][] = [
    [{ topic: "a/1" }, "root reply early"],
    [{ topic: ".." }, "dots"],
    [{ topic: "none" }, ""],
    [{ topic: ["a/2", "..", "a/2"] }, "Żółć dots"],
    [{ prefix: "a/" }, "root Żółć reply early"],
    [{ prefix: "" }, "root Żółć reply early dots"],
    [{ about }, "root dots"],
    [{ about: { ...about, id: about.id.normalize("NFD") }, topic: ".." }, "dots"],
    [{ topic: "a/2", kind: "note", includeFlagged: true }, "Żółć"],
    [{ topic: "a/1", author: ben.author }, "reply early"],
    [{ author: ann.author, key: ann }, "root Żółć"],
    [{ prefix: "a/", author: ben.author, key: ben }, "reply early"],
    [{ prefix: "", tag: ["y", "x"] }, "root Żółć"],
    [{ topic: "a/1", parent: "none" }, "root early"],
    [{ topic: "a/1", thread: id }, "root reply"],
    [
      { prefix: "", from: new Date("2025-01-03"), until: "2025-01-05T01:00:00+01:00" },
      "reply dots",
    ],
    [{ prefix: "", q: "zolc" }, "Żółć"],
    [{ topic: "a/1", order: "newest" }, "early reply root"],
    [{ topic: "a/1", by: "authored" }, "early root reply"],
    [{ prefix: "a/", latestPer: "topic" }, "reply Żółć"],
    [{ topic: "a/1", back: 2 }, "reply early"],
  ];
  for (const [query, expected] of cases) {
    const records = await all(client.records({ ...query, limit: 1 }));
    assert.equal(bodiesOf(records).join(" "), expected, JSON.stringify(query));
    if (query.back ?? query.latestPer) continue;
    assert.equal((await client.count(query)).count, records.length, JSON.stringify(query));
  }
  assert.deepEqual((await client.page({ topic: "a/1", withReplies: true })).replies, { [id]: 1 });
  const topics = await all(client.topics({ prefix: "a/" }));
  assert.deepEqual(
    topics.map((topic) => `${topic["topic/key"]} ${topic.count}`),
    ["a/1 3", "a/2 1"],
  );
});

test("a selection that means nothing is refused, and never widened", async (t) => {
  const { client } = await Relay.start(t);
  for (const query of [
    { topic: "t", tags: "x" },
    { topic: "t", kind: [] },
    { topic: "t", from: new Date(NaN) },
    { topic: "t", author: null },
    { topic: "t", about: "https://example.org" },
    { topic: "t", key: ann },
    {},
    "t",
  ]) {
    await assert.rejects(client.page(query as PageQuery), { code: "invalid_query" });
  }
  await assert.rejects(client.page({ author: ann.author }), { status: 401 });
});

test("a saved cursor gives what is new, also after a restart", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(ann, "old");
  const since = `\ufeff${(await relay.client.page({ topic: "t" })).resumeCursor}\r\n`;
  await relay.kill();
  await relay.resume();
  await relay.publish(ann, "new");
  assert.deepEqual(bodiesOf(await all(relay.client.records({ topic: "t", since }))), ["new"]);
  await assert.rejects(relay.client.page({ topic: "u", since }), { code: "invalid_cursor" });
});

test("an author's cursor serves pages, streams and the command line", async (t) => {
  const relay = await Relay.start(t);
  const own = { author: ann.author, key: ann };
  await relay.publish(ann, "old");
  const since = (await relay.client.page(own)).resumeCursor;
  await relay.publish(ben, "another's");
  await relay.publish(ann, "new");
  const live = relay.client.follow({ ...own, since }, { signal: endOf(t) });
  assert.equal((await live.next()).value.content.body, "new");
  const query = ["query", "--mine=key.pem", "--json", `--relay=${relay.url}`];
  const cwd = folderWith({ "key.pem": await ann.toPem() });
  assert.equal(
    JSON.parse(await agora([...query, `--since=${since}`], { cwd })).content.body,
    "new",
  );
});

test("a record that is stored but not shown says why", async (t) => {
  const relay = await Relay.start(t);
  const [early] = await relay.publish(
    ann,
    comment("t", "a", { "authored/at": "2999-01-01T00:00:00Z" }),
  );
  assert.deepEqual(await relay.client.flags(early!["record/id"]), ["clock_skew"]);
});

test("records that retention took are not passed over in silence", async (t) => {
  const config = '[retention]\nsweep_interval = "1s"\n[[retention.rules]]\nmax_count = 1';
  const relay = await Relay.start(t, config);
  const { client } = relay;
  await relay.publish(ann, "a");
  const query = { topic: "t", since: (await client.page({ topic: "t" })).resumeCursor };
  await relay.publish(ann, "b", "c");
  await until(async () => (await client.page({ topic: "t" })).records.length === 1);

  await assert.rejects(all(client.records(query)), { code: "cursor_pruned" });
  await assert.rejects(all(client.follow(query)), { code: "cursor_pruned" });
  const onPruned = t.mock.fn();
  assert.deepEqual(bodiesOf(await all(client.records(query, { onPruned }))), ["c"]);
  assert.equal(onPruned.mock.callCount(), 1);
  assert.deepEqual(bodiesOf(await all(client.records({ topic: "t" }))), ["c"]);
});

test("a protected topic is read with a token", async (t) => {
  const relay = await Relay.start(t, '[[acl]]\ntopic = "t"\nread = "token"');
  await relay.publish(ann, "a");
  await assert.rejects(relay.client.page({ topic: "t" }), { code: "unauthorized" });
  const page = await relay.operator.page({ topic: "t" });
  assert.deepEqual([bodiesOf(page.records), page.protected], [["a"], true]);

  const exporting = [
    "export",
    "t",
    `--relay=${relay.url}`,
    "--token-file=agora-data/operator.token",
  ];
  const record = await verify(await agora(exporting, { cwd: relay.folder }));
  await assert.rejects((await Relay.start(t)).client.publish(record), /marked relay\/protected/);
});

test("a page that was changed on its way is refused", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  const client = new Client(proxy.url);
  await relay.publish(ann, "a", "b", "c");
  const changed = (change: (page: any) => unknown) =>
    rewrite((text) => {
      const page = JSON.parse(text);
      change(page);
      return JSON.stringify(page);
    });
  const pageFor = async (query: string) =>
    answer(200, await (await fetch(`${relay.url}/v1/agora/records?${query}`)).text());

  for (const topic of ["t", ["t", "u"]]) {
    const asked = [topic].flat().map((one) => `topic=${one}`);
    for (const [fault, message] of [
      [changed((page) => page.records.pop()), /record-ids/],
      [changed((page) => page.records.reverse()), /record-ids/],
      [changed((page) => (page.records[0].content.body = "z")), /record\/id does not match/],
      [changed((page) => delete page.next_cursor), /next-cursor/],
      [changed((page) => delete page.query_attestation), /must be an object/],
      [
        changed((page) => {
          page.records.pop();
          page.query_attestation["result/record-ids"].pop();
        }),
        /result\/digest/,
      ],
      [changed((page) => (page.query_attestation["relay/id"] = "x")), /signature does not verify/],
      [await pageFor(`${asked.join("&")}&limit=2&kind=none`), /not what was asked for/],
    ] as const) {
      proxy.plan("records", fault);
      await assert.rejects(client.page({ topic, limit: 2 }), { name: "BadAnswerError", message });
    }
  }
});

test("another relay's page and another record are refused", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  const [a, b] = await relay.publish(ann, "a", "b");
  const pinned = (relayKey: string) => new Client(relay.url, { relayKey }).page({ topic: "t" });
  assert.equal((await pinned(await relay.client.relayKey())).records.length, 2);
  await assert.rejects(pinned(ben.publicKey), { code: "signature_invalid" });

  proxy.plan("records", answer(200, JSON.stringify(b)));
  await assert.rejects(new Client(proxy.url).get(a!["record/id"]), { code: "record_id_mismatch" });
});

test("a cache that ignores the query string cannot hold a reader for ever", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await Proxy.start(t, relay.url);
  await relay.publish(ann, "a", "b");
  const first = await fetch(`${relay.url}/v1/agora/records?topic=t&limit=1`);
  proxy.usual = answer(200, await first.text());
  const records = new Client(proxy.url, { verify: false }).records({ topic: "t", limit: 1 });
  await assert.rejects(all(records), /do not move on/);
});

test("the last matches are found behind more records than the relay looks at", async (t) => {
  const relay = await Relay.start(t);
  const [root] = await relay.publish(ann, ...["a", "b", "c"].map((text) => comment("t", text)));
  const replies = Array.from({ length: 10_010 }, (_, number) => ({
    ...comment("t", String(number)),
    "record/parent": root!["record/id"],
  }));
  await relay.publish(ann, ...replies, comment("t", "d"));
  const last = await all(relay.client.records({ topic: "t", parent: "none", back: 3 }));
  assert.deepEqual(bodiesOf(last), ["b", "c", "d"]);
});
