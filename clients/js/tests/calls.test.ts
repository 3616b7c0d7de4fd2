import assert from "node:assert/strict";
import { test } from "node:test";
import { CallError, type Message } from "agora-relay/router";
import { Proxy, loseRequest, pass, type Fault } from "./support/proxy.js";
import { Routers } from "./support/router.js";
import { endOf, until, watch } from "./support/waiting.js";

const PATIENT = { withinMs: 100_000 };
const shout = ({ sender, text }: Message) => `${text!.toUpperCase()}, ${sender.name}`;

test("calls at once get each its own answer, from an agent that starts late", async (t) => {
  const routers = await Routers.start(t);
  const proxy = await Proxy.start(t, routers.options.router);
  const alice = await routers.agent("alice", { router: proxy.url });
  const bob = await routers.agent("bob");
  const texts = [..."abcdef"];
  const answers = Promise.all(texts.map((text) => alice.call("bob", text, PATIENT)));
  await until(() => proxy.bodiesTo("send").length >= texts.length);
  const handler = t.mock.fn(shout);
  void bob.serve(handler, { signal: endOf(t) });
  assert.deepEqual(
    (await answers).map(({ text }) => text),
    texts.map((text) => `${text.toUpperCase()}, alice`),
  );
  assert.equal(handler.mock.callCount(), texts.length);
});

test("the command line calls and answers in the same form", async (t) => {
  const routers = await Routers.start(t);
  const [alice] = [await routers.agent("alice"), await routers.agent("bob")];
  void alice.serve(shout, { signal: endOf(t) });
  assert.equal(await routers.agora("router", "call", "--as=bob", "--to=alice", "hi"), "HI, bob");
  routers.spawn("router", "listen", "--as=bob", "--exec=grep rain");
  assert.equal((await alice.call("bob", "sun\nrain\n", PATIENT)).text, "rain\n");
  await assert.rejects(alice.call("bob", "sun\n", PATIENT), { code: "call_failed" });
});

test("many calls send only a few messages at a time", async (t) => {
  const routers = await Routers.start(t);
  const proxy = await Proxy.start(t, routers.options.router);
  const alice = await routers.agent("alice", { router: proxy.url });
  void (await routers.agent("bob")).serve(shout, { signal: endOf(t) });
  const held: (() => unknown)[] = [];
  proxy.plan("send", ...Array<Fault>(8).fill((exchange) => held.push(() => pass(exchange))));
  const answers = Promise.all(Array.from({ length: 30 }, () => alice.call("bob", "a", PATIENT)));
  await until(() => held.length === 8);
  await alice.inbox();
  assert.equal(proxy.bodiesTo("send").length, 8);
  for (const release of held) release();
  assert.equal((await answers).length, 30);
});

test("a call runs once, through a restart of the Router and a lost answer", async (t) => {
  const routers = await Routers.start(t);
  const proxy = await Proxy.start(t, routers.options.router);
  const alice = await routers.agent("alice");
  const bob = await routers.agent("bob", { router: proxy.url });
  proxy.plan("send", loseRequest);
  const handler = t.mock.fn(async () => {
    await routers.kill();
    await routers.resume();
    return "done";
  });
  void bob.serve(handler, { signal: endOf(t) });
  assert.equal((await alice.call(bob.card, "do it", PATIENT)).text, "done");
  assert.equal(handler.mock.callCount(), 1);
  assert.ok(proxy.bodiesTo("send").length > 1);
});

test("a handler may call others, and only a CallError's words reach the caller", async (t) => {
  const routers = await Routers.start(t);
  const [alice, bob] = [await routers.agent("alice"), await routers.agent("bob")];
  const [signal, errors] = [endOf(t), [] as unknown[]];
  void alice.serve(shout, { signal });
  const handler = async ({ text }: Message) => {
    if (text === "refuse") throw new CallError("no such job");
    if (text === "break") throw new Error("the password is 1234");
    return text === "large"
      ? new Uint8Array(196_001)
      : (await bob.call("alice", "a", PATIENT)).body;
  };
  void bob.serve(handler, { signal, onError: (error) => errors.push(error) });

  assert.equal((await alice.call("bob", new Uint8Array(196_000), PATIENT)).text, "A, bob");
  for (const [body, message] of [
    ["refuse", "no such job"],
    ["break", "the handler failed"],
    ["large", /larger than 196000/],
  ] as const) {
    await assert.rejects(alice.call("bob", body, PATIENT), { code: "call_failed", message });
  }
  assert.deepEqual(errors.map(String), ["Error: the password is 1234"]);
});

test("a call ends at its deadline, on its signal, or at once if it cannot be made", async (t) => {
  const routers = await Routers.start(t);
  const alice = await routers.agent("alice");
  await assert.rejects(alice.call("alice", "a", { withinMs: 300 }), { code: "call_timeout" });
  const signal = AbortSignal.timeout(50);
  await assert.rejects(alice.call("alice", "a", { signal }), { name: "TimeoutError" });
  await assert.rejects(alice.call("nobody", "a"), { code: "agent_unknown" });
  await assert.rejects(alice.call("alice", new Uint8Array(196_001)), { code: "payload_too_large" });
});

test("an agent that also serves does not blame the Router for another's silence", async (t) => {
  const routers = await Routers.start(t);
  const [alice, bob] = [await routers.agent("alice"), await routers.agent("bob")];
  void alice.serve(shout, { signal: endOf(t) });
  await bob.call("alice", "a", PATIENT);
  await assert.rejects(alice.call("bob", "b", { withinMs: 1000 }), {
    message: "bob did not answer within 1000 ms, but may have acted",
  });
});

test("only the called agent's sealed answer counts", async (t) => {
  const routers = await Routers.start(t);
  const [alice, bob] = [await routers.agent("alice"), await routers.agent("bob")];
  const carol = await routers.agent("carol");
  const inbox = await bob.inbox();
  const answer = alice.call("bob", "a\nb", PATIENT);
  const { text } = (await inbox.receive()) as Message;
  const [, id] = /^agora-call\/1 request ([\w-]{22}) \d{10}\na\nb$/.exec(text!)!;
  await carol.send("alice", `agora-call/1 answer ${id} ok\ncarol's`);
  await bob.send("alice", `agora-call/1 answer ${id} ok\nplain`, { plain: true });
  await bob.send("alice", `agora-call/1 answer ${"A".repeat(22)} ok\nanother call's`);
  await bob.send("alice", `agora-call/1 answer ${id} ok\nbob's`);
  assert.equal((await answer).text, "bob's");
});

test("late requests, plain ones and those past a caller's share are not run", async (t) => {
  const routers = await Routers.start(t);
  const [alice, bob] = [await routers.agent("alice"), await routers.agent("bob")];
  const [carol, signal, ran] = [await routers.agent("carol"), endOf(t), [] as string[]];
  const handler = ({ text }: Message) => {
    ran.push(text!);
    return text === "hang" ? new Promise<string>(() => {}) : "";
  };
  void bob.serve(handler, { signal });
  await carol.call("bob", "first", PATIENT);

  const answers = watch(await alice.inbox({ signal }));
  const request = (n: number, seconds: number, body: string) =>
    `agora-call/1 request ${`${n}A`.padStart(22, "_")} ${Math.ceil(Date.now() / 1000) + seconds}\n${body}`;
  await alice.send("bob", request(0, -40, "late"));
  await alice.send("bob", request(1, 100, "plain"), { plain: true });
  for (let n = 2; n < 90; n++) await alice.send("bob", request(n, 100, "hang"));
  await carol.call("bob", "last", PATIENT);
  assert.deepEqual(ran, ["first", ...Array(86).fill("hang"), "last"]);
  assert.deepEqual(answers, []);
});
