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

test("a gap stands above the charts, and can be retried and accepted", async (t) => {
  const { relay } = await startMatrixRelay(t, ["weather/oslo"], { withGaps: true });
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
  await press(page, "Reset log…");
  await press(page, "Reset the log");
  await sees(page, CALM);
});
