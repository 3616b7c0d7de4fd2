// The console's own addresses. They are all fragments, which works under any path prefix, and
// their values are in a query, which no browser rewrites.

/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */

/**
 * `?a=1&b=2`, leaving out what is unset or empty.
 * @param {Query} query
 */
export function search(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value].flat().flatMap((one) => (one ? [[name, String(one)]] : [])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * @param {string} view
 * @param {Query} query
 */
export const to = (view, query = {}) => `#/${view}${search(query)}`;

export function whereabouts() {
  const { pathname, searchParams } = new URL(`view:/${location.hash.replace(/^#\/*/, "")}`);
  return { view: pathname.slice(1), query: searchParams };
}

/**
 * Shows `address`, afresh if it is the one on show.
 * @param {string} address
 */
export function go(address = location.hash) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
