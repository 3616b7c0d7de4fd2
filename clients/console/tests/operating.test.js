import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  address,
  choose,
  download,
  lists,
  openAsOperator,
  panel,
  press,
  sees,
  texts,
  visit,
  write,
} from "./support/browser.js";
import { AGORA, Author, Relay, comment, eventually, folderWith } from "./support/relay.js";

const CALM = "Nothing needs your attention.";

/**
 * A real backup, stopped while it copies the records, or a failure if it got past that. Gives the
 * function that lets it end.
 */
function haltedBackup(t, relay) {
  const out = join(folderWith(), "copy");
  const options = { cwd: relay.folder, stdio: "ignore" };
  const backup = spawn(AGORA, ["backup", "--data-dir=agora-data", `--out=${out}`], options);
  t.after(() => backup.kill("SIGKILL"));
  const proc = (name) => readFileSync(`/proc/${name}`, "utf8");
  const state = () => proc(`${backup.pid}/stat`).match(/\) (\w) /)[1];
  const written = () => Number(proc(`${backup.pid}/io`).match(/wchar: (\d+)/)[1]);
  // SQLite's readers lock one of the bytes 123 to 127 of this file.
  const { ino } = statSync(join(relay.folder, "agora-data/agora.sqlite-shm"));
  const readLock = new RegExp(`READ +${backup.pid} \\S+:${ino} 12[3-7] `);
  const isCopying = () => readLock.test(proc("locks")) && written() > 1 << 20;
  while (state() !== "Z" && !isCopying());
  backup.kill("SIGSTOP");
  while (!"TZ".includes(state()));
  if (!isCopying()) {
    backup.kill("SIGKILL");
    assert.fail("the backup was not caught");
  }
  return async () => {
    backup.kill("SIGCONT");
    assert.deepEqual(await once(backup, "exit"), [0, null]);
  };
}

test("the figures follow ingest, refusals and sweeps, and a failed reload is told", async (t) => {
  const config = '[retention]\nsweep_interval = "200ms"\nrules = [{ topic = "t", max_count = 2 }]';
  const relay = await Relay.start(t, config);
  const page = await openAsOperator(t, relay);
  const figure = (name, text) => lists(page, `${panel(name)} .figure b`, [text]);
  await figure("Ingest", "0");
  await relay.publish(...["a", "b", "c"].map((body) => comment("t", body)));
  const [record] = new Author().sign(comment("t", "signed"));
  const { error } = await (await relay.submit({ ...record, content: { body: "altered" } })).json();
  await figure("Ingest", "3");
  await lists(page, ".bars li", [`${error}1`]);
  await figure("Retention sweeps", "1 evicted");
  await figure("Storage", "2 records");

  relay.reload({ "agora.toml": "mistake = true" });
  await sees(page, "mistake", ".concerns");
  await sees(page, "reload_failed Mend the file", ".remedies");
  relay.reload({ "agora.toml": config });
  await sees(page, CALM);
  await relay.stop();
  await sees(page, "The relay does not answer.", ".concerns");
  await relay.resume();
  await figure("Ingest", "0");
  await sees(page, CALM);
});

test("the operator hides, unhides and erases a record", async (t) => {
  const relay = await Relay.start(t);
  const [id] = await relay.publish(comment("t", "doubtful"));
  const page = await openAsOperator(t, relay);
  await visit(page, address("record", { id }));
  await press(page, "Hide");
  await lists(page, ".byline .badge", ["hidden"]);
  assert.deepEqual((await relay.get("records?topic=t")).records, []);
  await press(page, "Unhide");
  await lists(page, ".byline .badge, .notice, .prose", ["doubtful"]);
  await press(page, "Erase…");
  await lists(page, ":focus", ["Cancel"]);
  await page.keyboard.press("Enter");
  await lists(page, "dialog", []);
  assert.equal((await relay.request(`records/${id}`)).status, 200);
  await press(page, "Erase…");
  await press(page, "Erase for good");
  await sees(page, "The operator erased it.");
  assert.equal((await relay.request(`records/${id}`)).status, 410);
});

test("an erasure during a backup is called unfinished until the backup ends", async (t) => {
  const relay = await Relay.start(t, "search_topics = []");
  const bulk = { "content/schema": "bulk.v1" };
  await relay.load(
    Array.from({ length: 200 }, (_, n) => comment("bulk", `${n}`.padEnd(45_000), bulk)),
  );
  const [id] = await relay.publish(comment("t", "secret"));
  const page = await openAsOperator(t, relay);
  await visit(page, address("record", { id }));
  const finish = await eventually(() => haltedBackup(t, relay));
  await press(page, "Erase…");
  await press(page, "Erase for good");
  await sees(page, "A backup or another reader still holds the bytes.", ".toast");
  await lists(page, "h1", ["This record is gone"]);
  await visit(page, "#/operations");
  await sees(page, "erasure_pending Let the backup", ".remedies");
  await finish();
  await sees(page, CALM);
});

test("a spammer is found, cleared away, and cleared from another relay too", async (t) => {
  const [relay, other, spammer] = [await Relay.start(t), await Relay.start(t), new Author()];
  const [id] = await relay.publishAs(spammer, comment("a", "buy"), comment("junk/b", "sell"));
  await relay.publish(comment("a", "sound"), comment("junk/c", "noise"));
  const shown = async () =>
    (await relay.get("records?prefix=")).records.map((one) => one.content.body);
  const page = await openAsOperator(t, relay);
  await visit(page, address("record", { id }));
  await press(page, "All by this author");
  await lists(page, ".prose", ["sell", "buy"]);

  relay.reload({ "agora.toml": `blocked_authors = ["${spammer.id}"]` });
  await visit(page, "#/operations");
  await sees(page, "Blocked1 author");
  assert.equal((await relay.submit(spammer.sign(comment("a", "more"))[0])).status, 403);
  await press(page, "Spam");
  await press(page, `z6Mk…${spammer.id.slice(-8)}`, { within: panel("Latest rejections") });
  await page.waitForSelector(`[value="${spammer.id}"]`);
  await press(page, "Erase all…");
  await lists(page, "dialog h2", ["Erase 2 records?"]);
  await press(page, "Erase them");
  await sees(page, "Erased 2 records.");
  await write(page, "Or a topic, or a prefix and *", "junk/*");
  await press(page, "Hide all…");
  await sees(page, "Give either author or topic.");
  await write(page, "An author's id", "");
  await press(page, "Hide all…");
  await press(page, "Hide them");
  await sees(page, "Hid 1 record.");
  assert.deepEqual(await shown(), ["sound"]);

  const saved = `\ufeff${(await download(page, "Save decisions")).replaceAll("\n", "\r\n\r\n")}`;
  const there = await openAsOperator(t, other);
  await press(there, "Spam");
  await sees(there, "No record has been refused since the relay started");
  await choose(there, join(folderWith({ saved }), "saved"));
  await sees(there, "The file has 2 erasures");
  await press(there, "Take them");
  await sees(there, "Took 3 decisions.");
  assert.equal((await other.request(`records/${id}`)).status, 410);
});

test("the list of topics stays current, and keeps the focus", async (t) => {
  const relay = await Relay.start(t);
  await relay.publish(comment("b", "one"));
  const page = await openAsOperator(t, relay);
  await visit(page, "#/");
  await page.focus(".tiles a");
  await relay.publish(comment("a", "two"));
  await lists(page, ".tiles a", ["a", "b"]);
  assert.deepEqual(await texts(page, ":focus"), ["b"]);
});
