// The console's addresses. They are all fragments, which works under any path prefix, and their
// values are in a query, which no browser rewrites.

/** @typedef {Record<string, string | boolean | string[] | null | undefined>} Query */

/**
 * @param {string} view
 * @param {Query} query What is unset or empty is left out.
 */
export function to(view, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value].flat().flatMap((one) => (one ? [[name, String(one)]] : [])),
  );
  return `#/${view}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}
