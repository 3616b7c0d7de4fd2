// The real `agora` program: its commands, and relays in folders of their own.

import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { promisify } from "node:util";
import { Client, comment, type Draft, type Key } from "agora-relay";

export const PACKAGE = resolve(import.meta.dirname, "../..");
const TARGET = resolve(PACKAGE, "../..", process.env.CARGO_TARGET_DIR ?? "target");
export const AGORA = resolve(process.env.AGORA_BIN ?? join(TARGET, "debug/agora"));

const scratch = mkdtempSync(join(tmpdir(), "agora-js-"));
const children: ChildProcess[] = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
});
// The runner ends a file that takes too long in this way.
process.on("SIGTERM", () => process.exit(1));

export function folderWith(files: Record<string, string> = {}): string {
  const folder = mkdtempSync(join(scratch, "case-"));
  for (const [name, text] of Object.entries(files)) {
    writeFileSync(join(folder, name), text, { mode: 0o600 });
  }
  return folder;
}

interface RunOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  input?: string;
}

/** A program's standard output. It rejects if the program fails. */
export async function run(program: string, args: string[], { input, ...rest }: RunOptions = {}) {
  const running = promisify(execFile)(program, args, { maxBuffer: Infinity, ...rest });
  running.child.stdin!.end(input);
  return (await running).stdout.trim();
}

export const agora = (args: string[], options?: RunOptions) => run(AGORA, args, options);

/** Starts a command that runs until it is ended. It does not outlive these tests. */
export function launch(args: string[], options: RunOptions): ChildProcess {
  children.push(spawn(AGORA, args, options));
  return children.at(-1)!;
}

export async function end(child: ChildProcess, signal: NodeJS.Signals = "SIGKILL") {
  if (child.kill(signal)) await once(child, "exit");
}

/** The first line of `output` that has `words`. */
export function lineWith(output: NodeJS.ReadableStream, words: string): Promise<string> {
  const seen: string[] = [];
  return new Promise((found, fail) => {
    createInterface(output)
      .on("line", (line) => (line.includes(words) ? found(line) : seen.push(line)))
      .on("close", () => fail(new Error(`no line has "${words}":\n${seen.join("\n")}`)));
  });
}

export class Relay {
  url = "";
  readonly folder: string;
  #child?: ChildProcess;

  private constructor(config: string) {
    this.folder = folderWith({ "agora.toml": config });
  }

  /** It stops when the test ends. */
  static async start(t: TestContext, config = ""): Promise<Relay> {
    const relay = new Relay(config);
    t.after(() => relay.kill());
    await relay.resume();
    return relay;
  }

  get token(): string {
    return readFileSync(join(this.folder, "agora-data/operator.token"), "utf8");
  }

  get client(): Client {
    return new Client(this.url);
  }

  get operator(): Client {
    return new Client(this.url, { token: this.token });
  }

  /** Starts the process, on the port that it had before. */
  async resume(): Promise<void> {
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    this.#child = launch(
      ["serve", "--backend=local-sqlite", "--config=agora.toml", `--listen=${listen}`],
      { cwd: this.folder, env: { AGORA_LOG_FORMAT: "json" } },
    );
    this.url = JSON.parse(await lineWith(this.#child.stderr!, "the relay is ready")).url;
  }

  async kill(): Promise<void> {
    if (this.#child) await end(this.#child);
  }

  async restart(config: string): Promise<void> {
    await this.kill();
    writeFileSync(join(this.folder, "agora.toml"), config);
    await this.resume();
  }

  /** Signs and publishes drafts. A text is a comment in the topic `t`. */
  async publish(key: Key, ...drafts: (Draft | string)[]) {
    const records = await Promise.all(
      drafts.map((draft) => key.sign(typeof draft === "string" ? comment("t", draft) : draft)),
    );
    for (const outcome of await this.client.publishAll(records)) {
      if (outcome instanceof Error) throw outcome;
    }
    return records;
  }
}
