import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  PHONE,
  address,
  choose,
  darken,
  download,
  isAccessible,
  isLive,
  lists,
  open,
  openPage,
  press,
  sees,
  texts,
  visit,
  write,
} from "./support/browser.js";
import { Author, Relay, agora, comment, folderWith } from "./support/relay.js";
import { startProxy, startSite } from "./support/web.js";

const TOPIC = address("topic", { key: "t" });
const EDIT = "Your new text. The earlier one stays in the history.";

const stored = async (relay) => (await relay.get("records?topic=t&current=true")).records;

async function post(page, label, text) {
  await write(page, label, text);
  await press(page, "Post");
}

/** Answers the post "first", edits that post, and withdraws it. */
async function replyEditAndWithdraw(page) {
  await press(page, "Reply", { card: "first" });
  await write(page, "Your reply", "answer");
  await press(page, "Post reply");
  await lists(page, '[data-depth="1"] .prose', ["answer"]);
  await press(page, "Edit", { card: "first" });
  await write(page, EDIT, "better");
  await isAccessible(page);
  await press(page, "Save");
  await lists(page, ".prose", ["better", "answer"]);
  await press(page, "Withdraw…", { card: "better" });
  await isAccessible(page);
  await press(page, "Withdraw");
  await lists(page, ".missing, .prose", ["This was withdrawn or removed.", "answer"]);
}

test("a newcomer posts, replies, edits and withdraws, and the key is sent nowhere", async (t) => {
  const relay = await Relay.start(t);
  const proxy = await startProxy(t, relay);
  const page = await open(t, proxy.url, "", PHONE);
  await write(page, "Name a topic", "t");
  await press(page, "Write in it");
  await press(page, "Title and tags");
  await write(page, "Title", "A title");
  await write(page, "Tags, with commas between", "#one, two, one,");
  await post(page, "Write in this topic", "first");
  await lists(page, ".title, .prose, .chip", ["A title", "first", "#one", "#two"]);
  const [first] = await stored(relay);

  const pem = await download(page, "Save your key");
  const author = agora(["key", "show", join(folderWith({ key: pem }), "key")]).trim();
  assert.equal(first["author/participant-id"], author);
  await page.reload();
  await replyEditAndWithdraw(page);
  assert.equal((await relay.request(`records/${first["record/id"]}`)).status, 410);
  assert.deepEqual(
    (await stored(relay)).map(({ content }) => content.body),
    ["answer"],
  );

  const seed = Buffer.from(pem.split("\n")[1], "base64").subarray(-32);
  const spellings = [
    pem.split("\n")[1],
    ...["hex", "base64url"].map((form) => seed.toString(form)),
  ];
  assert.ok(proxy.asked.some((request) => request.includes("better")));
  assert.ok(!proxy.asked.some((request) => spellings.some((one) => request.includes(one))));
});

test("a key from the command line is imported as people save it, and can be removed", async (t) => {
  const [relay, author] = [await Relay.start(t), new Author()];
  await relay.publishAs(author, comment("t", "mine"));
  await relay.publish(comment("t", "theirs"));
  const saved = `\ufeff\r\n${readFileSync(author.key, "utf8").replaceAll("\n", "\r\n  ")}`;
  const folder = folderWith({ "saved.pem": saved, "notes.txt": "no key" });
  const page = await open(t, relay.url, "#/key");
  await press(page, "Make a key");
  await sees(page, "This key is only in this browser.");
  await choose(page, join(folder, "notes.txt"));
  await sees(page, "notes.txt cannot be used.");
  await choose(page, join(folder, "saved.pem"));
  await press(page, "Replace it");
  await sees(page, author.id);
  await visit(page, TOPIC);
  await lists(page, '.card:has([data-key="Edit"]) .prose', ["mine"]);
  await visit(page, "#/key");
  await press(page, "Remove…");
  await press(page, "Remove it");
  await sees(page, "There are no accounts here.");
  assert.equal(await page.evaluate(() => localStorage.length), 0);
});

test("a refusal keeps the text, and a lost answer makes no second record", async (t) => {
  const relay = await Relay.start(t, `[[acl]]\ntopic = "closed"\nauthors = ["${new Author().id}"]`);
  const proxy = await startProxy(t, relay);
  const page = await open(t, proxy.url, address("topic", { key: "closed" }));
  await post(page, "Write in this topic", "let me in");
  await sees(page, "rules do not allow", ".editor .problem");
  assert.equal(await page.$eval("textarea", (area) => area.value), "let me in");

  await visit(page, TOPIC);
  proxy.losesAnswers = true;
  await post(page, "Write in this topic", "once");
  await sees(page, "it will not appear twice");
  proxy.losesAnswers = false;
  await press(page, "Post");
  await sees(page, "Signed and posted.");
  assert.equal((await stored(relay)).length, 1);
});

test("two tags give another site's page live, signed comments", async (t) => {
  const relay = await Relay.start(t);
  const site = await startSite(t, relay.url, `relay="${relay.url}" topic="t"`);
  const about = (path) => ({
    "record/about": [{ "resource/kind": "url", "resource/id": site + path }],
  });
  await relay.publish(comment("t", "of another page", about("other")));
  const page = await openPage(t, `${site}article?secret=1#part`, PHONE);
  await sees(page, "No comments to show.");
  await post(page, "Your comment", "first");
  await lists(page, ".prose", ["first"]);
  assert.deepEqual((await stored(relay))[1]["record/about"], about("article")["record/about"]);
  await replyEditAndWithdraw(page);

  await isLive(page);
  const markup = "<img src=x><b>bold</b>";
  const [id] = await relay.publish(comment("t", markup, about("article")));
  await lists(page, ".prose", [markup, "answer"]);
  assert.deepEqual(await texts(page, "img, b"), []);
  await press(page, "Your key");
  assert.match(await download(page, "Save your key"), /^-----BEGIN PRIVATE KEY-----/);
  await darken(page);
  await isAccessible(page);
  await relay.moderate("hide", id);
  await lists(page, ".prose", ["answer"]);
  await page.$eval(
    "agora-comments",
    (element, url) => element.setAttribute("url", url),
    `${site}other`,
  );
  await lists(page, ".prose", ["of another page"]);
});

test("a comment section that lacks its topic, or its relay, says so", async (t) => {
  const relay = await Relay.start(t);
  const page = await openPage(t, await startSite(t, relay.url, ""));
  await sees(page, "<agora-comments> needs a topic.");
  await relay.stop();
  await page.$eval("agora-comments", (element) => element.setAttribute("topic", "t"));
  await sees(page, "The relay does not answer.");
  await relay.resume();
  await isLive(page);
});
