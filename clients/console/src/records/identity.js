// The visitor's key. It is kept in this site's local storage, and is sent nowhere.

import { Key } from "agora-relay";

const KEY = "agora key";
const SAVED = "agora key saved";

/** It dispatches `change` when the key is another, here or in another tab. */
class Identity extends EventTarget {
  /** @type {Key | undefined} */
  key;
  /** Whether the key is known to be in a file too. */
  isSaved = false;

  constructor() {
    super();
    addEventListener("storage", () => void this.load());
  }

  async load() {
    try {
      const pem = localStorage.getItem(KEY);
      this.key = pem ? await Key.fromPem(pem) : undefined;
      this.isSaved = localStorage.getItem(SAVED) === this.key?.author;
    } catch {
      // Reading needs no key. Making one will say why this browser cannot.
      this.key = undefined;
    }
    this.dispatchEvent(new Event("change"));
  }

  /** The visitor's key, which is made now if there is none. */
  async ensure() {
    await this.load();
    return this.key ?? this.keep(await Key.generate());
  }

  /** @param {Key} key */
  async keep(key) {
    const pem = await key.toPem();
    try {
      localStorage.setItem(KEY, pem);
    } catch (cause) {
      throw new Error("this browser lets this site store nothing, so it cannot keep a key", {
        cause,
      });
    }
    await this.load();
    return key;
  }

  /** @param {Key} key */
  noteSaved(key) {
    localStorage.setItem(SAVED, key.author);
    return this.load();
  }

  forget() {
    localStorage.removeItem(KEY);
    localStorage.removeItem(SAVED);
    return this.load();
  }
}

export const identity = new Identity();

/** Browsers sign and verify only on HTTPS and on this machine. */
export const CAN_SIGN = isSecureContext;
export const CANNOT_SIGN =
  "This page is not on HTTPS, so the browser can neither check signatures nor make them.";
