import assert from "node:assert/strict";
import { test } from "node:test";
import {
  DESK,
  PHONE,
  address,
  darken,
  isAccessible,
  isLive,
  lists,
  open,
  openAsOperator,
  press,
  sees,
  signIn,
  visit,
  write,
} from "./support/browser.js";
import { Relay, comment } from "./support/relay.js";

for (const [name, viewport, isDark] of [
  ["light, on a desk", DESK, false],
  ["dark, on a phone", PHONE, true],
]) {
  test(`every view is accessible and fits: ${name}`, async (t) => {
    const relay = await Relay.start(t);
    const page = await open(t, relay.url, "", viewport);
    if (isDark) await darken(page);
    await isAccessible(page);
    const key = "long".repeat(40);
    const members = {
      "record/about": [{ "resource/kind": "url", "resource/id": key }],
      "record/tags": ["tag"],
    };
    const [id] = await relay.publish(comment(key, key, members));
    await relay.publish(comment(key, "reply", { "record/parent": id }));
    await relay.submit({ "topic/key": key });
    await lists(page, ".tiles a", [key]);
    await isAccessible(page);
    await visit(page, "#/operations");
    await isAccessible(page);
    await signIn(page, relay.token);
    for (const [view, sign] of [
      ["#/spam", "invalid_envelope"],
      ["#/operations?", "Rules in force"],
      [address("topic", { key, flagged: "on" }), "In reply to"],
      [address("record", { id }), "In reply to"],
      ["#/live", "1 reply"],
      ["#/search", "By id"],
      ["#/key", "Make a key"],
      ["#/schemas", "plain-comment.v1"],
    ]) {
      await visit(page, view);
      await sees(page, sign);
      await isAccessible(page);
    }
  });
}

test("on a phone and by keyboard, the search and a link to copy are near at hand", async (t) => {
  const relay = await Relay.start(t);
  await relay.load(Array.from({ length: 40 }, (_, n) => comment("weather/oslo", `rain ${n}`)));
  const page = await open(t, relay.url, "", PHONE);
  const keys = async (...names) => {
    for (const name of names) await page.keyboard.press(name);
  };
  await keys("Tab");
  await lists(page, ":focus", ["Skip to content"]);
  await keys("Enter", "Tab", "Tab", "Enter");
  await lists(page, "main:focus h1", ["weather/oslo"]);
  await isLive(page);
  await keys("Tab", "Tab");
  await lists(page, ":focus", ["Copy link"]);
  await page.evaluate(() => {
    navigator.clipboard.writeText = async (text) => void (window.copied = text);
  });
  await keys("Enter", "Tab");
  await lists(page, "label:has(:focus)", ["Search this topic"]);
  assert.equal(
    await page.evaluate("copied"),
    relay.url + address("topic", { key: "weather/oslo" }),
  );
  assert.equal(await page.evaluate("scrollY"), 0);
  await keys("7", "Enter");
  await lists(page, ".prose", ["rain 7"]);
  await lists(page, "label:has(:focus)", ["Search this topic"]);
});

test("a protected topic needs a token, and signing out forgets it at once", async (t) => {
  const relay = await Relay.start(t, '[[acl]]\ntopic = "staff"\nread = "token"');
  await relay.publish(comment("staff", "inside"), comment("public", "outside"));
  const page = await open(t, relay.url);
  await lists(page, ".tiles a", ["public"]);
  await visit(page, address("topic", { key: "staff" }));
  await write(page, "Token", "wrong");
  await press(page, "Sign in");
  await sees(page, "The relay does not know this token.");
  await signIn(page, relay.token);
  await lists(page, ".prose", ["inside"]);
  await visit(page, "#/operations");
  await sees(page, "staff read with a token");

  // From now on the relay neither answers nor hangs up.
  await page.evaluate(() => void (window.fetch = () => new Promise(() => {})));
  await press(page, "Sign out");
  await lists(page, "h1", ["Sign in"]);
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
  await page.evaluate(() => history.back());
  await lists(page, "main[aria-busy] h1, .prose", ["Sign in"]);
});

test("once the token is replaced, the console asks to sign in again", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("t", "rain"));
  const page = await openAsOperator(t, relay);
  await visit(page, address("topic", { key: "t" }));
  const [second, third] = ["b", "c"].map((letter) => letter.repeat(43));
  relay.reload({ "agora-data/operator.token": second });
  await lists(page, "h1", ["Sign in again"]);
  await signIn(page, second);
  await isLive(page);
  relay.reload({ "agora-data/operator.token": third });
  await press(page, "Go on without it");
  await lists(page, ".state, .prose", ["Live", "rain"]);
});

test("a relay with a client token is locked, and that token is no operator's", async (t) => {
  const env = { ORBIPLEX_AGORA_CLIENT_AUTHTOK_FILE: "client.token" };
  const token = "a-client-token-of-some-length";
  const relay = await Relay.start(t, "", { env, files: { "client.token": token } });
  const page = await open(t, relay.url, address("topic", { key: "t" }));
  await signIn(page, token);
  await isLive(page);
  await relay.publish(comment("t", "behind the token"));
  await lists(page, ".prose", ["behind the token"]);
  await visit(page, "#/operations");
  await sees(page, "Operations need the operator token.");
});
