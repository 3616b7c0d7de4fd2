// Takes docs/console.png from a running relay: a topic in light, and the operator's page in dark.

import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  address,
  darken,
  isLive,
  lists,
  open,
  openAsOperator,
  openPage,
  press,
  write,
} from "./support/browser.js";
import { Author, ROOT, Relay, comment } from "./support/relay.js";

const TOPIC = "weather/oslo";
const STATION = [{ "resource/kind": "station", "resource/id": "blindern" }];

async function converse(relay) {
  const [one, two, three] = [new Author(), new Author(), new Author()];
  const say = async (author, minutes, body, members) => {
    const at = new Date(Date.now() - minutes * 60_000).toISOString();
    const [id] = await relay.publishAs(
      author,
      comment(TOPIC, body, { "authored/at": at, ...members }),
    );
    return { "record/parent": id };
  };
  const measured = {
    "record/kind": "reading",
    "content/schema": "reading.v1",
    "record/about": STATION,
  };
  await say(three, 55, "", { ...measured, content: { celsius: -3.5, rain_mm: 1.2 } });
  const root = await say(one, 42, "", {
    content: {
      "thread/title": "Freezing rain by noon?",
      body: "The front is an hour ahead of the forecast.",
    },
    "record/about": STATION,
    "record/tags": ["warning"],
  });
  const reply = await say(two, 17, "The gauge iced over at ten, so its readings are low.", root);
  await say(one, 4, "Thanks. I will use the one at the harbour.", reply);
}

/** Some records each second, with repeats and faults among them, for the charts. */
async function keepBusy(relay, seconds) {
  const author = new Author();
  for (let second = 0; second < seconds; second++) {
    const length = Math.round(45 + 25 * Math.sin(second / 5) + 12 * Math.sin(second / 1.7));
    const records = author.sign(
      ...Array.from({ length }, (_, n) => comment("sensors/harbour", `${second} ${n}`)),
    );
    const faulty = [
      { ...records[0], content: { body: "altered" } },
      { ...records[0], signature: records[1].signature },
      { ...records[0], "authored/at": "noon" },
    ].filter((_, n) => second % (n + 1) === 0);
    const offered = [...records, ...records.slice(0, length / 5), ...faulty];
    await Promise.all([
      sleep(1000),
      ...offered.map(async (record) => (await relay.submit(record)).text()),
    ]);
  }
}

test("take the screenshot", async (t) => {
  const relay = await Relay.start(
    t,
    `
    relay_id = "relay.example.org"
    [retention]
    sweep_interval = "1s"
    rules = [
      { topic = "weather/*", max_age = "30d", max_bytes = "500 MiB", pin_by_kind = ["notice"] },
      { topic = "sensors/*", max_count = 1500 },
    ]`,
  );
  await converse(relay);
  const viewport = { width: 900, height: 1040 };
  const reader = await open(t, relay.url, address("topic", { key: TOPIC }), viewport);
  await isLive(reader);
  await write(reader, "Write in this topic", "The 37 bus is running again.");
  await press(reader, "Post");
  await lists(reader, ".you", ["you"]);
  await reader.reload();
  await isLive(reader);
  const front = await reader.screenshot({ encoding: "base64" });
  const operator = await openAsOperator(t, relay, viewport);
  await darken(operator);
  await keepBusy(relay, 45);
  const back = await operator.screenshot({ encoding: "base64" });

  const sheet = await openPage(t, "about:blank", { width: 1824, height: 1042 });
  await sheet.setContent(`
    <style>img { position: fixed; top: 0; border: 1px solid #8886; border-radius: 12px }</style>
    <img src="data:image/png;base64,${back}" style="right: 0">
    <img src="data:image/png;base64,${front}" style="left: 0">`);
  await sheet.screenshot({ path: join(ROOT, "docs/console.png"), omitBackground: true });
});
