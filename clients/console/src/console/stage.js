// Showing the view that the address names. Back and Forward find a view as it was left.

import { control, fill, focusIn } from "../ui/dom.js";

/** @import { Child } from "../ui/dom.js" */

/**
 * @typedef {object} Scene
 * @property {Child[]} children
 * @property {{ run(signal: AbortSignal): void }[]} [parts] Each is run whenever the scene comes on
 * show, and its signal aborts when the reader leaves.
 * @property {boolean} [isFleeting] It is made anew when the reader returns.
 *
 * @typedef {(query: URLSearchParams) => Promise<Scene>} View
 * @typedef {{ scene: Scene, top: number, focused?: HTMLElement }} Visit
 */

const MOST_KEPT = 8;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** @type {Map<number, Visit>} By the number of their entries in the history, the last used last. */
const visits = new Map();
/** @type {{ entry: number, name: string, visit: Visit } | undefined} */
let onShow;
let showing = new AbortController();
/** @type {(name: string, query: URLSearchParams) => Promise<Scene>} */
let compose;

export function whereabouts() {
  const [, name = "", query] = /^#?\/*([^?]*)(.*)$/s.exec(location.hash) ?? [];
  return { name, query: new URLSearchParams(query) };
}

/**
 * Shows `address`, afresh if it is the one on show.
 * @param {string} address
 */
export function go(address = location.hash) {
  if (address !== location.hash) return void (location.hash = address);
  visits.delete(history.state);
  void show();
}

/** For when the reader's rights change, which no view outlasts. */
export function startOver() {
  visits.clear();
  fill(main);
  void show();
}

/** @param {typeof compose} composer */
export function openStage(composer) {
  compose = composer;
  history.scrollRestoration = "manual";
  addEventListener("hashchange", () => void show());
  return show();
}

async function show() {
  showing.abort();
  const { signal } = (showing = new AbortController());
  document.querySelector("dialog")?.close();
  if (history.state === null) history.replaceState(Math.random(), "");
  const [entry, { name, query }, before] = [history.state, whereabouts(), onShow];
  const focused = focusIn(main);
  if (before) Object.assign(before.visit, { top: scrollY, focused });

  const kept = visits.get(entry);
  main.ariaBusy = "true";
  const scene = kept && !kept.scene.isFleeting ? kept.scene : await compose(name, query);
  if (signal.aborted) return;
  const isSameEntry = before?.entry === entry;
  const visit = { top: isSameEntry ? scrollY : 0, ...kept, scene };
  visits.delete(entry);
  visits.set(entry, visit);
  for (const old of [...visits.keys()].slice(0, -MOST_KEPT)) visits.delete(old);
  onShow = { entry, name, visit };

  fill(main, ...scene.children);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent} · Agora`;
  scrollTo(0, visit.top);
  for (const part of scene.parts ?? []) part.run(signal);
  // Whoever changes a filter, or presses a button that redraws the view, stays on that control.
  const staysPut = isSameEntry || (before?.name === name && focused?.closest("form"));
  const heirs = [
    visit.focused,
    staysPut && control(main, focused?.dataset.key),
    main.querySelector("[autofocus]"),
    before && main,
  ];
  const heir = heirs.find((one) => one && one.isConnected);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
