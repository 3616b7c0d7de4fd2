import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Key } from "agora-relay";
import { Agent, type Delivery, type Inbox, type Message } from "agora-relay/router";
import { lineWith } from "./support/agora.js";
import { Proxy, answer, loseAnswer, loseRequest, rewrite } from "./support/proxy.js";
import { ADMISSION_TOKEN, Routers } from "./support/router.js";
import { endOf, until, watch } from "./support/waiting.js";

const brief = (delivery: Delivery) =>
  delivery.type === "message" ? `${delivery.sender.name}: ${delivery.text}` : delivery.type;

async function next(inbox: Inbox, count: number): Promise<string[]> {
  const found = [];
  while (found.length < count) found.push(brief(await inbox.receive()));
  return found;
}

test("registering is safe to repeat, here or by the command line", async (t) => {
  const routers = await Routers.start(t);
  const alice = await routers.agent("alice");
  const options = { ...routers.options, admissionToken: `${ADMISSION_TOKEN}\r\n` };
  assert.deepEqual((await Agent.register("alice", alice.key, options)).card, alice.card);
  assert.deepEqual((await Agent.load(alice.card.id, alice.key, options)).card, alice.card);
  const printed = JSON.parse(await routers.agora("registry", "register", "alice"));
  assert.equal(printed.agentId, alice.card.id);

  const [other, sealedOff] = [await Key.generate(), await Key.generate({ extractable: false })];
  const falseKey = JSON.stringify(alice.card.publicKey);
  for (const [attempt, code] of [
    [() => Agent.register("alice", other, options), "name_taken"],
    [() => Agent.register("alias", alice.key, options), "idempotency_conflict"],
    [() => Agent.register("Bob", other, options), "invalid_argument"],
    [() => Agent.register("bob", sealedOff, options), "invalid_key"],
    [
      () => Agent.register("bob", other, { ...options, admissionToken: "not-the-token" }),
      "authentication_failed",
    ],
    [() => Agent.load("bob", other, options), "agent_unknown"],
    [() => Agent.load("alice", other, options), "invalid_key"],
    [() => Agent.load("alice", alice.key, { ...options, registryKey: falseKey }), "card_invalid"],
    [() => Agent.load("alice", alice.key, { ...options, registryKey: "z6Mk" }), "invalid_key"],
    [() => Agent.load("alice", alice.key, { ...options, registry: options.router }), "not_found"],
  ] as const) {
    await assert.rejects(attempt, { code });
  }
  await assert.rejects(Agent.register("bob", other, undefined as never), { name: "InvalidError" });
});

test("the command line opens what is sealed here, and the reverse", async (t) => {
  const routers = await Routers.start(t);
  const proxy = await Proxy.start(t, routers.options.router);
  const alice = await routers.agent("alice", { router: proxy.url });
  const others = await Promise.all(["bob", "carol", "dave"].map((name) => routers.agent(name)));
  const listener = routers.spawn("router", "listen", "--as=bob", "--count=3");
  await lineWith(listener.stderr!, "listening as");
  await alice.send("bob", "for you alone");
  await alice.send([...others.map(({ card }) => card), "bob"], "for all, é");
  await alice.send("bob", "open", { plain: true });
  const lines = "alice: for you alone\nalice: for all, é\nalice (plain): open\n";
  assert.equal(await text(listener.stdout!), lines);
  const { payload } = JSON.parse(proxy.bodiesTo("send")[0]!).request.signedMessage;
  const { body } = JSON.parse(`${Buffer.from(payload, "base64url")}`);
  assert.match(`${Buffer.from(body, "base64url")}`, /^\{"ciphertext":"/);

  const inbox = await alice.inbox();
  const send = (...args: string[]) => routers.agora("router", "send", "--as=bob", ...args);
  await send("--to=alice", "one");
  await send("--to=carol,alice,dave", "e\u0301");
  await send("--to=alice", "--plain", '{"ciphertext":"no"}');
  await send("--to=alice", "--plain", "open");
  assert.deepEqual(await next(inbox, 3), ["bob: one", "bob: e\u0301", "unopened"]);
  assert.equal(((await inbox.receive()) as Message).sealed, false);
});

test("any bytes travel, up to the limit", async (t) => {
  const routers = await Routers.start(t);
  const alice = await routers.agent("alice");
  const inbox = await alice.inbox();
  for (const [length, plain] of [
    [196_122, false],
    [262_144, true],
  ] as const) {
    const body = new Uint8Array(length).fill(0xff);
    await alice.send("alice", body, { plain });
    const message = (await inbox.receive()) as Message;
    assert.deepEqual([message.body, message.text], [body, undefined]);
    const more = new Uint8Array(length + 1);
    await assert.rejects(alice.send("alice", more, { plain }), { code: "payload_too_large" });
  }
  await assert.rejects(alice.send(["alice", "nobody"], "a"), { code: "agent_unknown" });
  await assert.rejects(alice.send([], "a"), { code: "invalid_argument" });
  await assert.rejects(alice.send("alice", {} as string), { code: "invalid_argument" });
  await alice.send("alice", "");
  assert.deepEqual(await next(inbox, 1), ["alice: "]);
});

test("a message arrives once, whichever part of a send is lost", async (t) => {
  const routers = await Routers.start(t);
  const proxy = await Proxy.start(t, routers.options.router);
  const alice = await routers.agent("alice", { router: proxy.url });
  const inbox = await (await routers.agent("bob")).inbox();
  proxy.plan("send", loseAnswer, answer(502));
  await alice.send("bob", "a");
  proxy.plan("send", loseRequest);
  await alice.send("bob", "b");

  proxy.plan("send", loseAnswer);
  const error = await alice.send("bob", "c", { attempts: 1 }).catch((reason) => reason);
  assert.equal(error.code, "unconfirmed");
  const { messageId } = error;
  await alice.send("bob", "c", { messageId });
  await routers.agora("router", "send", "--as=alice", "--to=bob", `--message-id=${messageId}`, "c");
  await assert.rejects(alice.send("bob", "z", { messageId }), { code: "idempotency_conflict" });
  await alice.send("bob", "d");
  assert.deepEqual(await next(inbox, 4), ["alice: a", "alice: b", "alice: c", "alice: d"]);
});

test("a send whose answer was lost before a restart is not repeated", async (t) => {
  const routers = await Routers.start(t);
  const proxy = await Proxy.start(t, routers.options.router);
  const alice = await routers.agent("alice", { router: proxy.url });
  proxy.plan("send", async ({ response, forward }) => {
    await text(await forward());
    await routers.kill();
    await routers.resume();
    response.destroy();
  });
  await assert.rejects(alice.send("alice", "a"), { name: "UnconfirmedError" });
});

test("an inbox resumes from its cursor, and tells a gap from a restart", async (t) => {
  const routers = await Routers.start(t, { RETAINED_MESSAGE_CAPACITY: 2 });
  const [alice, bob] = [await routers.agent("alice"), await routers.agent("bob")];
  const send = async (...texts: string[]) => {
    for (const one of texts) await alice.send("bob", one);
  };
  const first = await bob.inbox();
  await send("a", "b");
  assert.deepEqual(await next(first, 1), ["alice: a"]);
  const second = await bob.inbox({ since: `${first.cursor}\n` });
  assert.deepEqual(await next(second, 1), ["alice: b"]);
  const foreign = await alice.inbox({ since: second.cursor });
  await assert.rejects(foreign.receive(), { code: "invalid_cursor" });
  await assert.rejects(bob.inbox({ since: "yesterday" }), { code: "invalid_cursor" });

  await send("c", "d", "e");
  const deliveries = watch(await bob.inbox({ since: second.cursor, signal: endOf(t) }));
  await until(() => deliveries.length === 1);
  await routers.kill();
  await routers.resume();
  await until(() => deliveries.length === 2);
  await send("f");
  await until(() => deliveries.length === 3);
  assert.deepEqual(deliveries.map(brief), ["gap", "restart", "alice: f"]);
});

test("an inbox and `agora router listen` take each other's cursors", async (t) => {
  const routers = await Routers.start(t);
  const bob = await routers.agent("bob");
  const inbox = await bob.inbox();
  // They make one batch, so each cursor but the last lies inside it.
  for (const one of "abcd") await bob.send("bob", one);
  assert.deepEqual(await next(inbox, 1), ["bob: a"]);
  const since = `--since=${inbox.cursor}`;
  const line = await routers.agora("router", "listen", "--as=bob", "--json", "--count=1", since);
  assert.equal(JSON.parse(line).text, "b");
  const resumed = await bob.inbox({ since: JSON.parse(line).cursor });
  assert.deepEqual(await next(resumed, 2), ["bob: c", "bob: d"]);
  await bob.send("bob", "e");
  assert.deepEqual(await next(await bob.inbox({ since: resumed.cursor }), 1), ["bob: e"]);
});

test("a cursor that lies past the next batch skips just what was read", async (t) => {
  const routers = await Routers.start(t, { POLL_MESSAGE_LIMIT: 2 });
  const bob = await routers.agent("bob");
  const { cursor } = await bob.inbox();
  for (const one of "abcd") await bob.send("bob", one);
  assert.deepEqual(await next(await bob.inbox({ since: `${cursor}~3` }), 1), ["bob: d"]);
});

test("an inbox does not move past a message that was changed on its way", async (t) => {
  const routers = await Routers.start(t);
  const proxy = await Proxy.start(t, routers.options.router);
  const [alice, bob] = [await routers.agent("alice"), await routers.agent("bob")];
  const behind = await Agent.load("bob", bob.key, { ...routers.options, router: proxy.url });
  const inbox = await behind.inbox();
  await alice.send("bob", "a", { plain: true });
  for (const [change, message] of [
    [{ body: "eg" }, /signature is not the sender's/],
    [{ senderAgentId: bob.card.id }, /agentCardDigest/],
    [{ recipientAgentIds: [alice.card.id] }, /do not name this agent/],
  ] as const) {
    const changed = (payload: string) => {
      const members = { ...JSON.parse(`${Buffer.from(payload, "base64url")}`), ...change };
      return Buffer.from(JSON.stringify(members)).toString("base64url");
    };
    proxy.plan(
      "poll",
      rewrite((batch) => batch.replace(/(?<="payload":")[^"]+/, changed)),
    );
    await assert.rejects(inbox.receive(), { name: "BadAnswerError", message });
  }
  assert.deepEqual(await next(inbox, 1), ["alice: a"]);
});
