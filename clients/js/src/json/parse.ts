// The strict reader. `JSON.parse` will not do: it keeps the last of two equal names, and hides the
// digits of a large integer.

import { fromUtf8, orNothing } from "../bytes.js";
import { InvalidError, quoted } from "../errors.js";
import { LONE_SURROGATE, MAX_DEPTH, type Json } from "./value.js";

const BLANK = /[ \t\n\r]*/y;
const WORD = /true|false|null/y;
// A point or an exponent without digits is matched too, and then refused.
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d*)?(?:[eE][+-]?\d*)?/y;

/**
 * Reads one JSON value, with or without a BOM, and puts its text into NFC. It refuses whatever two
 * readers could disagree on: two members of one name, a lone surrogate, deep nesting, and an
 * integer that the canonical form would print with other digits.
 */
export function parseJson(input: string | Uint8Array, maxDepth = MAX_DEPTH): Json {
  const text = typeof input === "string" ? input : fromUtf8(input);
  if (text === undefined || LONE_SURROGATE.test(text)) {
    throw new InvalidError("malformed_json", "the text is not UTF-8");
  }
  return new Reader(text.replace(/^\ufeff/, ""), maxDepth).document();
}

class Reader {
  readonly #text: string;
  readonly #maxDepth: number;
  #at = 0;

  constructor(text: string, maxDepth: number) {
    this.#text = text;
    this.#maxDepth = maxDepth;
  }

  document(): Json {
    const value = this.#value(1);
    return this.#peek() === undefined ? value : this.#expected("the end of the text");
  }

  #value(level: number): Json {
    const first = this.#peek();
    if (first === '"') return this.#string();
    if (first !== "{" && first !== "[") {
      const word = this.#match(WORD);
      return word ? (JSON.parse(word) as Json) : this.#number();
    }
    if (level > this.#maxDepth) this.#fail(`nesting deeper than ${this.#maxDepth} levels`);
    return first === "{" ? this.#object(level) : this.#list("]", () => this.#value(level + 1));
  }

  #object(level: number): Json {
    const names = new Set<string>();
    const members = this.#list("}", () => {
      if (this.#peek() !== '"') this.#expected("a member name in double quotes");
      const name = this.#string();
      if (names.has(name)) this.#fail(`a second member named ${quoted(name)}`);
      names.add(name);
      if (!this.#eat(":")) this.#expected("':'");
      return [name, this.#value(level + 1)] as const;
    });
    // Unlike an assignment, this makes `__proto__` an ordinary member.
    return Object.fromEntries(members);
  }

  /** Reads from an opening bracket to `close`. */
  #list<T>(close: string, item: () => T): T[] {
    const items: T[] = [];
    this.#at++;
    if (this.#eat(close)) return items;
    do items.push(item());
    while (this.#eat(","));
    return this.#eat(close) ? items : this.#expected(`',' or '${close}'`);
  }

  #string(): string {
    const text = this.#text;
    let end = this.#at + 1;
    while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    if (end >= text.length) this.#fail("a string that does not end");
    const string =
      orNothing(() => JSON.parse(text.slice(this.#at, end + 1)) as string) ??
      this.#fail("a bad escape or an unescaped control character in the string");
    if (LONE_SURROGATE.test(string)) this.#fail("a lone surrogate in the string");
    this.#at = end + 1;
    return string.normalize();
  }

  #number(): number {
    const literal = this.#match(NUMBER) ?? this.#expected("a value");
    if (/\.(?!\d)|\D$/.test(literal)) this.#expected("a digit");
    // Adding zero turns -0 into 0.
    const double = Number(literal) + 0;
    const refuse = (problem: string) => {
      const message = `the number ${quoted(literal)} ${problem}; send it as a string`;
      this.#fail(message, "number_not_interoperable");
    };
    if (!Number.isFinite(double)) refuse("is too large for a double");
    if (/^-?[1-9]\d*$/.test(literal) && `${double}` !== literal) {
      refuse(`would be read elsewhere as ${double}`);
    }
    return double;
  }

  #match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.#text)?.[0];
    this.#at += found?.length ?? 0;
    return found;
  }

  /** Skips white space, and shows the character after it. */
  #peek(): string | undefined {
    if (this.#text.charCodeAt(this.#at) <= 0x20) this.#match(BLANK);
    return this.#text[this.#at];
  }

  #eat(token: string): boolean {
    const found = this.#peek() === token;
    if (found) this.#at++;
    return found;
  }

  #expected(what: string): never {
    const found = this.#text[this.#at];
    this.#fail(`expected ${what} but ${found ? `found ${quoted(found)}` : "the text ends"}`);
  }

  #fail(problem: string, code = "malformed_json"): never {
    const lines = this.#text.slice(0, this.#at).split("\n");
    const place = `line ${lines.length} column ${(lines.at(-1) ?? "").length + 1}`;
    throw new InvalidError(code, `bad JSON: ${problem}, at ${place}`);
  }
}
