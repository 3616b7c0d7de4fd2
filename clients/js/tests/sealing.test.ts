// The sealed body's bytes, which the package does not export.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Key } from "agora-relay";
import { open, seal } from "../dist/router/sealing.js";
import { jwkOf } from "../dist/router/wire.js";

const seed = (byte: number) => new Uint8Array(32).fill(byte);
const id = (prefix: string, byte: number) => prefix + Buffer.alloc(16, byte).toString("base64url");
const card = async (byte: number) => ({
  id: id("agt_", byte),
  publicKey: jwkOf(await Key.fromSeed(seed(byte))),
});
const BINDING = { sender: id("agt_", 1), messageId: id("msg_", 9) };
const TEXT = new TextEncoder().encode("Hello, Bob");

test("the manual's body is written and opened exactly", async () => {
  const manual = readFileSync(new URL("../../../docs/router-sealing.md", import.meta.url), "utf8");
  const body = Buffer.from(/^\{"ciphertext".*/m.exec(manual)![0]);
  assert.equal(`${Buffer.from(await seal(TEXT, BINDING, seed(1), [await card(2)]))}`, `${body}`);
  assert.deepEqual(await open(body, BINDING, seed(2), { position: 0, count: 1 }), TEXT);
});

test("a body opens only whole, in its own message, and at the reader's own place", async () => {
  for (const cards of [[await card(2)], [await card(2), await card(3)]]) {
    const body = `${Buffer.from(await seal(TEXT, BINDING, seed(1), cards))}`;
    const place = { position: 0, count: cards.length };
    const opened = (text: string, binding = BINDING, reader = 2, at = place) =>
      open(Buffer.from(text), binding, seed(reader), at);
    const flipped = (name: string) =>
      body.replace(
        new RegExp(`("${name}":")(.)`),
        (_, start, a) => start + (a === "A" ? "B" : "A"),
      );

    assert.deepEqual(await opened(body), TEXT);
    const outcomes = await Promise.all([
      opened(body, { ...BINDING, sender: id("agt_", 3) }),
      opened(body, { ...BINDING, messageId: id("msg_", 8) }),
      opened(body, BINDING, 3),
      opened(body, BINDING, 2, { ...place, count: place.count + 1 }),
      opened(`${body} `),
      opened(body.replace(/\}$/, ',"unprotected":{}}')),
      ...["ciphertext", "iv", "protected", "encrypted_key", "tag"].map((name) =>
        opened(flipped(name)),
      ),
      cards[1] && opened(body.replace(/"x":"[^"]+"/, `"x":"${"A".repeat(43)}"`)),
    ]);
    assert.deepEqual(outcomes, Array(outcomes.length).fill(undefined));
  }
});

test("the largest text fills a body, and one byte more is refused", async () => {
  for (const [count, largest] of [
    [1, 196_122],
    [2, 196_006],
    [32, 192_159],
  ] as const) {
    const cards = await Promise.all(Array.from({ length: count }, (_, at) => card(at + 2)));
    const sealed = (length: number) => seal(new Uint8Array(length), BINDING, seed(1), cards);
    // No base64 has a length of 4n + 1, so one byte may stay free.
    assert.ok([262_143, 262_144].includes((await sealed(largest)).length));
    await assert.rejects(sealed(largest + 1), new RegExp(`holds ${largest} bytes`));
  }
});
