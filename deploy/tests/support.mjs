import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, agora, folderWith } from "../../clients/console/tests/support/relay.js";

export const deployed = (name) => readFileSync(join(ROOT, "deploy", name), "utf8");

/** All that a command prints. It must succeed. */
export function run(command, ...args) {
  const { status, error, stdout, stderr } = spawnSync(command, args, { encoding: "utf8" });
  assert.equal(status, 0, `${command}: ${error ?? stdout + stderr}`);
  return stdout + stderr;
}

/** The settings that `agora config check` makes of `config`, with `files` beside it. */
export function load(config, files = {}, variables = {}) {
  const cwd = folderWith({ "agora.toml": config, ...files });
  return JSON.parse(
    agora(["config", "check", "--json", "--config=agora.toml"], { cwd, env: variables }),
  );
}

/** Each key of `changes` must occur, so that a test cannot go on with an example's real address. */
export function replaced(text, changes) {
  return Object.entries(changes).reduce((result, [from, to]) => {
    assert.ok(result.includes(from), `${from} is not there`);
    return result.replaceAll(from, to);
  }, text);
}

/** A self-signed one for 127.0.0.1, in `folder`. */
export function certificate() {
  const folder = folderWith();
  const [cert, key] = ["fullchain.pem", "privkey.pem"].map((name) => join(folder, name));
  const options = `req -x509 -nodes -subj /CN=relay -newkey ec -pkeyopt ec_paramgen_curve:P-256
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE`;
  run("openssl", ...options.split(/\s+/), "-out", cert, "-keyout", key);
  return { folder, cert: readFileSync(cert), key: readFileSync(key) };
}
