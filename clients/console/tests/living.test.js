import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { address, isLive, lists, open, press, sees, texts, visit } from "./support/browser.js";
import { Relay, agora, comment, eventually, folderWith } from "./support/relay.js";
import { startProxy } from "./support/web.js";

const TOPIC = address("topic", { key: "t" });

/** How far down the window the post with this text is. */
const placeOf = (page, text) =>
  page.evaluate((wanted) => {
    const post = [...document.querySelectorAll(".prose")].find((one) => one.textContent === wanted);
    return post.getBoundingClientRect().top;
  }, text);

async function staysAt(page, text, place) {
  const now = await placeOf(page, text);
  assert.ok(Math.abs(now - place) < 2, `"${text}" moved from ${place} to ${now}`);
}

test("in a long topic, paging, arrivals and Back all keep the reader's place", async (t) => {
  const relay = await Relay.start(t);
  const bodies = Array.from({ length: 1500 }, (_, n) => `record ${n}`);
  await relay.load(bodies.map((body) => comment("t", body)));
  const newest = bodies.toReversed();
  const page = await open(t, relay.url, TOPIC);
  for (let shown = 30; shown < 540; shown += 30) {
    await lists(page, ".prose", newest.slice(0, shown));
    await press(page, "Show older");
  }
  await lists(page, ".prose", newest.slice(0, 540));
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  const inSight = newest[538];
  const place = await placeOf(page, inSight);

  await relay.publish(comment("t", "fresh"));
  await lists(page, ".news", ["1 new record"]);
  await staysAt(page, inSight, place);
  await press(page, "Show older");
  await lists(page, ".prose", ["fresh", ...newest.slice(0, 570)]);
  await staysAt(page, inSight, place);

  await (await page.$(".feed > :nth-child(540) .permalink")).click();
  await lists(page, ".prose", [inSight]);
  await relay.publish(comment("t", "meanwhile"));
  await page.evaluate(() => history.back());
  await lists(page, ".prose", ["meanwhile", "fresh", ...newest.slice(0, 570)]);
  await staysAt(page, inSight, place);
  await press(page, "2 new records");
  await lists(page, ":focus .prose", ["meanwhile"]);
});

test("what is hidden or erased goes, and an empty view says why", async (t) => {
  const relay = await Relay.start(t);
  const [one, two] = await relay.publish(comment("t", "one"), comment("t", "two"));
  const page = await open(t, relay.url, TOPIC);
  await isLive(page);
  await relay.moderate("erase", two);
  await lists(page, ".prose", ["one"]);
  await press(page, "Pause");
  await relay.moderate("hide", one);
  await press(page, "Resume");
  await sees(page, "What was here is gone");
  await page.reload();
  await sees(page, "all hidden or held back");

  await visit(page, address("record", { id: one }));
  await sees(page, "The operator or a moderator hid this.");
  await isLive(page);
  assert.deepEqual(await texts(page, ".prose, pre"), []);
  await relay.moderate("unhide", one);
  await sees(page, "Envelope");
  await lists(page, ".prose", ["one"]);
  await relay.moderate("erase", one);
  await sees(page, "The operator erased it.");
  await visit(page, TOPIC);
  await sees(page, "This topic had records.");
});

test("an earlier version that is hidden or erased leaves an open history", async (t) => {
  const relay = await Relay.start(t);
  const ids = [];
  for (const body of ["one", "two", "three", "four"]) {
    ids.push(...(await relay.publish(comment("t", body, { "record/supersedes": ids.at(-1) }))));
  }
  // A list without threads has not read the earlier versions.
  const page = await open(t, relay.url, "#/live");
  await isLive(page);
  await press(page, "Earlier versions");
  await lists(page, ".prose", ["four", "three", "two", "one"]);
  await relay.moderate("hide", ids[1]);
  await lists(page, ".prose", ["four"]);
  await visit(page, TOPIC);
  await isLive(page);
  await press(page, "Earlier versions");
  await lists(page, ".prose", ["four", "three", "one"]);
  await relay.moderate("erase", ids[0]);
  await lists(page, ".prose", ["four"]);
});

test("a pause, a cut stream, a restart and a restore are all told, and outlived", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("t", "before"));
  const [data, copy] = [join(relay.folder, "agora-data"), join(folderWith(), "copy")];
  agora(["backup", "--data-dir", data, "--out", copy]);
  const proxy = await startProxy(t, relay);
  const page = await open(t, proxy.url, TOPIC);
  await isLive(page);
  await press(page, "Pause");
  await relay.publish(comment("t", "paused"));
  await lists(page, ".state, .prose", ["Paused", "before"]);
  await press(page, "Resume");
  await lists(page, ".state, .prose", ["Live", "paused", "before"]);

  proxy.setStreams(false);
  await relay.publish(comment("t", "cut"));
  await lists(page, ".state, .prose", ["Reconnecting", "paused", "before"]);
  proxy.setStreams(true);
  await lists(page, ".state, .prose", ["Live", "cut", "paused", "before"]);

  await relay.stop();
  await sees(page, "The relay does not answer.");
  agora(["restore", copy, "--data-dir", data]);
  await relay.resume();
  await relay.publish(comment("t", "restored"));
  await lists(page, ".state, .prose", ["Live", "restored", "before"]);
});

test("a hidden tab gives up its connection, and catches up when it is shown", async (t) => {
  const relay = await Relay.start(t);
  const page = await open(t, relay.url, TOPIC);
  await isLive(page);
  // A headless browser hides no tab, so this stands in for it.
  const setHidden = (value) =>
    page.evaluate((hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await setHidden(true);
  await eventually(async () => assert.equal((await relay.get("status")).activity.subscribers, 0));
  await relay.publish(comment("t", "meanwhile"));
  await setHidden(false);
  await lists(page, ".prose", ["meanwhile"]);
});

test("a flood does not fill the tab", async (t) => {
  const relay = await Relay.start(t);
  const page = await open(t, relay.url, TOPIC);
  await isLive(page);
  await relay.load(Array.from({ length: 700 }, (_, n) => comment("t", `record ${n}`)));
  await lists(page, ".feed > :first-child .prose", ["record 699"]);
  await eventually(async () => assert.ok((await texts(page, ".prose")).length < 500));
  await isLive(page);
});

test("Live keeps its records and its ticks", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(...["a", "b", "c"].map((topic) => comment(topic, `old ${topic}`)));
  const page = await open(t, relay.url, "#/live");
  await lists(page, ".prose", ["old c", "old b", "old a"]);
  await press(page, "Choose topics");
  await press(page, "a", { within: ".choices" });
  await lists(page, ".prose", ["old a"]);
  await relay.publish(comment("b", "new b"), comment("a", "new a"));
  await lists(page, ".prose", ["new a", "old a"]);
  await press(page, "c", { within: ".choices" });
  await lists(page, ".prose", ["new a", "old c", "old a"]);
  await visit(page, "#/");
  await relay.publish(comment("c", "new c"));
  await press(page, "Live");
  await lists(page, ".prose", ["new c", "new a", "old c", "old a"]);
  await lists(page, "label:has(:checked)", ["a", "c"]);
});
