// Submitting records, in batches that fit themselves to the link and to a proxy's limits.

import { InvalidError, RefusedError, garbled } from "../errors.js";
import { fetchText, isTransient, readJson, refusalOf, retrying } from "../http.js";
import { isObject, jcs } from "../json/value.js";
import { membersOf } from "../record/envelope.js";
import type { CallOptions, Relay } from "./relay.js";

/** A record that the relay has on disk. */
export interface Receipt {
  id: string;
  /** False if the relay had it before, if only from an attempt whose answer was lost. */
  isNew: boolean;
}

/** An `InvalidError` is for what could not even be sent, such as a text that is cut short. */
export type Outcome = Receipt | RefusedError | InvalidError;

interface Line {
  text: string;
  id?: unknown;
  outcome?: Outcome;
}

const MOST_LINES = 500;
const MOST_CHARACTERS = 512 << 10;

/** One outcome for each record. Every attempt sends the same bytes. */
export async function submit(
  relay: Relay,
  records: (object | string)[],
  options: CallOptions,
): Promise<Outcome[]> {
  const lines = records.map(lineOf);
  let [room, ceiling] = [MOST_CHARACTERS, MOST_CHARACTERS];

  /** Sends leading `waiting` lines, and throws if any of those is worth sending again. */
  const attempt = async (waiting: Line[]): Promise<void> => {
    const batch = leading(waiting, room);
    const body = batch.map((line) => line.text).join("\n");
    try {
      const request = relay.request({ path: "records", method: "POST", body });
      noteOutcomes(batch, await fetchText(request, options));
      room = Math.min(room * 2, ceiling);
    } catch (error) {
      const status = error instanceof RefusedError ? error.status : undefined;
      // A proxy that gives up on an upload may say so, blame the relay, or just hang up.
      if (status !== 429 && status !== 503) room = body.length / 2;
      if (status !== 413) throw error;
      if (batch.length > 1) {
        ceiling = room;
        return attempt(waiting);
      }
      for (const line of batch) line.outcome = error as RefusedError;
      return;
    }
    const busy = batch.find((line) => isTransient(line.outcome));
    if (busy) throw busy.outcome;
  };

  const isWaiting = ({ outcome }: Line) => !outcome || isTransient(outcome);
  for (let start = 0; start < lines.length; start += MOST_LINES) {
    const waiting = () => lines.slice(start, start + MOST_LINES).filter(isWaiting);
    while (waiting().length) await retrying(() => attempt(waiting()), options);
  }
  return lines.map((line) => line.outcome as Outcome);
}

function lineOf(record: object | string): Line {
  try {
    const members = membersOf(record);
    if (members.signature) return { text: jcs(members), id: members["record/id"] };
    throw new InvalidError("invalid_envelope", "signature is missing; sign the draft first");
  } catch (error) {
    if (!(error instanceof InvalidError)) throw error;
    return { text: "", outcome: error };
  }
}

/** The lines that fit `room`: one at least. */
function leading(lines: Line[], room: number): Line[] {
  const tooFar = lines.findIndex((line) => (room -= line.text.length + 1) < 0);
  return tooFar < 0 ? lines : lines.slice(0, Math.max(tooFar, 1));
}

function noteOutcomes(batch: Line[], answer: string): void {
  const outcomes = answer.trim().split("\n");
  if (outcomes.length !== batch.length) throw garbled("it has not one outcome for each record");
  for (const [index, line] of batch.entries()) {
    const outcome = readJson(outcomes[index] as string);
    if (!isObject(outcome)) throw garbled("an outcome is not an object");
    const { status, "record/id": id } = outcome;
    const isStored = (status === 200 || status === 201) && typeof id === "string" && id === line.id;
    line.outcome = isStored ? { id, isNew: status === 201 } : refusalOf(Number(status), outcome);
    if (!line.outcome) throw garbled("an outcome has neither the record's id nor an error");
  }
}
