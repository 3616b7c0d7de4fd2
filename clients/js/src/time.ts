// Times as records write them. `Date.parse` takes far more, and keeps only milliseconds.

const RFC_3339 =
  /^(\d{4}-\d\d-\d\d)T((?:[01]\d|2[0-3]):[0-5]\d):([0-5]\d|60)(?:\.(\d+))?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)$/i;
/** The relay reads every later time, in the last days of the year 9999, as this one. */
const END_OF_TIME = 253_402_207_200_999_999_999n;

/** Nanoseconds since 1970. A leap second counts as the one before it. */
export function parseTime(text: unknown): bigint | undefined {
  const parts = typeof text === "string" && RFC_3339.exec(text);
  if (!parts) return undefined;
  const [, day = "", minute, second, fraction = "", zone = ""] = parts;
  // A day that its month lacks is either refused or carried over, depending on the engine.
  if (new Date(day).getUTCDate() !== Number(day.slice(-2))) return undefined;
  const ms = Date.parse(`${day}T${minute}:${second === "60" ? 59 : second}${zone.toUpperCase()}`);
  const time = BigInt(ms) * 1_000_000n + BigInt(fraction.slice(0, 9).padEnd(9, "0"));
  return time < END_OF_TIME ? time : END_OF_TIME;
}

/** As {@link parseTime}, for a text that has passed it. */
export function instant(text: string): bigint {
  return parseTime(text) as bigint;
}
