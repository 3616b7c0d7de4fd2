import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Key, comment, verify } from "agora-relay";
import { Relay, agora, folderWith } from "./support/agora.js";

const inAnHour = () => new Date(Date.now() + 3_600_000);

test("a key's file is the command line's, in both directions", async () => {
  const ours = await Key.generate();
  const cwd = folderWith({ "ours.pem": await ours.toPem() });
  assert.equal(await agora(["key", "show", "ours.pem"], { cwd }), ours.author);
  const theirs = await agora(["key", "new", "--out=theirs.pem"], { cwd });
  assert.equal((await Key.fromPem(readFileSync(join(cwd, "theirs.pem")))).author, theirs);
});

test("a key's file reads the same however it was saved", async () => {
  const key = await Key.generate();
  const pem = await key.toPem();
  for (const saved of [
    `\ufeff${pem.replaceAll("\n", "\r\n")}`,
    `My key\n\n${pem.replace(/^/gm, "    ")}\n\n`,
    pem.replaceAll("\n", " "),
  ]) {
    assert.equal((await Key.fromPem(Buffer.from(saved))).author, key.author);
  }
});

test("what is not a key is refused with the cause", async () => {
  const pem = await (await Key.generate()).toPem();
  const pkcs8 = { type: "pkcs8", format: "pem" } as const;
  const { privateKey, publicKey } = generateKeyPairSync("ed25519");
  for (const [text, message] of [
    [privateKey.export({ ...pkcs8, cipher: "aes-128-cbc", passphrase: "x" }), /is encrypted/],
    [publicKey.export({ type: "spki", format: "pem" }), /a public key/],
    [generateKeyPairSync("x25519").privateKey.export(pkcs8), /another algorithm/],
    [pem + pem, /more than one/],
    [pem.slice(0, 60), /cut short/],
    [Buffer.from(`\ufeff${pem}`, "utf16le"), /UTF-16/],
    ["me.pem", /no line BEGIN/],
  ] as const) {
    await assert.rejects(Key.fromPem(text), { code: "invalid_key", message });
  }
});

test("a key that cannot be extracted signs, and has no PEM", async () => {
  const key = await Key.generate({ extractable: false });
  const again = await Key.fromCryptoKeyPair(structuredClone(key.cryptoKeyPair));
  const record = await again.sign(comment("t", "hi"));
  assert.equal((await verify(JSON.stringify(record)))["author/participant-id"], key.author);
  await assert.rejects(key.toPem(), { code: "invalid_key" });
});

test("a value that JSON would change is refused by its path", async () => {
  const key = await Key.generate();
  const loop: Record<string, unknown> = {};
  loop.v = loop;
  for (const v of [NaN, 2n ** 60n, new Map(), [undefined], new Date(NaN), "\ud800", loop]) {
    const draft = { ...comment("t", ""), content: { v } };
    await assert.rejects(key.sign(draft), { name: "InvalidError", message: /^"content\.v/ });
  }
});

test("a proxy signs for its principal, within the delegation", async (t) => {
  const [relay, me, bot] = [await Relay.start(t), await Key.generate(), await Key.generate()];
  const delegation = await me.delegate(bot.did, { topics: ["t"], expiresAt: inAnHour() });
  const { id } = await relay.client.publish(await bot.sign(comment("t", "hi"), { delegation }));
  assert.equal((await relay.client.get(id))["author/participant-id"], me.author);

  const late = comment("t", "hi", { "authored/at": delegation.expires_at });
  for (const [key, draft] of [
    [bot, comment("other", "hi")],
    [bot, late],
    [await Key.generate(), comment("t", "hi")],
  ] as const) {
    await assert.rejects(key.sign(draft, { delegation }), { code: "delegation_invalid" });
  }
});

test("the command line's delegations and certificates sign here", async (t) => {
  const [council, key] = [await Key.generate(), await Key.generate()];
  const relay = await Relay.start(
    t,
    `[nym]\ntrusted_councils = ["council:${council.did}"]\nkinds = ["comment"]`,
  );
  const cwd = folderWith({ "it.pem": await council.toPem() });
  const issue = async (...args: string[]) =>
    JSON.parse(await agora(["key", ...args, "--key=it.pem", "--valid-for=1h"], { cwd }));
  const delegation = await issue("delegate", `--proxy=${key.author}`, "--topic=t");
  const certificate = await issue("certify", `--nym=${key.author}`);
  for (const [options, author] of [
    [{ delegation }, council.author],
    [{ certificate }, `nym:${key.did}`],
  ] as const) {
    const { id } = await relay.client.publish(await key.sign(comment("t", "hi"), options));
    assert.equal((await relay.client.get(id))["author/participant-id"], author);
  }
});
