// A real relay in a folder of its own, and authors who write to it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const ROOT = resolve(import.meta.dirname, "../../../..");
export const AGORA = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/agora");
/** Only a failing test waits this long. */
export const PATIENCE_MS = 60_000;

const scratch = mkdtempSync(join(tmpdir(), "agora-test-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export function folderWith(files = {}) {
  const folder = mkdtempSync(join(scratch, "case-"));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o600 });
  }
  return folder;
}

export const agora = (args, options) =>
  execFileSync(AGORA, args, { encoding: "utf8", maxBuffer: Infinity, stdio: "pipe", ...options });

/** Repeats `check` until it no longer throws. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Ends a child process, and waits for that. */
export async function end(child) {
  if (child.kill()) await once(child, "exit");
}

export const comment = (topic, body, members = {}) => ({
  "topic/key": topic,
  "record/kind": "comment",
  "content/schema": "plain-comment.v1",
  content: { body },
  ...members,
});

export class Author {
  key = join(folderWith(), "author.pem");
  id = agora(["key", "new", "--out", this.key]).trim();

  sign(...drafts) {
    const lines = agora(["sign", "--key", this.key], { input: JSON.stringify(drafts) });
    return lines.trim().split("\n").map(JSON.parse);
  }
}

let someone;

export class Relay {
  /** It stops when the test `t` ends. */
  static async start(t, config = "", { backend = "local-sqlite", files, env, past } = {}) {
    const relay = new Relay();
    relay.folder = folderWith({ "agora.toml": config, ...files });
    if (past) renameSync(join(past.folder, "agora-data"), join(relay.folder, "agora-data"));
    relay.#launch = (listen) =>
      spawn(AGORA, ["serve", "--config=agora.toml", `--backend=${backend}`, `--listen=${listen}`], {
        cwd: relay.folder,
        env: { AGORA_LOG_FORMAT: "json", ...env },
        stdio: ["ignore", "ignore", "pipe"],
      });
    t.after(() => relay.stop());
    await relay.resume();
    relay.token = readFileSync(join(relay.folder, "agora-data/operator.token"), "utf8").trim();
    return relay;
  }

  #launch;
  #child;

  /** Starts the process, on the port that it had before. */
  async resume() {
    this.#child = this.#launch(this.url ? new URL(this.url).host : "127.0.0.1:0");
    const log = [];
    this.url = await new Promise((ready, fail) => {
      const lines = createInterface(this.#child.stderr);
      lines.on("close", () => fail(new Error(`the relay did not start:\n${log.join("\n")}`)));
      lines.on("line", (line) => {
        log.push(line);
        if (line.includes("the relay is ready")) ready(`${JSON.parse(line).url}/`);
      });
    });
  }

  stop() {
    return end(this.#child);
  }

  /** Writes `files` into its folder, and has it read its settings and tokens again. */
  reload(files) {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(this.folder, name), text);
    this.#child.kill("SIGHUP");
  }

  /** Asks as the operator. */
  request(path, options) {
    const headers = { authorization: `Bearer ${this.token}`, connection: "close" };
    return fetch(`${this.url}v1/agora/${path}`, { headers, ...options });
  }

  async get(path) {
    return (await this.request(path)).json();
  }

  submit(record) {
    const path = `topics/${encodeURIComponent(record["topic/key"])}/records`;
    return this.request(path, { method: "POST", body: JSON.stringify(record) });
  }

  /** Gives the records' ids. */
  async publishAs(author, ...drafts) {
    const records = author.sign(...drafts);
    for (const record of records) {
      const answer = await this.submit(record);
      assert.equal(answer.status, 201, await answer.text());
    }
    return records.map((record) => record["record/id"]);
  }

  /** Many records in one request. */
  async load(drafts) {
    const records = (someone ??= new Author()).sign(...drafts);
    const body = records.map((record) => JSON.stringify(record)).join("\n");
    const outcomes = await (await this.request("records", { method: "POST", body })).text();
    assert.equal(outcomes.match(/"status":201/g)?.length, records.length, outcomes.slice(0, 500));
    return records.map((record) => record["record/id"]);
  }

  async moderate(verb, id) {
    const answer = await this.request(`operator/records/${id}/${verb}`, { method: "POST" });
    assert.equal(answer.status, 204, await answer.text());
  }

  publish(...drafts) {
    return this.publishAs((someone ??= new Author()), ...drafts);
  }
}
