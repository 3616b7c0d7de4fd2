/** Every error of this package, except the reason of an aborted signal. */
export class AgoraError extends Error {
  override name = "AgoraError";
  /** Stable, and the relay's own word where it has one for the fault. */
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }

  /** Whether the same call may succeed later. */
  get transient(): boolean {
    return false;
  }
}

/** A record, draft, key, proof or argument breaks a rule. */
export class InvalidError extends AgoraError {
  override name = "InvalidError";
}

/** The server said no. */
export class RefusedError extends AgoraError {
  override name = "RefusedError";
  /** The HTTP status. */
  readonly status: number;
  /** How long the server asks to be left alone. */
  readonly retryAfterMs: number | undefined;
  /** Why a record is gone. */
  readonly reason: string | undefined;

  constructor(
    status: number,
    code: string,
    message: string,
    details: { retryAfterMs?: number; reason?: string } = {},
  ) {
    // The words are a stranger's, so their length is bounded here.
    super(code.slice(0, 64), message.slice(0, 2000));
    this.status = status;
    this.retryAfterMs = details.retryAfterMs;
    this.reason = details.reason;
  }

  override get transient(): boolean {
    return this.status === 408 || this.status === 429 || this.status >= 500;
  }
}

/** No answer came. The server may have acted on the request all the same. */
export class UnreachableError extends AgoraError {
  override name = "UnreachableError";

  constructor(message: string, options?: ErrorOptions) {
    super("unreachable", message, options);
  }

  override get transient(): boolean {
    return true;
  }
}

/** The answer is not in the protocol's form (`garbled`), or fails the check that `code` names. */
export class BadAnswerError extends AgoraError {
  override name = "BadAnswerError";
}

export function garbled(problem: string): BadAnswerError {
  return new BadAnswerError("garbled", `the answer is not in the protocol's form: ${problem}`);
}

/** Runs checks on an answer. What they find is the server's fault, and not the caller's. */
export async function checkAnswer<T>(check: () => T | Promise<T>): Promise<T> {
  try {
    return await check();
  } catch (error) {
    if (!(error instanceof InvalidError)) throw error;
    throw new BadAnswerError(error.code, `the answer does not verify: ${error.message}`);
  }
}

/** Somebody's text, made short and harmless enough for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}
