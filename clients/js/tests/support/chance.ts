// Seeded records that sit close to the rules, on either side.

import { createHash } from "node:crypto";
import * as forge from "../vectors/forge.js";

const CHARACTERS = [
  ...'aZ09 -_/*.:"\\\0\t\n\r\x1f\x7f\x85\xa0\u2028\u3000\ufeff\uffff',
  ..."eé\u0301\u0323\u0307\u212b\u0958\u1112\u1161\u11ab\ufb33ż€😀\u{10ffff}\u{1d15e}",
];
const NAMES = ["", "a", "1", "__proto__", "toJSON", "constructor", "signature", "relay/id"];
const NUMBERS = [0, 1, -1, 0.1, 3600, 2 ** 53, 2 ** 53 + 2, 2 ** 63, 2 ** 64, 1e21, 1e-7, 5e-324];
const SPLICES = [
  ...'{}[]",:\\-+.eE0 \n',
  ..."\\u \\ud83d \\ude00 null 1e999 9007199254740993 \ufeff".split(" "),
];
const FULL = {
  "record/about": [{ "resource/kind": "url", "resource/id": "a" }],
  "record/parent": "sha256:abcdefghi",
  "record/tags": ["a", "b"],
  "record/lang": "pt-BR",
};
const SCOPED = {
  "scope/topic-patterns": ["t/*", "topic:t/**"],
  "scope/record-kinds": ["sample"],
  "scope/max-validity-seconds": 3600,
  "scope/federation-id": "f",
};

const PROOF = forge.claimed()[forge.PROOF];
const TERMS = forge.without(forge.delegated().signature["key/delegation"], "principal_signature");
const CERTIFICATE = { ...forge.without(PROOF["nym/certificate"], "signature"), ...SCOPED };
const PRESENTATION = forge.without(PROOF[forge.PRESENTATION], "proof/material");

export class Chance {
  readonly #seed: number;
  #draws = 0;

  constructor(seed: number) {
    this.#seed = seed;
  }

  /** A record's bytes. A change is made before or after signing, or to the text. */
  record(): Buffer {
    const members = this.#pick([
      () => forge.record({ content: { v: this.value() } }),
      () => forge.record({ "authored/at": this.#time() }),
      () => forge.record({ [this.#pick(["topic/key", "record/lang"])]: this.#string() }),
      () => forge.signed(this.#mutated(forge.draft(FULL))),
      () => this.#mutated(this.#pick([forge.record, forge.delegated, forge.byNym])()),
      () => forge.signed(forge.draft(), this.#pick([forge.AUTHOR, forge.STRANGER])),
      () => forge.delegated(this.#change(TERMS)),
      () => forge.delegated({ expires_at: this.#time() }),
      () => forge.byNym({ ...SCOPED, ...this.#change(CERTIFICATE) }),
      () => forge.byNym({ ...SCOPED, "issued-at": this.#time() }),
      () => forge.signed(this.#mutated(forge.byNym()), forge.NYM),
      () => forge.claimed(this.#change(PROOF[forge.REQUEST])),
      () => forge.claimed({}, this.#change(PRESENTATION)),
    ])();
    const text = Buffer.from(this.spell(members));
    if (this.#below(4)) return text;
    const at = this.#below(text.length);
    const splice = Buffer.from(this.#below(8) ? this.#pick(SPLICES) : [this.#below(256)]);
    return Buffer.concat([text.subarray(0, at), splice, text.subarray(at + this.#below(3))]);
  }

  value(depth = 0): unknown {
    const some = <T>(make: () => T) => Array.from({ length: depth < 3 ? this.#below(5) : 0 }, make);
    const name = () => (this.#below(3) ? this.#string() : this.#pick(NAMES)).normalize();
    return this.#pick<() => unknown>([
      () => this.#pick([null, true, false]),
      () => this.#pick(NUMBERS),
      () => [this.#bytes().readDoubleBE()].find(Number.isFinite) ?? 0,
      () => this.#string(),
      () => some(() => this.value(depth + 1)),
      () => Object.fromEntries(some(() => [name(), this.value(depth + 1)])),
    ])();
  }

  /** One of the many JSON texts of `value`. */
  spell(value: unknown, blanks = " \t\r\n"): string {
    const spaced = (text: string) => (this.#below(8) ? text : text + this.#pick([...blanks]));
    if (typeof value === "number") {
      return this.#pick([`${value}`, value.toExponential(), value.toExponential(20).toUpperCase()]);
    }
    if (typeof value === "string") {
      const text = JSON.stringify(value.normalize(this.#pick(["NFC", "NFD"])));
      const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
      return this.#below(3) ? text : text.replace(/[^ -~]|[/a]/g, escape);
    }
    if (typeof value !== "object" || value === null) return `${value}`;
    const inner = (item: unknown) => spaced(this.spell(item ?? null, blanks));
    if (Array.isArray(value)) return `[${Array.from(value, inner).join(spaced(","))}]`;
    const members = Object.entries(value).map(([name, item]) => `${inner(name)}:${inner(item)}`);
    return `{${(this.#below(2) ? members : members.reverse()).join(spaced(","))}}`;
  }

  #mutated(members: forge.Members): forge.Members {
    return forge.changed(members, this.#change(members));
  }

  /** Removes, replaces or slightly alters one member, at any depth. */
  #change(members: forge.Members): forge.Changes {
    const places = (holder: object, prefix: string): [string, unknown][] =>
      Object.entries(holder).flatMap(([name, value]) => [
        [prefix + name, value],
        ...(value instanceof Object ? places(value, `${prefix}${name}.`) : []),
      ]);
    const [path, old] = this.#pick(places(members, ""));
    if (typeof old !== "string" || !this.#below(3)) {
      return { [path]: this.#below(3) ? this.value() : undefined };
    }
    const at = this.#pick([0, old.length, this.#below(old.length)]);
    return { [path]: old.slice(0, at) + this.#pick(CHARACTERS) + old.slice(at + this.#below(2)) };
  }

  #time(): string {
    return [
      [
        "2026-01-01",
        "2026-01-01",
        "2025-12-31",
        "2024-02-29",
        "2026-02-29",
        "0000-01-01",
        "9999-12-31",
      ],
      [..."TTTt"],
      ["00:00", "00:00", "01:00", "22:59", "23:00", "23:59", "24:00"],
      [":00", ":00", ":59", ":60"],
      ["", "", ".0", ".000000001", ".0000000001", ".999999999"],
      ["Z", "Z", "z", "-00:00", "+01:00", "-01:00", "+23:59", "+24:00"],
    ]
      .map((choices) => this.#pick(choices))
      .join("");
  }

  #string(): string {
    return Array.from({ length: this.#below(6) }, () => this.#pick(CHARACTERS)).join("");
  }

  #pick<T>(choices: T[]): T {
    return choices[this.#below(choices.length)]!;
  }

  #below(bound: number): number {
    return this.#bytes().readUInt32BE() % bound;
  }

  #bytes(): Buffer {
    return createHash("sha256").update(`${this.#seed} ${this.#draws++}`).digest();
  }
}
