import { AgoraError } from "../errors.js";

/** An answer was lost, and then the Router stayed out of reach or restarted. */
export class UnconfirmedError extends AgoraError {
  override name = "UnconfirmedError";
  /** Send again with this, and a Router that has the message does not take it twice. */
  readonly messageId: string;

  constructor(messageId: string, cause?: unknown) {
    const message = `the Router's answer was lost, so ${messageId} may or may not have arrived`;
    super("unconfirmed", message, { cause });
    this.messageId = messageId;
  }
}

/** The agent that was called says that it failed. A handler throws this to say why. */
export class CallError extends AgoraError {
  override name = "CallError";

  constructor(message: string) {
    super("call_failed", message.slice(0, 2000));
  }
}
