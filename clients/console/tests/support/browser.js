// Headless Chromium, with pages that fail their test on any error or foreign request.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { after } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { PATIENCE_MS, eventually } from "./relay.js";

const browser = await chromium.launch({
  executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
  // The tests need nothing but loopback, so no name resolves.
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
after(() => browser.close());

export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

/** Opens the console that is served at `base`. `options` are those of a browser context. */
export async function open(t, base, fragment = "", options = {}) {
  const page = await browser.newPage({ reducedMotion: "reduce", ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("request", (request) => request.url().startsWith(base) || problems.push(request.url()));
  page.on("console", (message) => {
    // Refusals and outages are what several tests are about.
    const isFromApi = message.location().url.includes("/v1/agora/");
    if (message.type() === "error" && !isFromApi) problems.push(message.text());
  });
  t.after(async () => {
    await page.close();
    // Not thrown here, which would skip the hooks that stop servers.
    if (problems.length) process.exitCode = 1;
    problems.forEach((problem) => console.error(`${t.name}: ${problem}`));
  });
  await page.goto(base + fragment);
  await page.locator("h1").waitFor();
  return page;
}

export const address = (view, query = {}) => `#/${view}?${new URLSearchParams(query)}`;

/** Goes to another view, and waits until it has replaced the one on show. */
export async function visit(page, fragment) {
  const old = await page.locator("h1").elementHandle();
  await page.evaluate((hash) => (location.hash = hash), fragment);
  await old.waitForElementState("hidden");
}

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

export const panel = (page, name) =>
  page.locator("section", { has: page.getByRole("heading", { name, exact: true }) });

export const sees = (scope, text) => scope.getByText(text).first().waitFor();

export const isLive = (page) => page.locator(".badge.live").waitFor();

/** Waits until the elements that `selector` finds have exactly these texts. */
export const lists = (page, selector, texts) =>
  eventually(async () => assert.deepEqual(await page.locator(selector).allTextContents(), texts));

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await press(page, "Sign in");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  await page.getByLabel("Token").waitFor({ state: "detached" });
}

export async function openAsOperator(t, relay, options) {
  const page = await open(t, relay.url, "#/operations", options);
  await signIn(page, relay.token);
  return page;
}

/** No breach of axe's rules, contrast among them, and no sideways scrolling. */
export async function isAccessible(page) {
  await page.evaluate(`window.axe || (() => { ${axe.source} })(); 0`);
  const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
  const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
  assert.deepEqual(found, [], page.url());
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.ok(width <= page.viewportSize().width, `${page.url()} is ${width} pixels wide`);
}
