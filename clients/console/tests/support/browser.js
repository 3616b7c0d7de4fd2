// Headless Chromium, or Firefox if AGORA_BROWSER says so. An error in a page fails its test.
// What is looked for is also found inside a comment section.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after } from "node:test";
import axe from "axe-core";
import puppeteer from "puppeteer-core";
import { PATIENCE_MS, eventually } from "./relay.js";

const installed = (name) => execFileSync("which", [name], { encoding: "utf8" }).trim();

/** A name for loopback that a browser does not trust as such. */
export const ELSEWHERE = "relay.test";

// The tests need nothing but loopback, so no other name resolves.
const LAUNCHES = {
  chromium: () => ({
    executablePath: installed("chromium"),
    args: [
      "--no-sandbox",
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      `--host-resolver-rules=MAP ${ELSEWHERE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
    ],
  }),
  firefox: () => ({
    browser: "firefox",
    executablePath: installed("firefox-esr"),
    extraPrefsFirefox: {
      "network.dns.disabled": true,
      "network.dns.localDomains": ELSEWHERE,
      "network.proxy.type": 0,
    },
  }),
};

const browser = await puppeteer.launch({
  ...LAUNCHES[process.env.AGORA_BROWSER ?? "chromium"](),
  acceptInsecureCerts: true,
  timeout: 2 * PATIENCE_MS,
});
after(() => browser.close());

export const DESK = { width: 1100, height: 800 };
export const PHONE = { width: 360, height: 740 };

/** A page in a profile of its own, so with no key and no token. */
export async function openPage(t, url, viewport = DESK) {
  const context = await browser.createBrowserContext();
  const page = await context.newPage();
  await page.setViewport(viewport);
  page.setDefaultTimeout(PATIENCE_MS);
  const problems = [];
  page.on("pageerror", ({ message, stack }) => {
    // Firefox says this of a relay that is down, which several tests are about.
    if (!message.includes("CORS request did not succeed")) problems.push(stack);
  });
  t.after(async () => {
    await context.close();
    // Not thrown here, which would skip the hooks that stop servers.
    if (problems.length) process.exitCode = 1;
    problems.forEach((problem) => console.error(`${t.name}: ${problem}`));
  });
  await page.goto(url);
  return page;
}

/** Opens the console that is served at `base`. */
export async function open(t, base, fragment = "", viewport = DESK) {
  const page = await openPage(t, base + fragment, viewport);
  await page.waitForSelector("h1");
  return page;
}

export const address = (view, query = {}) => `#/${view}?${new URLSearchParams(query)}`;

/** Goes to another view, and waits until it has replaced the one on show. */
export async function visit(page, fragment) {
  const old = await page.$("h1");
  await page.evaluate((hash) => (location.hash = hash), fragment);
  await eventually(async () => assert.ok(await old.evaluate((h1) => !h1.isConnected)));
}

export const panel = (name) => `section[aria-label="${name}"]`;

/** Runs in the page. */
function textsOf(selector) {
  const root = document.querySelector("agora-comments")?.shadowRoot ?? document;
  return [...root.querySelectorAll(selector)].map((element) => element.textContent);
}

export const texts = (page, selector) => page.evaluate(textsOf, selector);

/** Waits until the elements that `selector` finds have exactly these texts. */
export const lists = (page, selector, wanted) =>
  eventually(async () => assert.deepEqual(await texts(page, selector), wanted));

/** Waits until `text` is in the elements that `selector` finds. */
export const sees = (page, text, selector = "body, :host > *") =>
  eventually(async () => {
    const all = (await texts(page, selector)).join("\n");
    assert.ok(all.includes(text), `no "${text}" in ${selector}: ${all.slice(0, 2000)}`);
  });

export const isLive = (page) => lists(page, ".state", ["Live"]);

/** Runs in the page. With `card`, it looks in the post that has this text. */
function controlOf(selector, name, { within, card }) {
  const root = document.querySelector("agora-comments")?.shadowRoot ?? document;
  const scope = card
    ? [...root.querySelectorAll(".card")].find(
        (one) => one.querySelector(".prose")?.textContent === card,
      )
    : within
      ? root.querySelector(within)
      : (root.querySelector("dialog[open]") ?? root);
  const nameOf = (one) => (one.labels?.[0] ? one.labels[0].innerText : one.textContent).trim();
  return [...(scope?.querySelectorAll(selector) ?? [])].find(
    (one) => one.checkVisibility() && !one.ariaDisabled && nameOf(one) === name,
  );
}

function withControl(page, selector, name, scope, use) {
  return eventually(async () => {
    const control = (await page.evaluateHandle(controlOf, selector, name, scope)).asElement();
    assert.ok(control, `nothing is called "${name}"`);
    return use(control);
  });
}

/**
 * Clicks the button, link or box called `name`. A page that is still filling can move it from under
 * the pointer, so the click is repeated if it went nowhere.
 */
export const press = (page, name, scope = {}) =>
  withControl(page, "button, a, summary, input", name, scope, async (control) => {
    await control.evaluate((one) => {
      one.onmousedown = () => (one.wasPressed = true);
    });
    await control.click();
    assert.ok(await control.evaluate((one) => one.wasPressed), `"${name}" is covered`);
  });

/** Replaces the text of the field labelled `label`, and leaves the keyboard there. */
export const write = (page, label, text, scope = {}) =>
  withControl(page, "input, textarea", label, scope, (control) =>
    control.evaluate((field, value) => {
      field.focus();
      field.value = value;
      field.dispatchEvent(new Event("input"));
    }, text),
  );

/** Gives the file to the page's one file field. */
export const choose = async (page, path) =>
  (await page.waitForSelector(">>> [type=file]")).uploadFile(path);

/** Presses `name`, and gives the text of the file that the page then hands to the browser. */
export async function download(page, name) {
  await page.evaluate(() => {
    window.saved = undefined;
    URL.createObjectURL = (blob) => ((window.saved = blob), "");
    HTMLAnchorElement.prototype.click = () => {};
  });
  await press(page, name);
  return eventually(() => page.evaluate(() => window.saved.text()));
}

export async function signIn(page, token) {
  await write(page, "Token", token);
  await page.keyboard.press("Enter");
  await sees(page, "Sign out", ".standing");
  await lists(page, "[type=password]", []);
  await page.waitForSelector("h1");
}

export async function openAsOperator(t, relay, viewport) {
  const page = await open(t, relay.url, "#/operations", viewport);
  await signIn(page, relay.token);
  return page;
}

/** The styles follow the scheme in force, which only Chromium's driver can have the system set. */
export const darken = (page) =>
  page.evaluate(() => {
    (document.querySelector("agora-comments") ?? document.documentElement).style.colorScheme =
      "dark";
  });

/** No breach of axe's rules, contrast among them, no sideways scrolling, and no crowded masthead. */
export async function isAccessible(page) {
  if (!(await page.evaluate("Boolean(window.axe)"))) await page.evaluate(`${axe.source}; 0`);
  const { found, width, overlap } = await page.evaluate(async () => {
    const root = document.querySelector("agora-comments")?.shadowRoot ?? document;
    root.getAnimations().forEach((animation) => animation.finish());
    const { violations } = await window.axe.run({ preload: false, resultTypes: ["violations"] });
    const box = (selector) => root.querySelector(selector)?.getBoundingClientRect();
    const name = root.querySelector(".brand strong");
    const brand =
      name && getComputedStyle(name).clipPath === "none" ? ".brand strong" : ".brand img";
    return {
      overlap: box(brand)?.right > box(".standing")?.left,
      found: violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
      width: document.documentElement.scrollWidth,
    };
  });
  assert.deepEqual(found, [], page.url());
  assert.ok(!overlap, `${page.url()} has its state over its name`);
  assert.ok(width <= page.viewport().width, `${page.url()} is ${width} pixels wide`);
}
