// Figures, identifiers and messages, as people read them.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${number(value / 1024 ** power)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["year", 31_557_600],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

/**
 * @param {number} seconds
 * @returns {[Intl.RelativeTimeFormatUnit, number]}
 */
const unitFor = (seconds) => UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];

/** @param {number} seconds */
export function duration(seconds) {
  const [unit, size] = unitFor(seconds);
  return count(seconds / size, unit);
}

const RELATIVE = new Intl.RelativeTimeFormat("en");

/** @param {string} time */
export function ago(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  // RFC 3339 has times that `Date` lacks, such as a leap second.
  if (Number.isNaN(seconds)) return time;
  if (Math.abs(seconds) < 60) return "just now";
  const [unit, size] = unitFor(seconds);
  return RELATIVE.format(Math.trunc(seconds / size), unit);
}

/** @param {string} id */
export const shortId = (id) => `${id.replace("sha256:", "").slice(0, 10)}…`;

/** @param {string} author */
export const shortAuthor = (author) =>
  `${author.replace(/^.*:/, "").slice(0, 4)}…${author.slice(-8)}`;

const CHARACTERS = new Intl.Segmenter();

/**
 * At most `most` UTF-16 units of `text`, ending between two characters as a reader sees them.
 * @param {string} text
 * @param {number} most
 */
export const cut = (text, most) =>
  text.length > most ? `${text.slice(0, CHARACTERS.segment(text).containing(most)?.index)}…` : text;

/**
 * For a stranger's words that must be part of a plain string.
 * @param {string} text
 */
export const undirected = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "");

/** @param {string} message One of the relay's. Its first word may be the name of a setting. */
export const sentence = (message) =>
  undirected(message)
    .replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase())
    .replace(/\.?$/, ".");
