import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import {
  address,
  lists,
  open,
  panel,
  press,
  sees,
  texts,
  visit,
  write,
} from "./support/browser.js";
import { AGORA, Author, Relay, agora, comment, folderWith } from "./support/relay.js";

const ARTICLE = { "resource/kind": "url", "resource/id": "https://example.org/a?b=c#d" };

async function runShownCommands(page) {
  await sees(page, "agora publish", "pre");
  const cwd = folderWith();
  const [commands] = await texts(page, "pre");
  execSync(commands, { cwd, env: { PATH: dirname(AGORA) }, stdio: "pipe" });
  return readdirSync(cwd);
}

async function search(page, label, words) {
  await write(page, label, words);
  await page.keyboard.press("Enter");
}

test("what is empty shows commands that publish, in which a key stays one word", async (t) => {
  const relay = await Relay.start(t);
  const page = await open(t, relay.url);
  await runShownCommands(page);
  await press(page, "demo/hello");
  await lists(page, ".prose", ["Hello, Agora"]);
  await visit(page, address("topic", { key: "-it's $(>stray) `>stray`" }));
  assert.deepEqual(await runShownCommands(page), ["author.pem"]);
  await lists(page, ".prose", ["Hello, Agora"]);
});

test("Enter in the filter opens the match, and only a link starts a topic", async (t) => {
  const relay = await Relay.start(t);
  const odd = "a/../b?c#d%2F+ż";
  const many = Array.from({ length: 200 }, (_, n) => comment(`x/${n}`, "filler"));
  await relay.load([
    comment("weather/oslo", "rain"),
    comment(odd, "odd"),
    ...many,
    comment("zoo", "far"),
  ]);
  const page = await open(t, relay.url);
  for (const [typed, text] of [
    ["OSL", "rain"],
    [odd, "odd"],
    ["zo", "far"],
  ]) {
    await search(page, "Find or start a topic", typed);
    await lists(page, ".prose", [text]);
    await visit(page, "#/");
  }
  await search(page, "Find or start a topic", "nothing");
  await sees(page, "No topic so far matches.");
  await press(page, "Start the topic “nothing”");
  await sees(page, "No records yet.");
});

test("replies stand under their parents, whichever arrives first", async (t) => {
  const relay = await Relay.start(t);
  const [first] = await relay.publish(comment("t", "first"), comment("t", "second"));
  const [reply] = new Author().sign(comment("t", "reply", { "record/parent": first }));
  await relay.publish(comment("t", "answer", { "record/parent": reply["record/id"] }));
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await lists(page, ".prose", ["answer", "second", "first"]);
  await lists(page, ".missing", ["This answers something that is not on this relay."]);
  await relay.submit(reply);
  await lists(page, '[data-depth="2"] .prose', ["answer"]);
  await lists(page, ".missing", []);
  await press(page, "More filters");
  await press(page, "List without threads");
  await lists(page, ".prose", ["reply", "answer", "second", "first"]);
  await lists(page, '[data-key="replies"]', ["1 reply", "1 reply"]);
});

test("a deep thread is whole, on a subject's page too, and says who answers whom", async (t) => {
  const relay = await Relay.start(t);
  const bodies = Array.from({ length: 7 }, (_, n) => `level ${n}`);
  let members = { "record/about": [ARTICLE] };
  for (const body of bodies) {
    members = { "record/parent": (await relay.publish(comment("a", body, members)))[0] };
  }
  await relay.publish(comment("b", "elsewhere", { "record/about": [ARTICLE] }), comment("b", "no"));
  const page = await open(t, relay.url, address("topic", { key: "a" }));
  await lists(page, ".prose", bodies);
  await lists(page, "button.relation bdi", bodies.slice(3, 6));
  await press(page, `url ${ARTICLE["resource/id"]}`);
  await lists(page, ".prose", ["elsewhere", ...bodies]);
  await visit(page, address("record", { id: members["record/parent"] }));
  await lists(page, ".prose", ["level 6"]);
  await press(page, "Show what this answers");
  await lists(page, ".prose", bodies);
});

test("an edit shows as the current text with its history, and a stranger's has no effect", async (t) => {
  const relay = await Relay.start(t);
  const [id] = await relay.publish(comment("t", "rain"));
  await relay.publishAs(new Author(), comment("t", "reply", { "record/parent": id }));
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await lists(page, ".prose", ["rain", "reply"]);
  await relay.publish(comment("t", "snow", { "record/supersedes": id }));
  await relay.publishAs(new Author(), comment("t", "forged", { "record/supersedes": id }));
  await lists(page, ".prose", ["forged", "snow", "reply"]);
  await page.reload();
  await lists(page, ".prose", ["forged", "snow", "reply"]);
  await sees(page, "That has no effect", ".feed > :first-child");
  await lists(page, ".byline .badge", ["edited"]);
  await press(page, "Earlier versions");
  await lists(page, ".history .prose", ["rain"]);
  await visit(page, address("record", { id }));
  await lists(page, ".feed .prose", ["snow", "reply"]);
  await sees(page, "rain", panel("This page is about an earlier version"));
});

test("words, tags, kinds and authors narrow a topic, and search covers every topic", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(
    comment("t", "Żółć i deszcz", { "record/tags": ["rain"] }),
    comment("t", "notice", { "record/kind": "notice" }),
    comment("u", "deszcz", { "record/tags": ["rain"] }),
  );
  await relay.publishAs(new Author(), comment("t", "other"));
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await search(page, "Search this topic", "zolc");
  await lists(page, ".prose", ["Żółć i deszcz"]);
  await (await page.$(".feed .author")).click();
  await lists(page, ".prose", ["notice", "Żółć i deszcz"]);
  await search(page, "Kind", "notice");
  await lists(page, ".prose", ["notice"]);
  await search(page, "Author's id", "nobody");
  await sees(page, "uthor", ".records [role=alert]");
  await lists(page, ".state", ["Stopped"]);
  await visit(page, "#/search");
  await search(page, "Words", "deszcz");
  await lists(page, ".prose", ["deszcz", "Żółć i deszcz"]);
  await press(page, "#rain");
  await relay.publish(comment("v", "tagged", { "record/tags": ["rain"] }));
  await lists(page, ".prose", ["tagged", "deszcz", "Żółć i deszcz"]);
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
  await sees(page, '"target": null', "pre");
  await lists(page, ".prose", []);
  await press(page, `${id.slice(7, 17)}…`);
  await press(page, "Show it anyway");
  await lists(page, ".prose", ["spam"]);
});

test("rules and schemas are on show, and a wrong address says so", async (t) => {
  const config = `
    schemas_dir = "schemas"
    [retention]
    max_bytes = "2 GiB"
    rules = [{ topic = "t", max_bytes = "5 MiB", max_age = "30d", pin_by_kind = ["notice"] }]`;
  const files = { "schemas/reading.v1.json": '{"required": ["celsius"]}' };
  const relay = await Relay.start(t, config, { files });
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await lists(page, `${panel("Retention")} dd`, [
    "for 30 days, up to 5\u00a0MiB",
    "notice",
    "up to 2\u00a0GiB",
  ]);
  await press(page, "Schemas");
  await sees(page, "celsius");
  for (const [fragment, title] of [
    [address("record", { id: `sha256:${"A".repeat(43)}` }), "No such record"],
    [address("record", { id: "../status" }), "This cannot be shown"],
    [address("topic", { key: "" }), "This cannot be shown"],
    ["#/nowhere", "There is no such page"],
  ]) {
    await visit(page, fragment);
    await lists(page, "h1", [title]);
  }
});
