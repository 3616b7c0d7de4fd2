// How to publish, for a relay or a topic that has nothing yet.

import { RELAY } from "../api.js";
import { h } from "../dom.js";
import { session } from "../session.js";
import { codeBlock } from "../widgets.js";

const DEFAULT_RELAY = "http://127.0.0.1:47991/";

/**
 * A topic key comes from a link that anyone can write, and must not become a command.
 * @param {string} word
 */
const quoted = (word) => (/^\w[\w./:-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/**
 * @param {string} title
 * @param {string} topic
 */
export function firstSteps(title, topic) {
  const options = [
    `--key author.pem --text "Hello, Agora"`,
    RELAY.href !== DEFAULT_RELAY && `--relay ${quoted(RELAY.href)}`,
    session.rights === "client" && "--token-file client.token",
  ]
    .filter(Boolean)
    .join(" ");
  const words = topic.startsWith("-")
    ? `${options} -- ${quoted(topic)}`
    : `${quoted(topic)} ${options}`;
  return h(
    "section",
    { class: "panel welcome" },
    h("h2", {}, title),
    h(
      "p",
      { class: "muted" },
      "Make a key, then sign and publish a record. It will appear here by itself.",
    ),
    codeBlock(`agora key new --out author.pem\nagora publish ${words}`, "the commands"),
  );
}
