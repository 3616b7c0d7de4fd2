import assert from "node:assert/strict";
import { test } from "node:test";
import { PHONE, address, isAccessible, lists, open, signIn, visit } from "./support/browser.js";
import { Relay, comment } from "./support/relay.js";

for (const [name, options, isDark] of [
  ["light, on a desk", { colorScheme: "light" }, false],
  ["dark, on a phone", { colorScheme: "dark", ...PHONE }, true],
]) {
  test(`every view is accessible and fits: ${name}`, async (t) => {
    const relay = await Relay.start(t);
    const page = await open(t, relay.url, "", options);
    await isAccessible(page);
    const [red] = await page.evaluate(() =>
      getComputedStyle(document.body).backgroundColor.match(/\d+/),
    );
    assert.equal(red < 128, isDark);
    const key = "long".repeat(40);
    const about = [{ "resource/kind": "url", "resource/id": key }];
    const [id] = await relay.publish(
      comment(key, key, { "record/about": about, "record/tags": ["tag"] }),
    );
    await relay.publish(comment(key, "reply", { "record/parent": id }));
    await lists(page, ".tiles a", [key]);
    await isAccessible(page);
    await visit(page, "#/operations");
    await isAccessible(page);
    await signIn(page, relay.token);
    await isAccessible(page);
    const views = [
      address("topic", { key }),
      address("record", { id }),
      address("subject", { kind: "url", id: key }),
    ];
    for (const view of [...views, "#/live", "#/find", "#/schemas"]) {
      await visit(page, view);
      await isAccessible(page);
    }
  });
}

test("the keyboard alone leads from the front page to a record", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("weather/oslo", "rain"));
  const page = await open(t, relay.url);
  const type = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await type("Tab");
  await lists(page, ":focus", ["Skip to content"]);
  await type("Enter", "Tab", "Tab", "Enter");
  await lists(page, "main:focus h1", ["weather/oslo"]);
  await type("Tab");
  await lists(page, ":focus", ["Pause"]);
  await type("Tab", "Tab", "Enter");
  await page.getByRole("heading", { name: "Envelope" }).waitFor();
});

test("a stranger, who gets no totals, can browse, sign in, and outlive a replaced token", async (t) => {
  const relay = await Relay.start(t);
  const extraHTTPHeaders = { "x-forwarded-for": "192.0.2.1" };
  await relay.publish(comment("first", "rain"));
  const page = await open(t, relay.url, "", { extraHTTPHeaders });
  await lists(page, ".tiles a", ["first"]);
  await visit(page, "#/operations");
  await signIn(page, relay.token);
  await page.getByRole("heading", { name: "Storage" }).waitFor();
  await visit(page, "#/");
  await page.evaluate(() => sessionStorage.setItem(sessionStorage.key(0), "replaced"));
  await page.reload();
  await lists(page, ".tiles a", ["first"]);
});
