import assert from "node:assert/strict";
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  PHONE,
  address,
  isAccessible,
  lists,
  openAsOperator,
  panel,
  press,
  sees,
  visit,
  write,
} from "./support/browser.js";
import { startMatrixRelay } from "./support/homeserver.js";
import { Author, Relay, comment, eventually, folderWith } from "./support/relay.js";
import { startSynapse } from "./support/synapse.js";

const CALM = "Nothing needs your attention.";
const STUCK = panel("Oldest stuck publications");

const holds = (relay, id) =>
  eventually(async () => assert.equal((await relay.request(`records/${id}`)).status, 200));

test("on Synapse, a publication that the room refuses is listed, and a retry delivers it", async (t) => {
  const synapse = await startSynapse(t);
  const room = await synapse.closedRoom("t");
  const [relay, other] = [
    await synapse.startRelay("one", ["t"]),
    await synapse.startRelay("two", ["t"]),
  ];
  const [id] = await relay.publish(comment("t", "stuck"));
  const page = await openAsOperator(t, relay);
  await sees(page, "publications_blocked", ".remedies");
  await sees(page, "@one:example.org", panel("Matrix"));
  await isAccessible(page);
  await room.open();
  await press(page, "Retry", { within: STUCK });
  await holds(other, id);
  await sees(page, CALM);
  // The order is refused if the room has changed since the last poll.
  await eventually(async () => {
    await press(page, "Rescan", { within: panel("Matrix") });
    assert.ok(
      (await relay.get("operator/matrix/audit")).entries.some(({ action }) => action === "rescan"),
    );
  });
  await sees(page, "rescan", panel("Latest actions on rooms"));
  await visit(page, address("record", { id }));
  await sees(page, "forwarded", panel("Publication"));
});

test("on Synapse, what a relay held before it joined is published or forgotten", async (t) => {
  const [synapse, alone] = [await startSynapse(t), await Relay.start(t)];
  const [id] = await alone.publish(comment("shared", "old"), comment("drafts", "old"));
  await alone.stop();
  const relay = await synapse.startRelay("one", [], alone);
  const page = await openAsOperator(t, relay, PHONE);
  const missing = panel("Missing from Matrix");
  await lists(page, `${missing} a`, ["drafts", "shared"]);
  await sees(page, "records_missing", ".remedies");
  await isAccessible(page);
  await press(page, "Forget…", { within: missing });
  await lists(page, "dialog h2", ["Forget drafts?"]);
  await press(page, "Forget");
  await lists(page, `${missing} a`, ["shared"]);
  await press(page, "Publish…");
  await press(page, "Publish");
  await sees(page, CALM);
  await holds(await synapse.startRelay("two", ["shared"]), id);
});

test("a gap stands above the charts, and can be retried and accepted", async (t) => {
  const relay = await startMatrixRelay(t, ["weather/oslo"], { withGaps: true });
  const page = await openAsOperator(t, relay, PHONE);
  const trouble = { within: panel("Rooms in trouble") };
  await sees(page, "1 event missing", trouble.within);
  assert.equal(await page.$eval("section h2", (first) => first.textContent), "Rooms in trouble");
  await isAccessible(page);
  await press(page, "Retry", trouble);
  await sees(page, "retry", panel("Latest actions on rooms"));
  await press(page, "Accept gap…", trouble);
  await write(page, "Reason, for the audit trail", "the other server is gone");
  await press(page, "Accept gap");
  await sees(page, "1 event given up", panel("Matrix"));
  await sees(page, "the other server is gone", panel("Latest actions on rooms"));
});

test("a mirror lists its upstream, and a blocked publication with its retry", async (t) => {
  const upstream = await Relay.start(t, `[[acl]]\ntopic = "t"\nauthors = ["${new Author().id}"]`);
  const mirror = await Relay.start(
    t,
    `role = "cache"\nupstream_url = "${upstream.url}"\ncanonical_topics = ["t"]`,
  );
  const page = await openAsOperator(t, mirror);
  await lists(page, `${panel("Peers")} .badge`, ["upstream", "in-step"]);
  const [id] = await mirror.publish(comment("t", "stuck"));
  await sees(page, "publications_blocked", ".remedies");
  await sees(page, "blocked", STUCK);
  upstream.reload({ "agora.toml": "" });
  await eventually(async () => {
    assert.deepEqual((await upstream.get("status")).operator_visibility.topic_acl.rules, []);
  });
  await press(page, "Retry all");
  await holds(upstream, id);
  await lists(page, STUCK, []);
  await upstream.stop();
  await lists(page, `${panel("Peers")} .badge`, ["upstream", "unreachable"]);
  await sees(page, "Needs attention", ".standing");
});

test("a peer is listed as in step, as differing with the reason, and as away", async (t) => {
  const peer = await Relay.start(t, `[[acl]]\ntopic = "closed"\nauthors = ["${new Author().id}"]`);
  await peer.publish(comment("t", "theirs"));
  const relay = await Relay.start(t, `[[peers]]\nurl = "${peer.url}"\ncompare_interval = "1s"`);
  const page = await openAsOperator(t, relay, PHONE);
  const peers = panel("Peers");
  await lists(page, `${peers} .badge`, ["in-step"]);
  await sees(page, "1 pulled", peers);
  const [id] = await relay.publish(comment("closed", "ours"));
  await lists(page, `${peers} .badge`, ["differs"]);
  await sees(page, "topic_acl_denied", peers);
  await sees(page, "1 refused", peers);
  await sees(page, "peer_differs", ".remedies");
  await isAccessible(page);
  peer.reload({ "agora.toml": "" });
  await holds(peer, id);
  await sees(page, CALM);
  await peer.stop();
  await lists(page, `${peers} .badge`, ["unreachable"]);
  await sees(page, "peer_unreachable", ".remedies");
});

test("a witness is listed, and its conflict after a rollback is ended by a reset", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("t", "one"));
  const { relay_key: key } = await relay.get("status");
  const witness = await Relay.start(t, `witness_for = ["${key}"]`);
  const { witness_vkey: vkey } = await witness.get("status");
  relay.reload({
    "agora.toml": `[[witnesses]]\nurl = "${witness.url}v1/agora/witness"\nvkey = "${vkey}"`,
  });
  await relay.stop();
  const [data, copy] = [join(relay.folder, "agora-data"), folderWith()];
  cpSync(data, copy, { recursive: true });
  await relay.resume();
  await relay.publish(comment("t", "two"), comment("t", "three"));
  await eventually(async () => assert.match((await relay.get("log?topic=t")).witnessed, /\n3\n/));
  const page = await openAsOperator(t, relay);
  await lists(page, `${panel("Witnesses")} .badge`, ["in-step"]);

  await relay.stop();
  rmSync(data, { recursive: true });
  cpSync(copy, data, { recursive: true });
  await relay.resume();
  await relay.publish(comment("t", "another"));
  await sees(page, "witness_conflict", ".remedies");
  await isAccessible(page);
  await press(page, "Reset log…");
  await press(page, "Reset the log");
  await sees(page, CALM);
});
