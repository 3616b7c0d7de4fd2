// Unmodified Synapse on loopback, from the installation that evidence/matrix keeps.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { ROOT, Relay, end, eventually, folderWith } from "./relay.js";

const DOMAIN = "example.org";
const AMPLE = { per_second: 1000, burst_count: 1000 };

async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export async function startSynapse(t) {
  // Whatever it is asked, it first installs what it lacks.
  execFileSync(join(ROOT, "evidence/matrix/run"), ["--help"]);
  const port = await freePort();
  const settings = {
    server_name: DOMAIN,
    listeners: [
      { port, bind_addresses: ["127.0.0.1"], type: "http", resources: [{ names: ["client"] }] },
    ],
    database: { name: "sqlite3", args: { database: ":memory:" } },
    signing_key: `ed25519 a ${"A".repeat(43)}`,
    macaroon_secret_key: "for tests",
    enable_registration: true,
    enable_registration_without_verification: true,
    rc_message: AMPLE,
    rc_registration: AMPLE,
    bcrypt_rounds: 4,
    enable_media_repo: false,
    // It talks to no other server.
    report_stats: false,
    trusted_key_servers: [],
    federation_domain_whitelist: [],
  };
  const python = join(ROOT, "target/matrix-qualification/venv/bin/python");
  const child = spawn(python, ["-m", "synapse.app.homeserver", "-c", "homeserver.yaml"], {
    cwd: folderWith({ "homeserver.yaml": JSON.stringify(settings) }),
    stdio: "ignore",
  });
  t.after(() => end(child));
  const url = `http://127.0.0.1:${port}`;
  await eventually(() => fetch(`${url}/health`));

  async function call(token, method, path, body) {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const request = { method, headers, body: body && JSON.stringify(body) };
    const answer = await fetch(`${url}/_matrix/client/v3/${path}`, request);
    const json = await answer.json();
    assert.ok(answer.ok, JSON.stringify(json));
    return json;
  }
  async function register(username) {
    const form = { username, password: "for tests", auth: { type: "m.login.dummy" } };
    return (await call(undefined, "POST", "register", form)).access_token;
  }

  return {
    /** Somebody else's room for `topic`, in which only they may post until it is opened. */
    async closedRoom(topic) {
      const token = await register("owner");
      const { room_id: room } = await call(token, "POST", "createRoom", {
        room_version: "10",
        preset: "public_chat",
        room_alias_name: `agora.${createHash("sha256").update(topic).digest("hex")}`,
        power_level_content_override: { events_default: 50 },
      });
      const path = `rooms/${room}/state/m.room.power_levels`;
      const levels = await call(token, "GET", path);
      return { open: () => call(token, "PUT", path, { ...levels, events_default: 0 }) };
    },

    /** `past`, if given, is a stand-alone relay that has stopped, and whose data this one takes over. */
    async startRelay(name, topics, past) {
      const config = `
        relay_id = "${name}.${DOMAIN}"
        relay_domain = "${DOMAIN}"
        canonical_topics = ${JSON.stringify(topics)}
        matrix_homeserver_url = "${url}"
        matrix_access_token_file = "matrix.token"`;
      const files = { "matrix.token": await register(name) };
      return Relay.start(t, config, { backend: "matrix", files, past });
    },
  };
}
