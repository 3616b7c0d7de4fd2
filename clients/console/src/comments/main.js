// <agora-comments>: a live, signed comment section about the page that it is on.

import { Client, comment } from "agora-relay";
import { composer } from "../records/editor.js";
import { CAN_SIGN, identity } from "../records/identity.js";
import { keyPanel } from "../records/key-panel.js";
import { RecordList } from "../records/list.js";
import { explain, keepTimesTrue } from "../ui/controls.js";
import { h } from "../ui/dom.js";

/** A sheet made by script passes any Content-Security-Policy. `build.js` fills in its text. */
const styles = new CSSStyleSheet();
styles.replaceSync(COMMENTS_CSS);

/** The relay that served this script, with any prefix that a proxy gave it. */
const OWN_RELAY = document.currentScript?.getAttribute("src")?.replace(/comments\.js(\?.*)?$/, "");

/** The query is left out, since it can hold tracking codes and secrets, and comments are public. */
function pageUrl() {
  const canonical = document.querySelector('link[rel="canonical"]');
  return canonical instanceof HTMLLinkElement && canonical.href
    ? canonical.href
    : location.origin + location.pathname;
}

/** @param {{ relay: string, topic: string, url: string }} where */
function section({ relay, topic, url }) {
  const consoleUrl = new URL(relay.replace(/\/?$/, "/"), document.baseURI).href;
  const client = new Client(consoleUrl, { attempts: 1, verify: CAN_SIGN });
  const list = new RecordList(client, {
    selection: { topic, about: { kind: "url", id: url } },
    threaded: true,
    setting: { consoleUrl },
    noun: "comment",
    whyEmpty: async () => "No comments to show. Write one.",
  });
  const members = { "record/about": [{ "resource/kind": "url", "resource/id": url }] };
  const writer = composer({
    client,
    label: "Your comment",
    verb: "Post",
    draft: (value) => comment(topic, value("body"), members),
    sent: (record) => list.feed.take([record]),
  });
  const key = keyPanel();
  const elements = [
    writer.element,
    CAN_SIGN && h("details", {}, h("summary", {}, "Your key"), key.element),
    h("div", { class: "row" }, list.state, list.pauseButton),
    list.element,
  ];
  return { elements, parts: [writer, key, list] };
}

class AgoraComments extends HTMLElement {
  static observedAttributes = ["relay", "topic", "url"];
  #root = this.attachShadow({ mode: "open" });
  /** @type {AbortController | undefined} Set while it is in a page. */
  #shown;

  connectedCallback() {
    this.#shown?.abort();
    const { signal } = (this.#shown = new AbortController());
    const frame = h("section", { class: "stack", "aria-label": "Comments", lang: "en" });
    this.#root.adoptedStyleSheets = [styles];
    this.#root.replaceChildren(frame, h("div", { id: "toast", class: "toast", role: "status" }));
    try {
      const [relay, topic] = [this.getAttribute("relay") ?? OWN_RELAY, this.getAttribute("topic")];
      if (!topic || !relay)
        throw new Error(`<agora-comments> needs a ${topic ? "relay" : "topic"}`);
      const { elements, parts } = section({
        relay,
        topic: topic.normalize(),
        url: this.getAttribute("url") || pageUrl(),
      });
      frame.append(...elements.filter((element) => element !== false));
      for (const part of parts) part.run(signal);
      keepTimesTrue(this.#root, signal);
    } catch (error) {
      frame.append(h("p", { class: "problem" }, explain(error)));
    }
  }

  disconnectedCallback() {
    this.#shown?.abort();
    this.#shown = undefined;
  }

  /** @type {(name: string, before: string | null, now: string | null) => void} */
  attributeChangedCallback(_, before, now) {
    if (this.#shown && before !== now) this.connectedCallback();
  }
}

if (!customElements.get("agora-comments")) {
  void identity.load();
  customElements.define("agora-comments", AgoraComments);
}
