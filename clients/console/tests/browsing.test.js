import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import { address, isLive, lists, open, panel, press, sees, visit } from "./support/browser.js";
import { AGORA, Author, Relay, agora, comment, eventually, folderWith } from "./support/relay.js";

const ARTICLE = { "resource/kind": "url", "resource/id": "https://example.org/a?b=c#d" };

async function runShownCommands(page) {
  const cwd = folderWith();
  const env = { PATH: dirname(AGORA) };
  execSync(await page.locator("pre").textContent(), { cwd, env, stdio: "pipe" });
  return readdirSync(cwd);
}

test("an empty relay shows commands that publish, and then their record", async (t) => {
  const relay = await Relay.start(t);
  const page = await open(t, relay.url);
  await runShownCommands(page);
  await page.getByRole("link", { name: "demo/hello" }).click();
  await lists(page, ".prose", ["Hello, Agora"]);
});

test("a topic key in those commands stays one word", async (t) => {
  const relay = await Relay.start(t);
  const page = await open(t, relay.url, address("topic", { key: "-it's $(>stray) `>stray`" }));
  assert.deepEqual(await runShownCommands(page), ["author.pem"]);
  await lists(page, ".prose", ["Hello, Agora"]);
});

test("topics can be filtered, and opened by a key that URLs would rewrite", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("weather/oslo", "rain"), comment("a/../b?c#d%2F+ż", "odd"));
  const page = await open(t, relay.url);
  await lists(page, ".tiles a", ["a/../b?c#d%2F+ż", "weather/oslo"]);
  await page.getByRole("searchbox").fill("OSLO");
  await lists(page, ".tiles a", ["weather/oslo"]);
  await page.getByRole("searchbox").fill("a/../b?c#d%2F+ż");
  await page.keyboard.press("Enter");
  await lists(page, ".prose", ["odd"]);
});

test("replies stand under their parents, whichever arrives first", async (t) => {
  const relay = await Relay.start(t);
  const [first] = await relay.publish(comment("t", "first"), comment("t", "second"));
  const [reply] = new Author().sign(comment("t", "reply", { "record/parent": first }));
  await relay.publish(comment("t", "answer", { "record/parent": reply["record/id"] }));
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await lists(page, ".prose", ["answer", "second", "first"]);
  await lists(page, ".dangling", ["dangling"]);
  await relay.submit(reply);
  await lists(page, ".prose", ["second", "first", "reply", "answer"]);
  await lists(page, '[data-depth="2"] .prose', ["answer"]);
  await lists(page, ".dangling", []);
  await page.getByLabel("List without threads").check();
  await lists(page, ".prose", ["reply", "answer", "second", "first"]);
});

test("a long topic pages back to its beginning", async (t) => {
  const relay = await Relay.start(t);
  const bodies = Array.from({ length: 90 }, (_, n) => `record ${n}`);
  await relay.publish(...bodies.map((body) => comment("t", body)));
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  for (const shown of [40, 80]) {
    await lists(page, ".prose", bodies.toReversed().slice(0, shown));
    await press(page, "Show older records");
  }
  await lists(page, ".prose", bodies.toReversed());
  await sees(page, "The topic begins here.");
});

test("a live topic misses nothing over a pause or a restart", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("t", "before"));
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await isLive(page);
  await press(page, "Pause");
  await relay.publish(comment("t", "paused"));
  await lists(page, ".prose", ["before"]);
  await press(page, "Resume");
  await lists(page, ".prose", ["paused", "before"]);
  await relay.stop();
  await sees(page, "Reconnecting");
  await relay.resume();
  await relay.publish(comment("t", "restarted"));
  await lists(page, ".prose", ["restarted", "paused", "before"]);
});

test("a hidden tab gives up its connection, and catches up when it is shown", async (t) => {
  const relay = await Relay.start(t);
  const page = await open(t, relay.url, address("topic", { key: "t" }));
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

test("a moderator's marker leads to the record that it hid", async (t) => {
  const moderator = new Author();
  const relay = await Relay.start(t, `trusted_moderators = ["${moderator.id}"]`);
  const content = { "marker/action": "recommendation/hide", target: null };
  const [id] = await relay.publish(
    comment("t", "spam"),
    comment("t", "", { "content/schema": "moderation-marker.v1", content }),
  );
  agora(["moderate", "hide", id, "--key", moderator.key, "--relay", relay.url]);
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await sees(page.locator("pre"), '"target": null');
  await lists(page, ".prose", []);
  await page.getByText("Recommends hiding").getByRole("link").click();
  await sees(panel(page, "Flags"), "hidden");
  await lists(page, ".prose", ["spam"]);
});

test("the live view carries the chosen topics on one stream", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(...["a", "b", "c"].map((topic) => comment(topic, "old")));
  const page = await open(t, relay.url, "#/live");
  await page.getByLabel("b", { exact: true }).uncheck();
  await sees(page, "New records in 2 topics");
  await isLive(page);
  await relay.publish(comment("b", "in b"), comment("a", "in a"));
  await lists(page, ".prose", ["in a"]);
  await relay.publish(comment("c", "in c"));
  await lists(page, ".prose", ["in c", "in a"]);
});

test("a topic can be narrowed to an author or a kind", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("t", "one"), comment("t", "notice", { "record/kind": "notice" }));
  await relay.publishAs(new Author(), comment("t", "other"));
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await page.locator(".author").last().click();
  await lists(page, ".prose", ["one", "notice"]);
  await page.getByLabel("Author").fill("nobody");
  await press(page, "Apply");
  await sees(page.getByRole("alert"), /author/i);
  await page.getByLabel("Author").fill("");
  await page.getByLabel("Kind").fill("notice");
  await press(page, "Apply");
  await lists(page, ".prose", ["notice"]);
});

test("a subject gathers its records from every topic", async (t) => {
  const relay = await Relay.start(t);
  const about = { "record/about": [ARTICLE] };
  await relay.publish(comment("a", "one", about), comment("b", "two", about), comment("a", "no"));
  const page = await open(t, relay.url, address("topic", { key: "a" }));
  await page.getByRole("link", { name: ARTICLE["resource/id"] }).click();
  await lists(page, ".prose", ["one", "two"]);
  await visit(page, "#/find");
  await page.getByLabel("Subject id").fill(ARTICLE["resource/id"]);
  await press(page, "Show records");
  await lists(page, ".prose", ["one", "two"]);
});

test("a record shows its flags and its publication, and a wrong id says so", async (t) => {
  const relay = await Relay.start(t);
  const [id] = await relay.publish(
    comment("t", "early", { "authored/at": "2999-01-01T00:00:00Z" }),
  );
  const page = await open(t, relay.url, "#/find");
  await page.getByLabel("Record id").fill(id);
  await press(page, "Open record");
  await sees(panel(page, "Flags"), "dated ahead");
  await sees(panel(page, "Publication"), "not-requested");
  assert.equal(await panel(page, "Operator").count(), 0);
  await visit(page, address("record", { id: `sha256:${"A".repeat(43)}` }));
  await lists(page, "h1", ["No such record"]);
  await visit(page, address("topic", { key: "" }));
  await lists(page, "h1", ["This cannot be shown"]);
  await visit(page, "#/nowhere");
  await lists(page, "h1", ["There is no such page"]);
});

test("size bounds, pins and the operator's schemas are on show", async (t) => {
  const config = `
    schemas_dir = "schemas"
    [retention]
    max_bytes = "2 GiB"
    rules = [{ topic = "t", max_bytes = "5 MiB", max_age = "30d", pin_by_kind = ["notice"] }]`;
  const files = { "schemas/reading.v1.json": '{"required": ["celsius"]}' };
  const relay = await Relay.start(t, config, { files });
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await lists(panel(page, "Retention"), "dd", [
    "for 30 days, up to 5 MiB",
    "notice",
    "up to 2 GiB",
  ]);
  await visit(page, "#/schemas");
  await sees(page, "plain-comment.v1");
  await page.getByText("reading.v1").click();
  await sees(page, "celsius");
});

test("record text stays text", async (t) => {
  const markup = `<img src=x onerror="document.title=1"><b id="stray">"'&amp;`;
  const relay = await Relay.start(t);
  const page = await open(t, relay.url, address("topic", { key: markup }));
  const subject = { "resource/kind": "url", "resource/id": `javascript:${markup}` };
  const body = `${markup}\u2028\n\ndata: end`;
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
    await sees(page, markup);
    assert.equal(
      await page.locator('#stray, main img[src="x"], main a:not([href^="#/"])').count(),
      0,
    );
  }
});

test("the browser is told to refuse markup from strings, and other origins", async (t) => {
  const [relay, other] = [await Relay.start(t), await Relay.start(t)];
  const page = await open(t, relay.url);
  page.removeAllListeners("console").removeAllListeners("request");
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>")),
    /TrustedHTML/,
  );
  await assert.rejects(
    page.evaluate((url) => fetch(`${url}healthz`), other.url),
    /Failed to fetch/,
  );
});
