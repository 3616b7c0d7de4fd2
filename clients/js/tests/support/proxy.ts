// A reverse proxy that fails on demand. Like a real one, it answers 502 for a server that is down.

import { once } from "node:events";
import { createServer, request, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";

interface Exchange {
  body: string;
  response: ServerResponse;
  forward(): Promise<IncomingMessage>;
}

export type Fault = (exchange: Exchange) => unknown;

export const answer =
  (status: number, body = "<html>Sorry</html>", headers = {}): Fault =>
  ({ response }) =>
    response.writeHead(status, headers).end(body);

export const silence: Fault = () => {};

export const loseRequest: Fault = ({ response }) => response.destroy();

export const loseAnswer: Fault = async ({ response, forward }) => {
  await text(await forward());
  response.destroy();
};

export const rewrite =
  (change: (body: string) => string): Fault =>
  async ({ response, forward }) =>
    response.end(change(await text(await forward())));

export const pass: Fault = async ({ response, forward }) => {
  const upstream = await forward();
  response.writeHead(upstream.statusCode!, upstream.headers).flushHeaders();
  pipeline(upstream, response, () => {});
};

export class Proxy {
  url = "";
  readonly requests: { path: string; body: string }[] = [];
  /** What befalls a request for which no fault is waiting. */
  usual = pass;
  readonly #faults: [path: string, fault: Fault][] = [];
  readonly #server = createServer();

  static async start(t: TestContext, upstream: string | ((path: string) => string)) {
    const proxy = new Proxy();
    const originOf = typeof upstream === "string" ? () => upstream : upstream;
    proxy.#server.on("request", (incoming, response) =>
      proxy.#serve(incoming, response, originOf(incoming.url!)).catch(() => {
        if (!response.headersSent) response.writeHead(502).end("<html>Bad gateway</html>");
      }),
    );
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    proxy.url = `http://127.0.0.1:${(proxy.#server.address() as AddressInfo).port}`;
    t.after(() => proxy.#server.close().closeAllConnections());
    return proxy;
  }

  /** Each fault befalls one of the next requests that have `words` in their path. */
  plan(words: string, ...faults: Fault[]): void {
    for (const fault of faults) this.#faults.push([words, fault]);
  }

  bodiesTo(words: string): string[] {
    return this.requests.filter(({ path }) => path.includes(words)).map(({ body }) => body);
  }

  cut(): void {
    this.#server.closeAllConnections();
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse, origin: string) {
    const [{ url: path = "", method, headers }, body] = [incoming, await text(incoming)];
    this.requests.push({ path, body });
    const forward = () =>
      new Promise<IncomingMessage>((resolve, reject) => {
        const outgoing = request(origin + path, { method, headers, agent: false }, resolve);
        response.on("close", () => outgoing.destroy());
        outgoing.on("error", reject).end(body);
      });
    const at = this.#faults.findIndex(([words]) => path.includes(words));
    await (at < 0 ? this.usual : this.#faults.splice(at, 1)[0]![1])({ body, response, forward });
  }
}
