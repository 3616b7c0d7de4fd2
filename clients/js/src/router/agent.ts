import { randomB64 } from "../bytes.js";
import { InvalidError } from "../errors.js";
import { withDefaults, type Abortable, type LinkOptions } from "../http.js";
import { check } from "../json/shape.js";
import { seedOf, type Key } from "../key.js";
import { serve, type Handler, type ServeOptions } from "./calls/answerer.js";
import { Caller, type AgentCallOptions } from "./calls/caller.js";
import { Inbox } from "./inbox.js";
import { Link } from "./link.js";
import { MAX_RECIPIENTS, bytesIn, writeMessage, type Body, type Message } from "./message.js";
import { Registry, type Card } from "./registry.js";
import { Server } from "./server.js";
import { MESSAGE_ID, jwkOf } from "./wire.js";

/** In Node, the first three default to the variables that `agora router dev` writes. */
export interface AgentOptions extends LinkOptions {
  router?: string | URL;
  registry?: string | URL;
  /** The JWK that `agora registry public-key` prints. */
  registryKey?: string;
}

export interface RegisterOptions extends AgentOptions {
  admissionToken: string;
  /** For whom the agent acts, as a `prn_` id. By default it is derived from the key. */
  principalId?: string;
}

export interface SendOptions extends Abortable {
  /** Does not seal the body, so the Router's operator can read it. */
  plain?: boolean;
  /** An earlier send's, to repeat it. */
  messageId?: string;
}

/** A name, an id or a card. */
export type Addressee = string | Card;

/** A registered agent. It holds no connection between calls, so there is nothing to close. */
export class Agent {
  readonly card: Card;
  readonly #link: Link;
  readonly #defaults: LinkOptions;
  readonly #caller: Caller;

  private constructor(link: Link, defaults: LinkOptions) {
    this.card = link.identity.card;
    this.#link = link;
    this.#defaults = defaults;
    this.#caller = new Caller(link, defaults);
  }

  /** Binds `name` to `key` for good, so save the key first. It is safe to repeat. */
  static register(name: string, key: Key, options: RegisterOptions): Promise<Agent> {
    // Plain JavaScript can leave the options out, and should then hear what is missing.
    const terms = { ...options };
    return Agent.#connect(key, terms, (registry, link) =>
      registry.register(name, key, terms, link),
    );
  }

  /** The agent that is registered under this name or id. */
  static load(agent: string, key: Key, options: AgentOptions = {}): Promise<Agent> {
    return Agent.#connect(key, options, (registry, link) => registry.lookup(agent, link));
  }

  static async #connect(
    key: Key,
    options: AgentOptions,
    cardFrom: (registry: Registry, link: LinkOptions) => Promise<Card>,
  ): Promise<Agent> {
    // Sealing needs the seed, and a name must not be bound to a key that cannot give it.
    await seedOf(key);
    const router = new Server("Router", options.router ?? variable("router", "ORIGIN"));
    const registry = new Registry(
      options.registry ?? variable("registry", "REGISTRY_ORIGIN"),
      options.registryKey ?? variable("registryKey", "REGISTRY_SIGNER_PUBLIC_KEY"),
    );
    const { attempts, timeoutMs, onRetry, fetch } = options;
    const defaults = { attempts, timeoutMs, onRetry, fetch };
    const card = await cardFrom(registry, defaults);
    if (card.publicKey.x !== jwkOf(key).x) {
      throw new InvalidError("invalid_key", `this is not the key on ${card.name}'s card`);
    }
    return new Agent(new Link({ card, key }, router, registry), defaults);
  }

  /** The card for a name or an id. */
  lookup(agent: string, options?: Abortable): Promise<Card> {
    return this.#link.registry.lookup(agent, this.#with(options));
  }

  /** Seals and sends a message. It gives its id once the Router holds it: no proof of delivery. */
  async send(
    to: Addressee | readonly Addressee[],
    body: Body,
    options?: SendOptions,
  ): Promise<string> {
    const all = this.#with(options);
    const { plain, messageId = `msg_${randomB64(16)}` } = all;
    check(messageId, MESSAGE_ID, "invalid_argument", "messageId");
    const [agents, text] = [new Set([to].flat().map(nameOf)), bytesIn(body)];
    if (agents.size < 1 || agents.size > MAX_RECIPIENTS) {
      throw new InvalidError("invalid_argument", `a message has 1 to ${MAX_RECIPIENTS} recipients`);
    }
    const cards = [];
    for (const agent of agents) cards.push(await this.lookup(agent, all));
    const message = await writeMessage(this.#link.identity, cards, text, { messageId, plain });
    await this.#link.send(message, messageId, all);
    return messageId;
  }

  /** What is sent to this agent after the cursor `since`, or once this has resolved. */
  inbox(options?: Abortable & { since?: string }): Promise<Inbox> {
    return Inbox.open(this.#link, options?.since, this.#with(options));
  }

  /** Asks one agent, again and again if need be, and gives its answer. */
  async call(to: Addressee, body: Body, options?: AgentCallOptions): Promise<Message> {
    return this.#caller.call(nameOf(to), bytesIn(body), this.#with(options));
  }

  /** Answers calls, several at a time, until the signal aborts. It passes over other messages. */
  serve(handler: Handler, options?: ServeOptions): Promise<void> {
    return serve(this.#link, handler, this.#with(options));
  }

  #with<T extends Abortable>(options: T | undefined): T {
    return withDefaults(this.#defaults as T, options);
  }
}

function nameOf(agent: Addressee): string {
  return typeof agent === "string" ? agent : agent.id;
}

function variable(option: string, suffix: string): string {
  const name = `SHARNESS_ROUTER_${suffix}`;
  const value = (globalThis as { process?: { env?: Record<string, string> } }).process?.env?.[name];
  if (value) return value;
  throw new InvalidError("invalid_argument", `give the option ${option}, or set ${name}`);
}
