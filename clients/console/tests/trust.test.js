import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import {
  ELSEWHERE,
  address,
  download,
  lists,
  open,
  panel,
  sees,
  texts,
  visit,
} from "./support/browser.js";
import { Relay, agora, comment, folderWith } from "./support/relay.js";
import { startProxy } from "./support/web.js";

test("a record that was altered on the way is not shown", async (t) => {
  const relay = await Relay.start(t);
  const [id] = await relay.publish(comment("t", "genuine"));
  const proxy = await startProxy(t, relay);
  proxy.rewrite = (_, text) => text.replaceAll("genuine", "altered");
  const page = await open(t, proxy.url, address("record", { id }));
  await sees(page, "failed this browser's checks");
  await visit(page, address("topic", { key: "t" }));
  await sees(page, "failed this browser's checks");
  assert.deepEqual(await texts(page, ".prose"), []);
  proxy.rewrite = undefined;
  await lists(page, ".prose", ["genuine"]);
});

test("a record is proven to be in its topic's log, and a false proof is told", async (t) => {
  const relay = await Relay.start(t);
  const [, id] = await relay.publish(...["a", "b", "c"].map((body) => comment("t", body)));
  const proxy = await startProxy(t, relay);
  const page = await open(t, proxy.url, address("record", { id }));
  await sees(page, "proven Entry 2 of 3.", panel("In the topic's log"));
  const files = {
    record: await download(page, "Save record"),
    proof: await download(page, "Save proof"),
  };
  const [folder, { relay_key: key }] = [folderWith(files), await relay.get("status")];
  agora(["verify", join(folder, "record"), "--proof", join(folder, "proof"), "--relay-key", key]);

  proxy.rewrite = (_, text) => text.replace("\nindex 1\n", "\nindex 0\n");
  await page.reload();
  await lists(page, `${panel("In the topic's log")} .badge`, ["not proven"]);
});

test("over plain HTTP the console reads, and says that it has verified nothing", async (t) => {
  const relay = await Relay.start(t, 'trusted_proxies = ["127.0.0.2"]');
  const [id] = await relay.publish(comment("t", "stored"));
  const url = relay.url.replace("127.0.0.1", ELSEWHERE);
  const page = await open(t, url, address("topic", { key: "t" }));
  await lists(page, ".state, .byline .badge, .prose", ["Live", "not verified", "stored"]);
  await relay.publish(comment("t", "live"));
  await lists(page, ".prose", ["live", "stored"]);
  assert.deepEqual(await texts(page, "textarea, .seal, .actions button"), []);
  await visit(page, address("record", { id }));
  await sees(page, "This page is not on HTTPS", panel("In the topic's log"));
});

test("record text stays text", async (t) => {
  const markup = `<img src=x onerror="document.title=1"><b id="stray">"'&amp;`;
  const relay = await Relay.start(t);
  const subject = { "resource/kind": "url", "resource/id": `javascript:${markup}` };
  const body = `${markup}\u2028\n\ndata: end`;
  const page = await open(t, relay.url, address("topic", { key: markup }));
  const [id] = await relay.publish(
    comment(markup, "", {
      content: { body, "thread/title": markup, "body/format": "text/markdown" },
      "record/tags": [markup],
      "record/about": [subject],
    }),
    comment(markup, "", { "content/schema": "unknown.v1", content: { [markup]: markup } }),
  );
  await lists(page, ".prose", [body]);
  const about = address("subject", { kind: "url", id: subject["resource/id"] });
  for (const view of [
    "#/",
    "#/live",
    about,
    address("record", { id }),
    address("topic", { key: markup }),
  ]) {
    await visit(page, view);
    await sees(page, markup, ".prose, .tiles");
    assert.deepEqual(await texts(page, '#stray, main img, main a:not([href^="#/"])'), []);
  }
});

test("a text's direction ends with it, and a cut leaves characters whole", async (t) => {
  const relay = await Relay.start(t);
  const family = "👨‍👩‍👧";
  const about = [{ "resource/kind": "url", "resource/id": "x" }];
  const [id] = await relay.publish(
    comment("left\u202eright", `${"a".repeat(897)}${family}${family}`, { "record/about": about }),
  );
  const page = await open(t, relay.url, "#/live");
  await lists(page, ".prose", [`${"a".repeat(897)}…`]);
  const isInOrder = await page.evaluate(() => {
    const line = document.querySelector('[data-key="topic"]').parentElement;
    const [one, two] = ["1", "2"].map((text) =>
      Object.assign(document.createElement("i"), { textContent: text }),
    );
    line.append(one, two);
    return one.getBoundingClientRect().left < two.getBoundingClientRect().left;
  });
  assert.ok(isInOrder, "what follows the topic's name is reversed");
  await visit(page, address("record", { id }));
  await lists(page, ".prose", [`${"a".repeat(897)}${family}${family}`]);
});

test("the browser is told to refuse other origins", async (t) => {
  const [relay, other] = [await Relay.start(t), await Relay.start(t)];
  const page = await open(t, relay.url);
  // Firefox reports the refusal as an error of the page.
  page.removeAllListeners("pageerror");
  const reaches = (url) =>
    page.evaluate(
      (base) =>
        fetch(`${base}healthz`).then(
          () => true,
          () => false,
        ),
      url,
    );
  assert.deepEqual([await reaches(relay.url), await reaches(other.url)], [true, false]);
});
