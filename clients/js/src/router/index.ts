export { Agent } from "./agent.js";
export type { Addressee, AgentOptions, RegisterOptions, SendOptions } from "./agent.js";
export type { Handler, ServeOptions } from "./calls/answerer.js";
export type { AgentCallOptions } from "./calls/caller.js";
export { CallError, UnconfirmedError } from "./errors.js";
export type { Delivery, Inbox } from "./inbox.js";
export type { Body, Message, Unopened } from "./message.js";
export type { Card } from "./registry.js";
