// Requests that end: each wait and each answer has a limit, and each failure has a type.

import { orNothing } from "./bytes.js";
import { AgoraError, InvalidError, RefusedError, UnreachableError, garbled } from "./errors.js";
import { isObject } from "./json/value.js";

/** How patient to be. Given to a constructor, these hold for every call that has none of its own. */
export interface LinkOptions {
  /** How often to try while the failure is transient: 5 by default, and it may be `Infinity`. */
  attempts?: number;
  /** How long the server may be silent: 45 s by default, which is three of a stream's heartbeats. */
  timeoutMs?: number;
  /** Told of each failure that is followed by another try. */
  onRetry?: (error: AgoraError, delayMs: number) => void;
  /** Replaces the global `fetch`, as for a proxy or a private CA. */
  fetch?: typeof fetch;
}

export interface Abortable extends LinkOptions {
  /** Ends the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface Request {
  url: URL;
  method?: string;
  headers?: Record<string, string>;
  body?: string;
}

export const ATTEMPTS = 5;
export const TIMEOUT_MS = 45_000;
const MAX_ANSWER_LENGTH = 32 << 20;
const MAX_REFUSAL_LENGTH = 64 << 10;
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 5000;
const LONGEST_DEMANDED_PAUSE_MS = 60_000;

/** A server's address, ending in a slash. On a page it may be relative. */
export function baseUrl(given: string | URL): URL {
  const url = orNothing(() => new URL(given, globalThis.location?.href));
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    const message = "a server's URL starts with http:// or https://, and has no user or password";
    throw new InvalidError("invalid_argument", message);
  }
  return new URL(url.origin + url.pathname.replace(/\/*$/, "/"));
}

/** Sends one request, and gives a successful answer's text as it arrives. */
export async function* exchange(request: Request, options: Abortable): AsyncGenerator<string> {
  const { url, ...init } = request;
  const { signal, timeoutMs = TIMEOUT_MS, fetch: send = fetch } = options;
  const ending = new AbortController();
  const end = () => ending.abort();
  // Only waits for the network are timed, so a slow caller is no silent server.
  const patiently = async <T>(step: () => Promise<T>): Promise<T> => {
    signal?.throwIfAborted();
    const timer = setTimeout(end, Math.min(timeoutMs, 2 ** 31 - 1));
    try {
      return await step();
    } catch (cause) {
      signal?.throwIfAborted();
      const why = ending.signal.aborted ? `it was silent for ${timeoutMs} ms` : innermost(cause);
      throw new UnreachableError(`no answer from ${url.origin}: ${why}`, { cause });
    } finally {
      clearTimeout(timer);
    }
  };
  async function* textOf(response: Response): AsyncGenerator<string> {
    const [reader, decoder] = [response.body?.getReader(), new TextDecoder()];
    while (reader) {
      const { done, value } = await patiently(() => reader.read());
      yield decoder.decode(value, { stream: !done });
      if (done) return;
    }
  }

  signal?.addEventListener("abort", end);
  try {
    // A redirect is not followed: it could turn a write into a read, which would succeed.
    const fixed = { signal: ending.signal, redirect: "manual", cache: "no-store" } as const;
    const response = await patiently(() => send(url, { ...init, ...fixed }));
    if (!response.ok) {
      const body = await gather(textOf(response), MAX_REFUSAL_LENGTH).catch(() => "");
      signal?.throwIfAborted();
      throw refusalIn(response, body, url);
    }
    yield* textOf(response);
  } finally {
    signal?.removeEventListener("abort", end);
    end();
  }
}

/** Sends one request, and gives a successful answer's text. */
export function fetchText(request: Request, options: Abortable): Promise<string> {
  return gather(exchange(request, options), MAX_ANSWER_LENGTH);
}

/** Repeats `attempt` while its failure is transient. It must be safe to repeat. */
export async function retrying<T>(attempt: () => Promise<T>, options: Abortable): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!isTransient(error) || !(failures < (options.attempts ?? ATTEMPTS))) throw error;
      await pause(error, delayAfter(error, failures), options);
    }
  }
}

export function isTransient(error: unknown): error is AgoraError {
  return error instanceof AgoraError && error.transient;
}

/** It doubles with each failure in a row, and varies so that clients do not return all at once. */
export function delayAfter(error: AgoraError, failures: number): number {
  const doubled = Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), LONGEST_PAUSE_MS);
  const demanded = (error instanceof RefusedError && error.retryAfterMs) || 0;
  const varied = Math.round(doubled * (0.5 + Math.random() / 2));
  return Math.max(varied, Math.min(demanded, LONGEST_DEMANDED_PAUSE_MS));
}

export async function pause(error: AgoraError, ms: number, options: Abortable): Promise<void> {
  const { signal, onRetry } = options;
  onRetry?.(error, ms);
  await sleep(ms, signal);
  signal?.throwIfAborted();
}

/** It resolves early if the signal aborts. */
export async function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  if (signal?.aborted) return;
  await new Promise<void>((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake);
  });
}

/** `own` over `defaults`, where an undefined member counts as missing. */
export function withDefaults<T extends object>(defaults: T, own: T = {} as T): T {
  const given = Object.entries(own).filter(([, value]) => value !== undefined);
  return { ...defaults, ...Object.fromEntries(given) };
}

export function readJson(text: string): unknown {
  const value: unknown = orNothing(() => JSON.parse(text));
  if (value === undefined) throw garbled("it is not JSON");
  return value;
}

/** The error that a body such as `{"error":…,"message":…}` stands for. */
export function refusalOf(
  status: number,
  body: unknown,
  retryAfterMs?: number,
): RefusedError | undefined {
  if (!isObject(body) || typeof body.error !== "string") return undefined;
  const message = typeof body.message === "string" ? body.message : `refused with ${body.error}`;
  const reason = typeof body.reason === "string" ? body.reason : undefined;
  return new RefusedError(status, body.error, message, { retryAfterMs, reason });
}

function refusalIn({ status, headers }: Response, text: string, url: URL): RefusedError {
  const retryAfterMs = Number(headers.get("retry-after")) * 1000 || undefined;
  const what =
    status < 400 ? "a redirect, which is not followed" : `${status}, in another protocol`;
  const body: unknown = orNothing(() => JSON.parse(text));
  return (
    refusalOf(status, body, retryAfterMs) ??
    new RefusedError(status, `http_${status}`, `something at ${url.origin} answered with ${what}`, {
      retryAfterMs,
    })
  );
}

async function gather(chunks: AsyncIterable<string>, most: number): Promise<string> {
  let text = "";
  for await (const chunk of chunks) {
    text += chunk;
    if (text.length > most) throw garbled(`it is longer than ${most} characters`);
  }
  return text;
}

function innermost(error: unknown): string {
  if (error instanceof AggregateError) return innermost(error.errors[0]);
  if (!(error instanceof Error)) return String(error);
  return error.cause ? innermost(error.cause) : error.message;
}
