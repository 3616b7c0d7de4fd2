// Who holds which key. Every card is checked against the pinned key, and against what was asked.

import { b64, orNothing, sha256 } from "../bytes.js";
import { InvalidError, RefusedError, checkAnswer } from "../errors.js";
import { retrying, type Abortable } from "../http.js";
import * as shape from "../json/shape.js";
import type { Key } from "../key.js";
import { Server } from "./server.js";
import * as wire from "./wire.js";

/** A Registry's word on an agent. It never changes. */
export interface Card {
  /** `agt_…`. */
  readonly id: string;
  readonly name: string;
  /** For whom the agent said that it acts. The Registry does not check this. */
  readonly principalId: string;
  readonly publicKey: wire.Jwk;
  readonly issuedAt: string;
  /** By which the agent's messages name this card. */
  readonly digest: string;
}

type Payload = Omit<Card, "id" | "name" | "digest"> & { agentId: string; agentName: string };
type Result = { kind: string; agentCard: wire.Jws };

const TYPE = "application/vnd.sharness.agent-card+jws";
const CODE = "card_invalid";
const MOST_CACHED = 2048;
const CARD = shape.closed({
  kind: shape.oneOf("agentCard"),
  sharnessVersion: shape.oneOf(wire.VERSION),
  agentId: wire.AGENT_ID,
  agentName: wire.NAME,
  principalId: wire.PRINCIPAL_ID,
  publicKey: wire.JWK,
  issuedAt: shape.both(shape.TIME, shape.text(20, 20, /T.*Z$/)),
});
const WITH_CARD = { agentCard: shape.object() };
const TOKEN = shape.text(8, 512, /^[\w.~+/-]+=*$/, "letters, digits and - . _ ~ + /");

export class Registry {
  readonly #server: Server;
  readonly #signer: wire.Jwk;
  /** By id and by name. No name looks like an id. */
  readonly #cards = new Map<string, Card>();

  constructor(origin: string | URL, signer: string) {
    this.#server = new Server("Registry", origin);
    this.#signer = orNothing(() => JSON.parse(signer.trim()));
    if (wire.JWK({ ...this.#signer })) {
      const message = "registryKey must be the JWK that `agora registry public-key` prints";
      throw new InvalidError("invalid_key", message);
    }
  }

  async register(
    name: string,
    key: Key,
    terms: { admissionToken: string; principalId?: string },
    options: Abortable,
  ): Promise<Card> {
    const publicKey = wire.jwkOf(key);
    // Derived as the command line does, so that either can repeat the other's request.
    const derive = async (purpose: string) =>
      b64((await sha256(purpose, await wire.keyId(publicKey))).subarray(0, 16));
    const operationId = `opn_${await derive("operation")}`;
    const principalId = terms.principalId ?? `prn_${await derive("principal")}`;
    const admissionToken = terms.admissionToken?.trim();
    shape.check(name, wire.NAME, "invalid_argument", "an agent's name");
    shape.check(principalId, wire.PRINCIPAL_ID, "invalid_argument", "principalId");
    shape.check(admissionToken, TOKEN, "invalid_argument", "admissionToken");

    const conflicts: Record<string, string> = {
      name_taken: `the name ${name} belongs to another key`,
      key_already_registered: "this key has a card already; a new agent needs a new key",
      idempotency_conflict: "this key has a card with another name or principal",
    };
    const post = {
      path: "/v1/identities:register",
      body: { request: { agentName: name, operationId, principalId, publicKey } },
      results: {
        registered: WITH_CARD,
        ...Object.fromEntries(Object.keys(conflicts).map((kind) => [kind, {}])),
      },
      key,
      admissionToken,
    };
    const result = await retrying(() => this.#server.post<Result>(post, options), options);
    const conflict = conflicts[result.kind];
    if (conflict) throw new RefusedError(200, result.kind, conflict);
    return this.#accept(
      result.agentCard,
      (card) =>
        card.name === name && card.principalId === principalId && card.publicKey.x === publicKey.x,
    );
  }

  /** The card for a name or an id. */
  async lookup(agent: string, options: Abortable): Promise<Card> {
    const cached = this.#cards.get(agent);
    if (cached) return cached;
    const isId = !wire.AGENT_ID(agent);
    if (!isId) shape.check(agent, wire.NAME, "invalid_argument", "an agent's name");
    const post = {
      path: "/v1/identities:lookup",
      body: isId ? { agentId: agent } : { agentName: agent },
      results: { found: WITH_CARD, not_found: {} },
    };
    const result = await retrying(() => this.#server.post<Result>(post, options), options);
    if (result.kind === "not_found") {
      throw new RefusedError(200, "agent_unknown", `the Registry has no agent ${agent}`);
    }
    return this.#accept(result.agentCard, (card) => agent === (isId ? card.id : card.name));
  }

  #accept(jws: wire.Jws, isAsked: (card: Card) => boolean): Promise<Card> {
    return checkAnswer(async () => {
      const stated = wire.payloadOf<Payload>(jws, CARD, CODE, "agentCard");
      if (!(await wire.isSignedBy(jws, TYPE, this.#signer))) {
        throw new InvalidError(CODE, "the card is not signed by registryKey");
      }
      const { agentId: id, agentName: name, principalId, issuedAt } = stated;
      const [publicKey, digest] = [stated.publicKey, await wire.digestOf("acd_", jws)];
      const card = Object.freeze({ id, name, principalId, publicKey, issuedAt, digest });
      if (!isAsked(card)) throw new InvalidError(CODE, "the card is not the one asked for");
      if (this.#cards.size >= MOST_CACHED) this.#cards.clear();
      this.#cards.set(id, card).set(name, card);
      return card;
    });
  }
}
