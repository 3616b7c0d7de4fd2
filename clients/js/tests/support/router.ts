// A real Registry and a real Router, each in a process of its own.

import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { Key } from "agora-relay";
import { Agent, type AgentOptions } from "agora-relay/router";
import { agora, end, folderWith, launch, lineWith } from "./agora.js";

export const ADMISSION_TOKEN = "let-me-in-please";

export class Routers {
  readonly folder = folderWith({ token: ADMISSION_TOKEN });
  /** What `agora router dev` would write. */
  readonly env: Record<string, string> = { SHARNESS_ADMISSION_TOKEN_FILE: "token" };
  readonly options = { router: "", registry: "", registryKey: "" };
  readonly #children: ChildProcess[] = [];
  #router?: ChildProcess;

  /** `settings` are the Router's variables, without their prefix. */
  static async start(t: TestContext, settings: Record<string, number> = {}): Promise<Routers> {
    const self = new Routers();
    const { options, env } = self;
    t.after(() => Promise.all(self.#children.map((child) => end(child))));
    const registry = self.spawn(
      "registry",
      "serve",
      "--listen=127.0.0.1:0",
      "--data-dir=registry",
      "--admission-token-file=token",
    );
    const line = await lineWith(registry.stderr!, "the Registry is listening");
    options.registry = `http://${/127\.0\.0\.1:\d+/.exec(line)![0]}`;
    options.registryKey = await self.agora("registry", "public-key", "--data-dir=registry");
    const PORT = await freePort();
    options.router = `http://127.0.0.1:${PORT}`;
    for (const [name, value] of Object.entries({
      ...settings,
      PORT,
      ORIGIN: options.router,
      REGISTRY_ORIGIN: options.registry,
      REGISTRY_SIGNER_PUBLIC_KEY: options.registryKey,
    })) {
      env[`SHARNESS_ROUTER_${name}`] = `${value}`;
    }
    await self.resume();
    return self;
  }

  async resume(): Promise<void> {
    this.#router = this.spawn("router", "serve");
    await lineWith(this.#router.stderr!, "the Router is listening");
  }

  kill(): Promise<void> {
    return end(this.#router!);
  }

  /** Registers an agent, and leaves its key where the command line looks for it. */
  async agent(name: string, options: AgentOptions = {}): Promise<Agent & { key: Key }> {
    const key = await Key.generate();
    writeFileSync(join(this.folder, `${name}.pem`), await key.toPem(), { mode: 0o600 });
    const all = { ...this.options, admissionToken: ADMISSION_TOKEN, ...options };
    return Object.assign(await Agent.register(name, key, all), { key });
  }

  agora(...args: string[]): Promise<string> {
    return agora(args, { cwd: this.folder, env: this.env });
  }

  /** It is killed when the test ends. */
  spawn(...args: string[]): ChildProcess {
    const child = launch(args, { cwd: this.folder, env: this.env });
    this.#children.push(child);
    return child;
  }
}

/** A Router takes no port 0. */
async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
