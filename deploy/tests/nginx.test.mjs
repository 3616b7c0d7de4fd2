// deploy/nginx.conf in a real nginx, with only its addresses and its certificate changed.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:https";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { json, text } from "node:stream/consumers";
import { test } from "node:test";
import {
  isLive,
  lists,
  open,
  press,
  sees,
  signIn,
  visit,
} from "../../clients/console/tests/support/browser.js";
import {
  Author,
  PATIENCE_MS,
  Relay,
  agora,
  comment,
  end,
  eventually,
  folderWith,
} from "../../clients/console/tests/support/relay.js";
import { certificate, deployed, replaced } from "./support.mjs";

const tls = certificate();
const author = new Author();

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function behindNginx(t, config = "", edit = (site) => site) {
  const relay = await Relay.start(t, `trusted_proxies = ["127.0.0.1"]\n${config}`);
  const port = await freePort();
  const site = replaced(edit(deployed("nginx.conf")), {
    "127.0.0.1:47991": new URL(relay.url).host,
    "listen 443": `listen 127.0.0.1:${port}`,
    "/etc/ssl/agora": tls.folder,
  });
  const scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (use) => `${use}_temp_path ${use};`,
  );
  const main = `daemon off; pid pid; user ${userInfo().username}; events { worker_connections 768; }
    http { access_log off; limit_conn_log_level info; gzip on; ${scratch.join(" ")}\n${site} }`;
  const args = ["-e", "stderr", "-p", folderWith({ "nginx.conf": main }), "-c", "nginx.conf"];
  const nginx = spawn("/usr/sbin/nginx", args, { stdio: "inherit" });
  t.after(() => end(nginx));

  /** Sends `path` byte for byte, as a URL library would not. */
  async function ask(path, { body, event = "response", ...options } = {}) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const target = { host: "127.0.0.1", port, path, ca: tls.cert, agent: false, signal };
    const sent = request({ ...target, method: body ? "POST" : "GET", ...options }).end(body);
    t.after(() => sent.destroy());
    const [response, socket] = await once(sent, event);
    return socket ?? response;
  }
  await eventually(() => ask("/agora/healthz"));
  return { relay, ask, url: `https://127.0.0.1:${port}/agora/` };
}

async function readUntil(stream, wanted) {
  let seen = "";
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    if ((seen += chunk).includes(wanted)) return seen;
  }
  assert.fail(`the stream ended after ${seen}`);
}

test("%2F, // and .. in a topic or a subject reach the relay unchanged", async (t) => {
  const { ask } = await behindNginx(t);
  const id = "https://example.org//a?b#c";
  const about = { "record/about": [{ "resource/kind": "url", "resource/id": id }] };
  const topics = ["weather/oslo", "a//b", "a/../b", "100%2F ż"];
  const bodies = async (path) =>
    (await json(await ask(path))).records.map(({ content }) => content.body);
  for (const record of author.sign(...topics.map((topic) => comment(topic, topic, about)))) {
    const path = `/agora/v1/agora/topics/${encodeURIComponent(record["topic/key"])}/records`;
    assert.equal((await ask(path, { body: JSON.stringify(record) })).statusCode, 201, path);
    assert.deepEqual(await bodies(`${path}?limit=5`), [record["topic/key"]]);
  }
  assert.deepEqual(
    await bodies(`/agora/v1/agora/about/url/${encodeURIComponent(id)}/records`),
    topics,
  );
});

test("an event arrives while its stream is open, with nothing behind to push it", async (t) => {
  const { relay, ask } = await behindNginx(t);
  const stream = await ask("/agora/v1/agora/topics/a%2Fb/subscribe");
  for (const body of ["first", "second"]) {
    await relay.publish(comment("a/b", body));
    assert.match(await readUntil(stream, body), /^event: agora\.record$/m);
  }
});

test("a subscription upgrades to a WebSocket", async (t) => {
  const { relay, ask } = await behindNginx(t);
  const headers = {
    connection: "Upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": Buffer.alloc(16).toString("base64"),
  };
  const socket = await ask("/agora/v1/agora/topics/a%2Fb/subscribe", { headers, event: "upgrade" });
  t.after(() => socket.destroy());
  const [id] = await relay.publish(comment("a/b", "framed"));
  assert.match(await readUntil(socket, id), /"framed"/);
});

test("limits count each client by its own address, whatever it claims", async (t) => {
  const { ask } = await behindNginx(t, "[limits]\nmax_streams_per_client = 1");
  const subscribe = (localAddress, headers) =>
    ask("/agora/v1/agora/subscribe?topic=t", { localAddress, headers });
  assert.equal((await subscribe("127.0.0.2")).statusCode, 200);
  assert.equal((await subscribe("127.0.0.3")).statusCode, 200);
  const refusal = await subscribe("127.0.0.2", { "x-forwarded-for": "127.0.0.4" });
  assert.equal(refusal.statusCode, 429);
  assert.match((await json(refusal)).message, /^127\.0\.0\.2 /);
});

test("more streams than Debian's nginx can hold do not stop publishing", async (t) => {
  const { ask } = await behindNginx(t);
  const statuses = [];
  for (let n = 0; n < 400; n++) {
    const localAddress = `127.0.0.${2 + (n % 20)}`;
    statuses.push((await ask("/agora/v1/agora/subscribe?topic=t", { localAddress })).statusCode);
  }
  assert.deepEqual(statuses, [...Array(256).fill(200), ...Array(144).fill(503)]);
  const body = JSON.stringify(author.sign(comment("t", "still"))[0]);
  assert.equal((await ask("/agora/v1/agora/topics/t/records", { body })).statusCode, 201);
});

test("one stream can carry 32 of the longest topics", async (t) => {
  const { ask } = await behindNginx(t);
  const topics = Array.from({ length: 32 }, (_, n) => ["topic", `${n}${"ż".repeat(255)}`]);
  const stream = await ask(`/agora/v1/agora/subscribe?${new URLSearchParams(topics)}`);
  assert.equal(stream.statusCode, 200);
});

test("links keep the prefix", async (t) => {
  const { relay, ask } = await behindNginx(t);
  const path = `/agora/v1/agora/records/${(await relay.publish(comment("t", "linked")))[0]}`;
  assert.equal((await ask(path)).headers.link, `<${path}/publication>; rel="publication"`);
  assert.deepEqual((await json(await ask("/agora/v1/openapi.json"))).servers, [{ url: "/agora" }]);
});

test("local topics and the metrics stay behind the proxy", async (t) => {
  const { relay, ask } = await behindNginx(t);
  await relay.publish(comment("local/notes", "for this machine"));
  assert.equal((await ask("/agora/v1/agora/records?topic=local/notes")).statusCode, 403);
  assert.equal((await ask("/agora/metrics")).statusCode, 401);
});

test("the command imports a large batch through the prefix", async (t) => {
  const { url } = await behindNginx(t);
  const drafts = Array.from({ length: 100 }, (_, n) =>
    comment("a/b", `${n} ${"x".repeat(16_000)}`),
  );
  const input = JSON.stringify(author.sign(...drafts));
  const connection = ["--relay", url, "--tls-ca-file", join(tls.folder, "fullchain.pem")];
  assert.equal(JSON.parse(agora(["import", "-", "--json", ...connection], { input })).new, 100);
});

test("the console works under the prefix", async (t) => {
  const { relay, ask, url } = await behindNginx(t);
  assert.equal((await ask("/agora")).headers.location, url);
  const page = await open(t, url);
  await sees(page, `--relay ${url}`);
  await relay.publish(comment("a/b", "stored"));
  await press(page, "a/b");
  await isLive(page);
  await relay.publish(comment("a/b", "live"));
  await lists(page, ".prose", ["live", "stored"]);
  await visit(page, "#/operations");
  await signIn(page, relay.token);
  await sees(page, "Nothing needs your attention.");
});

test("without the prefix, the example serves a relay at the root", async (t) => {
  const { ask } = await behindNginx(t, "", (site) => site.replace(/(?<=[ ^])\/agora/g, ""));
  assert.match(await text(await ask("/")), /<title>Agora/);
  assert.equal((await ask("/v1/agora/topics/a%2F%2Fb/records")).statusCode, 200);
  assert.equal((await ask("/metrics")).statusCode, 401);
});
