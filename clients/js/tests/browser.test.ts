// The same package in headless Chromium, on a page of another origin than the relay's.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import { Key } from "agora-relay";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { Relay, run } from "./support/agora.js";
import { Chance } from "./support/chance.js";
import type * as exported from "./support/page.js";
import { Proxy, answer } from "./support/proxy.js";
import { ADMISSION_TOKEN, Routers } from "./support/router.js";
import { readVectors } from "./support/vectors-file.js";
import { verdictOn } from "./support/vectors.js";
import { endOf, until } from "./support/waiting.js";

declare const agora: typeof exported;
declare const seen: string[];

const { outputFiles } = await build({
  entryPoints: [join(import.meta.dirname, "support/page.js")],
  bundle: true,
  globalName: "agora",
  write: false,
});
const browser = await chromium.launch({
  executablePath: await run("sh", ["-c", "command -v chromium"]),
  // The tests need nothing but loopback, so no other name resolves.
  args: [
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP insecure.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
after(() => browser.close());

/** A page with the package. Its site passes other paths to `upstream`. */
async function open(
  t: TestContext,
  upstream: string | ((path: string) => string) = "",
  host = "127.0.0.1",
) {
  const site = await Proxy.start(t, upstream);
  site.plan("/page", answer(200, '<meta charset="utf-8"><link rel="icon" href="data:,">'));
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(`${site.url.replace("127.0.0.1", host)}/page`);
  await page.addScriptTag({ content: outputFiles[0]!.text });
  return page;
}

test("the browser holds to every vector, and to Node's verdicts on random records", async (t) => {
  const page = await open(t);
  const failures = await page.evaluate(
    (text) => agora.failuresIn(JSON.parse(text)),
    JSON.stringify(readVectors()),
  );
  assert.deepEqual(failures, []);

  const chance = new Chance(Number(process.env.SEED ?? 1));
  const inputs = Array.from({ length: 500 }, () => chance.record());
  const verdicts = await page.evaluate(
    (all) =>
      Promise.all(all.map((one) => agora.verdictOn(Uint8Array.from(one, (c) => c.charCodeAt(0))))),
    inputs.map((input) => input.toString("latin1")),
  );
  assert.deepEqual(verdicts, await Promise.all(inputs.map(verdictOn)));
});

test("a page signs with a key from IndexedDB, and reads, edits and proves", async (t) => {
  const [relay, page] = [await Relay.start(t), await open(t)];
  const found = await page.evaluate(async (url) => {
    const { Client, Key: PageKey, comment } = agora;
    const done = <T>(request: IDBRequest<T>) =>
      new Promise<T>((resolve) => (request.onsuccess = () => resolve(request.result)));
    const opening = indexedDB.open("test");
    opening.onupgradeneeded = () => opening.result.createObjectStore("keys");
    const database = await done(opening);
    const keys = () => database.transaction("keys", "readwrite").objectStore("keys");
    const { cryptoKeyPair } = await PageKey.generate({ extractable: false });
    await done(keys().put(cryptoKeyPair, "me"));
    const key = await PageKey.fromCryptoKeyPair(await done(keys().get("me")));

    const client = new Client(url);
    const { id } = await client.publish(await key.sign(comment("t", "one")));
    const { index } = await client.proof(await client.edit(id, "two", key));
    const { records } = await client.page({ author: key.author, key, current: true });
    const refused = await client.publish(await key.sign(comment("private/t", "a"))).catch((e) => e);
    return [index, records.map(({ content }) => content.body), refused.status];
  }, relay.url);
  assert.deepEqual(found, [1, ["two"], 403]);
});

test("a stream outlives the 502 at which an EventSource gives up", async (t) => {
  const [relay, key] = [await Relay.start(t), await Key.generate()];
  const page = await open(t, relay.url);
  await page.evaluate(() => {
    Object.assign(window, { seen: [] });
    const source = new EventSource("/v1/agora/subscribe?topic=t");
    source.onerror = () => source.readyState === source.CLOSED && seen.push("gave up");
    void (async () => {
      for await (const event of new agora.Client("/").events({ topic: "t" })) {
        seen.push(event.type === "record" ? `${event.record.content.body}` : event.type);
      }
    })();
  });
  const sees = (what: string) => until(() => page.evaluate((one) => seen.includes(one), what));
  await sees("connected");
  await relay.kill();
  await sees("gave up");
  await relay.resume();
  await relay.publish(key, "a", "b");
  await sees("b");
  assert.deepEqual(await page.evaluate(() => seen.filter((one) => one.length === 1)), ["a", "b"]);
});

test("a page without WebCrypto is told why, and can still read on trust", async (t) => {
  const relay = await Relay.start(t, "[limits]\ncors = true");
  await relay.publish(await Key.generate(), "a");
  const page = await open(t, undefined, "insecure.test");
  const found = await page.evaluate(async (url) => {
    const client = new agora.Client(url);
    const { records } = await client.page({ topic: "t" }, { verify: false });
    return [records.length, await client.page({ topic: "t" }).catch(({ code }) => code)];
  }, relay.url);
  assert.deepEqual(found, [1, "no_webcrypto"]);
});

test("a page is an agent, and calls one in Node", async (t) => {
  const routers = await Routers.start(t);
  const { router, registry, registryKey } = routers.options;
  void (await routers.agent("bob")).serve(({ text }) => `${text} pong`, { signal: endOf(t) });
  const page = await open(t, (path) => (path.includes("identities") ? registry : router));
  const answered = await page.evaluate(
    async (options) => {
      const alice = await agora.Agent.register("alice", await agora.Key.generate(), options);
      return (await alice.call("bob", "ping", { withinMs: 100_000 })).text;
    },
    { router: "/", registry: "/", registryKey, admissionToken: ADMISSION_TOKEN },
  );
  assert.equal(answered, "ping pong");
});
