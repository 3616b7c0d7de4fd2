// How to publish from a terminal, for a relay or a topic that has nothing yet.

import { h } from "../../ui/dom.js";
import { RELAY, session } from "../session.js";
import { codeBlock, remark } from "../widgets.js";

const DEFAULT_RELAY = "http://127.0.0.1:47991/";

/**
 * A topic key comes from a link that anyone can write, and must not become a command.
 * @param {string} word
 */
const quoted = (word) => (/^\w[\w./:-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** @param {string} topic */
export function firstSteps(topic) {
  const options = [
    `--key author.pem --text "Hello, Agora"`,
    RELAY.href !== DEFAULT_RELAY && `--relay ${quoted(RELAY.href)}`,
    session.token && !session.isOperator && "--token-file client.token",
  ]
    .filter(Boolean)
    .join(" ");
  const words = topic.startsWith("-")
    ? `${options} -- ${quoted(topic)}`
    : `${quoted(topic)} ${options}`;
  return h(
    "div",
    { class: "stack tight steps" },
    remark("A program or a terminal can publish too. The record will appear here by itself."),
    codeBlock(`agora key new --out author.pem\nagora publish ${words}`, "the commands"),
  );
}
