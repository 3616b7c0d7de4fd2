// JSON values, and their canonical form.

import canonicalize from "canonicalize";
import { InvalidError, quoted } from "../errors.js";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [name: string]: Json };

/** The deepest nesting of arrays and objects. The outermost is level 1. */
export const MAX_DEPTH = 128;
export const LONE_SURROGATE = /\p{Surrogate}/u;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function without(members: object, ...names: string[]): JsonObject {
  return Object.fromEntries(Object.entries(members).filter(([name]) => !names.includes(name)));
}

export function only(members: object, ...names: string[]): JsonObject {
  return Object.fromEntries(Object.entries(members).filter(([name]) => names.includes(name)));
}

/** RFC 8785 as it is, for a value that was read or has passed {@link toJson}. */
export function jcs(value: unknown): string {
  return canonicalize(value ?? null) as string;
}

/** The canonical form: RFC 8785, after NFC on every string and member name. */
export function canonical(value: unknown): string {
  return jcs(toJson(value));
}

/**
 * A copy of a program's value as the strict reader would give it. As in `JSON.stringify`, `toJSON`
 * is called and an undefined member is left out. What that would silently change is refused.
 */
export function toJson(given: unknown, path: readonly (string | number)[] = []): Json {
  const refuse = (problem: string, code = "malformed_json"): never => {
    throw new InvalidError(
      code,
      `${path.length ? quoted(path.join(".")) : "the value"} ${problem}`,
    );
  };
  const nfc = (text: string) =>
    LONE_SURROGATE.test(text) ? refuse("has a lone surrogate") : text.normalize();
  if (given instanceof Date && Number.isNaN(given.getTime())) refuse("is an invalid Date");
  const value = hasToJson(given) ? given.toJSON() : given;

  if (value === null || typeof value === "boolean") return value;
  if (typeof value === "string") return nfc(value);
  if (typeof value === "number" || typeof value === "bigint") {
    const double = Number(value);
    if (Number.isFinite(double) && `${double}` === `${value}`) return double + 0;
    return refuse(`is ${value}, which no JSON number keeps`, "number_not_interoperable");
  }
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (type === "Promise") refuse("is a Promise; await it first");
  if (type !== "Object" && type !== "Array") refuse(`is of the type ${type}, which JSON lacks`);
  if (path.length >= MAX_DEPTH) refuse(`is nested deeper than ${MAX_DEPTH} levels`);
  if (Array.isArray(value)) return Array.from(value, (item, at) => toJson(item, [...path, at]));

  const members = new Map<string, Json>();
  for (const [spelling, member] of Object.entries(value as object)) {
    if (member === undefined) continue;
    const name = nfc(spelling);
    if (members.has(name)) refuse(`has two members named ${quoted(name)} in NFC`);
    members.set(name, toJson(member, [...path, name]));
  }
  return Object.fromEntries(members);
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof (value as { toJSON?: unknown } | undefined)?.toJSON === "function";
}
