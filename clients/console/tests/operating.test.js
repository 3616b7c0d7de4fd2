import assert from "node:assert/strict";
import { test } from "node:test";
import {
  address,
  isAccessible,
  isLive,
  lists,
  open,
  openAsOperator,
  panel,
  press,
  sees,
  signIn,
  visit,
} from "./support/browser.js";
import { startMatrixRelay } from "./support/homeserver.js";
import { Author, Relay, comment, eventually } from "./support/relay.js";

test("operations need the operator token, which signing out forgets", async (t) => {
  const relay = await Relay.start(t, '[[acl]]\ntopic = "staff"\nread = "token"');
  await relay.publish(comment("staff", "inside"), comment("public", "outside"));
  const page = await open(t, relay.url);
  await lists(page, ".tiles a", ["public"]);
  await visit(page, address("topic", { key: "staff" }));
  await page.getByLabel("Token").fill("wrong");
  await press(page, "Sign in");
  await sees(page, "The relay does not know this token.");
  await signIn(page, relay.token);
  await lists(page, ".prose", ["inside"]);
  await visit(page, "#/operations");
  await page.reload();
  await sees(page, "Nothing needs your attention.");
  await sees(panel(page, "Rules in force"), "staff read with a token");
  await press(page, "Sign out");
  await lists(page, "h1", ["Sign in"]);
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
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

test("the figures follow ingest, refusals, subscribers and sweeps", async (t) => {
  const relay = await Relay.start(
    t,
    '[retention]\nsweep_interval = "200ms"\nrules = [{ topic = "t", max_count = 2 }]',
  );
  const page = await openAsOperator(t, relay);
  const figure = (name, text) => lists(panel(page, name), ".figure b", [text]);
  await figure("Ingest", "0");
  await sees(page, "No record has been refused.");
  await relay.publish(...["a", "b", "c"].map((body) => comment("t", body)));
  const [record] = new Author().sign(comment("t", "signed"));
  const { error } = await (await relay.submit({ ...record, content: { body: "altered" } })).json();
  await open(t, relay.url, address("topic", { key: "t" }));
  await figure("Ingest", "3");
  await lists(page, ".bars li", [`${error}1`]);
  await figure("Subscribers", "1");
  await figure("Retention sweeps", "1 evicted");
  await figure("Storage", "2 records");
  await panel(page, "Ingest")
    .getByRole("img", { name: /^New: at most (?!0\/s)/ })
    .waitFor();
  await relay.stop();
  await sees(page.locator(".notice"), "The relay does not answer.");
  await relay.resume();
  await figure("Ingest", "0");
  await sees(page, "Nothing needs your attention.");
});

test("the list of topics stays current, and keeps the focus", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("b", "one"));
  const page = await openAsOperator(t, relay);
  await visit(page, "#/");
  await page.locator(".tiles a").focus();
  await relay.publish(comment("a", "two"));
  await lists(page, ".tiles a", ["a", "b"]);
  await lists(page, ":focus", ["b"]);
});

test("the operator hides, unhides and erases a record", async (t) => {
  const relay = await Relay.start(t);
  const [id] = await relay.publish(comment("t", "doubtful"), comment("t", "sound"));
  const page = await openAsOperator(t, relay);
  await visit(page, address("record", { id }));
  await press(page, "Hide");
  await sees(panel(page, "Flags"), "hidden");
  await visit(page, address("topic", { key: "t" }));
  await lists(page, ".prose", ["sound"]);
  await page.getByLabel("Show flagged").check();
  await lists(page, ".prose", ["sound", "doubtful"]);
  await visit(page, address("record", { id }));
  await press(page, "Unhide");
  await sees(panel(page, "Flags"), "None.");
  await press(page, "Erase…");
  await isAccessible(page);
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal((await relay.request(`records/${id}`)).status, 200, "Enter alone cancels");
  await press(page, "Erase…");
  await press(page, "Erase for good");
  await sees(page, "The operator erased it.");
  assert.equal((await relay.request(`records/${id}`)).status, 410);
});

test("the operator lists one author's records from every topic", async (t) => {
  const [relay, author] = [await Relay.start(t), new Author()];
  await relay.publishAs(author, comment("a", "one"), comment("b", "two"));
  await relay.publish(comment("a", "another's"));
  const page = await openAsOperator(t, relay);
  await visit(page, "#/find");
  await page.getByLabel("Author id").fill(author.id);
  await press(page, "List records");
  await lists(page, ".prose", ["one", "two"]);
});

test("a gap stands above the charts, and can be retried and accepted", async (t) => {
  const { relay } = await startMatrixRelay(t, ["weather/oslo"], { withGaps: true });
  const page = await openAsOperator(t, relay);
  const trouble = panel(page, "Rooms in trouble");
  await sees(trouble, "1 event missing");
  assert.equal(await page.locator("section h2").first().textContent(), "Rooms in trouble");
  await isAccessible(page);
  await press(trouble, "Retry");
  await sees(panel(page, "Latest actions on rooms"), "retry");
  await press(trouble, "Accept gap…");
  await page.getByLabel("Reason").fill("the other server is gone");
  await press(page, "Accept gap");
  await sees(panel(page, "Matrix"), "1 event given up");
  await sees(panel(page, "Latest actions on rooms"), "the other server is gone");
  assert.equal((await relay.get("operator/matrix/rooms")).rooms[0].state, "incomplete");
});

test("a blocked publication asks for attention until a retry sends it", async (t) => {
  const { relay, homeserver } = await startMatrixRelay(t, ["t"]);
  homeserver.forbidsSending = true;
  const [id] = await relay.publish(comment("t", "stuck"));
  const page = await openAsOperator(t, relay);
  await lists(page, ".notice li", ["Blocked publications wait for a retry: 1."]);
  await sees(page, "Needs attention");
  await lists(panel(page, "Outbox backlog"), ".figure b", ["1 unsent"]);
  homeserver.forbidsSending = false;
  await press(panel(page, "Oldest stuck publications"), "Retry");
  await eventually(async () => {
    assert.equal((await relay.get(`records/${id}/publication`)).state, "forwarded");
  });
  await sees(page, "Nothing needs your attention.");
  await visit(page, address("record", { id }));
  await sees(panel(page, "Publication"), "forwarded");
});

test("a mirror shows how its topics stand", async (t) => {
  const upstream = await Relay.start(t);
  const config = `role = "cache"\nupstream_url = "${upstream.url}"\ncanonical_topics = ["t"]`;
  const page = await openAsOperator(t, await Relay.start(t, config));
  await lists(panel(page, "Mirror"), ".badge", ["connected", "live"]);
  await upstream.stop();
  await lists(panel(page, "Mirror"), ".badge", ["not connected", "failing"]);
  await sees(page.locator(".notice"), "The mirror cannot follow");
});
