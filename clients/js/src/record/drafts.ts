// Drafts of the kinds that Agora itself knows.

import { only } from "../json/value.js";
import type { AgoraRecord, Draft } from "./types.js";

/** A plain comment. `more` adds members, such as `record/parent`. */
export function comment(topic: string, text: string, more: Partial<Draft> = {}): Draft {
  return {
    "topic/key": topic,
    "record/kind": "comment",
    "content/schema": "plain-comment.v1",
    content: { body: text },
    ...more,
  };
}

/** What replaces `record`, with the same envelope but for its time. Text is a `body`. */
export function revision(record: AgoraRecord, content: object | string): Draft {
  return {
    ...only(record, "record/about", "record/parent", "record/policy", "record/tags", "record/lang"),
    "topic/key": record["topic/key"],
    "record/kind": record["record/kind"],
    "content/schema": record["content/schema"],
    "record/supersedes": record["record/id"],
    content: typeof content === "string" ? { body: content } : content,
  };
}

/** What takes back up to 256 of its author's records in `topic`. */
export function withdrawal(topic: string, ids: readonly string[], reason?: string): Draft {
  return {
    "topic/key": topic,
    "record/kind": "withdrawal",
    "content/schema": "record-withdrawal.v1",
    content: { records: ids, reason },
  };
}
