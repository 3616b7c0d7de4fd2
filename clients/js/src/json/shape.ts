// Declared shapes of JSON values, whose violations name their member in plain words.

import { fromB64 } from "../bytes.js";
import { keyIn } from "../ed25519.js";
import { InvalidError, quoted } from "../errors.js";
import { parseTime } from "../time.js";
import { isObject, jcs, type Json } from "./value.js";

/** Says what is wrong with a value, if anything, in words that follow the value's path. */
export type Shape = (value: Json) => string | undefined;
type Members = Record<string, Shape>;

/** Throws `code` unless the value at `path` has this shape. */
export function check(value: unknown, shape: Shape, code: string, path = ""): void {
  const problem = shape(value as Json);
  if (problem) throw new InvalidError(code, (path + problem).replace(/^\./, "").trim());
}

/** Makes an assertion about the members of the value at `path`, which throws `code`. */
export function rulesOf(code: string, path: string) {
  return (holds: unknown, member: string, problem: string): void => {
    if (!holds) throw new InvalidError(code, `${path}.${member} ${problem}`);
  };
}

export function rule(wanted: string, fits: (value: Json) => unknown): Shape {
  return (value) => (fits(value) ? undefined : ` must be ${wanted}`);
}

/** Lengths count characters, and not UTF-16 units. */
export function text(min: number, max: number, pattern = /^/, words?: string): Shape {
  const wanted = `a string of ${extent(min, max)} characters${words ? `: ${words}` : ""}`;
  return rule(wanted, (value) => {
    if (typeof value !== "string") return false;
    const { length } = [...value];
    return min <= length && length <= max && pattern.test(value);
  });
}

export function oneOf(...choices: Json[]): Shape {
  const wanted = choices.map((choice) => JSON.stringify(choice)).join(" or ");
  return rule(wanted, (value) => choices.includes(value));
}

export function integer(min: number): Shape {
  return rule(
    `an integer of ${min} or more`,
    (value) => Number.isInteger(value) && min <= Number(value) && Number(value) <= 2 ** 53,
  );
}

/** A public key after one of these prefixes. */
export function key(...prefixes: string[]): Shape {
  const wanted = prefixes.map((prefix) => `${prefix}z6Mk…`).join(" or ");
  return rule(`an Ed25519 key: ${wanted}`, (value) => prefixes.some((one) => keyIn(value, one)));
}

export function list(min: number, max: number, item: Shape): Shape {
  return (value) => {
    if (!Array.isArray(value) || value.length < min || value.length > max) {
      return ` must be an array of ${extent(min, max)} items`;
    }
    for (const [index, found] of value.entries()) {
      const problem = item(found);
      if (problem) return `.${index}${problem}`;
    }
    return undefined;
  };
}

/** A list in which no item is repeated. */
export function set(min: number, max: number, item: Shape): Shape {
  const isDistinct = (items: Json[]) => new Set(items.map(jcs)).size === items.length;
  return both(
    list(min, max, item),
    rule("free of repeats", (value) => isDistinct(value as Json[])),
  );
}

/** An object that may have other members too. */
export function object(required: Members = {}, optional: Members = {}): Shape {
  const members = Object.entries({ ...required, ...optional });
  return (value) => {
    if (!isObject(value)) return " must be an object";
    for (const [name, shape] of members) {
      const found = value[name];
      const problem = found === undefined ? name in required && " is missing" : shape(found);
      if (problem) return `.${name}${problem}`;
    }
    return undefined;
  };
}

export function closed(required: Members, optional: Members = {}): Shape {
  const known = Object.keys({ ...required, ...optional });
  return both(object(required, optional), (value) => {
    const stray = Object.keys(value as object).find((name) => !known.includes(name));
    return stray === undefined ? undefined : ` may not have a member ${quoted(stray)}`;
  });
}

/** `second` sees only what has passed `first`. */
export function both(first: Shape, second: Shape): Shape {
  return (value) => first(value) ?? second(value);
}

export const ANY: Shape = () => undefined;
export const SOME_TEXT = rule("a string that is not empty", (value) => {
  return typeof value === "string" && value !== "";
});
export const TIME = rule("an RFC 3339 time such as 2026-04-11T09:00:00Z", (value) => {
  return parseTime(value) !== undefined;
});
export const SIGNATURE = rule("64 bytes in unpadded base64url", (value) => fromB64(value, 64));

function extent(min: number, max: number): string {
  return max === Infinity ? `${min} or more` : `${min} to ${max}`;
}
