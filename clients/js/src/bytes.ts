import { base64urlnopad } from "@scure/base";
import { AgoraError } from "./errors.js";

export type Bytes = Uint8Array<ArrayBuffer>;

export function concat(...parts: (Uint8Array | readonly number[] | string)[]): Bytes {
  const pieces = parts.map((part) => (typeof part === "string" ? utf8(part) : part));
  const whole = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}

export function utf8(text: string): Bytes {
  return new TextEncoder().encode(text);
}

/** The text with any BOM still in place, or nothing if `bytes` are not UTF-8. */
export function fromUtf8(bytes: Uint8Array): string | undefined {
  return orNothing(() => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes));
}

export function b64(bytes: Uint8Array): string {
  return base64urlnopad.encode(bytes);
}

/** Reads base64url. Padding, stray trailing bits and another `length` give nothing. */
export function fromB64(text: unknown, length?: number): Bytes | undefined {
  const bytes = orNothing(() => base64urlnopad.decode(text as string) as Bytes);
  return length === undefined || bytes?.length === length ? bytes : undefined;
}

export function randomB64(length: number): string {
  return b64(crypto.getRandomValues(new Uint8Array(length)));
}

export function subtle(): typeof crypto.subtle {
  if (!crypto.subtle) {
    const message = "browsers offer WebCrypto only to pages from https or localhost";
    throw new AgoraError("no_webcrypto", message);
  }
  return crypto.subtle;
}

export async function sha256(...parts: Parameters<typeof concat>): Promise<Bytes> {
  return new Uint8Array(await subtle().digest("SHA-256", concat(...parts)));
}

/** A digest as records write it. */
export async function digest(text: string): Promise<string> {
  return `sha256:${b64(await sha256(text))}`;
}

/** For decoders, which throw on bad input. */
export function orNothing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
