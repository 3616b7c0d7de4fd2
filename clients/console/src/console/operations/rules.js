// The rules in force, which explain a refusal. They change only with the configuration.

import { h } from "../../ui/dom.js";
import { count, duration } from "../../ui/format.js";
import { facts, panel } from "../widgets.js";

/** @param {string[]} ids */
const identities = (ids) =>
  ids.length ? h("div", {}, ...ids.map((id) => h("p", {}, h("code", {}, id)))) : "none";

/** @param {AclRule} rule */
function accessRule({ topic, authors, kinds, schemas, read }) {
  const terms = [
    read === "token" ? "read with a token" : "read by anyone",
    authors && `written by ${count(authors.length, "listed author")}`,
    kinds && `kinds: ${kinds.join(", ") || "none"}`,
    schemas && `schemas: ${schemas.join(", ") || "none"}`,
  ];
  return h("p", {}, h("code", {}, topic), ` ${terms.filter(Boolean).join("; ")}`);
}

/** @param {Rules} rules */
export function rulesPanel({ topic_acl, authority_roots, strict_gates, client_auth }) {
  const access = topic_acl.rules.map(accessRule);
  return panel(
    "Rules in force",
    facts([
      ["Client token", client_auth.required ? "required" : "not required"],
      ["Topic rules", access.length ? h("div", {}, ...access) : "none"],
      ["Moderators", identities(authority_roots.trusted_moderators)],
      ["Nym councils", identities(authority_roots.trusted_councils)],
      ["Vault issuers", identities(authority_roots.vault_issuers)],
      ["Blocked", count(topic_acl.blocked_authors.count, "author")],
      ["Revoked", count(authority_roots.revoked.count, "id")],
      ["Missing parents", strict_gates.strict_parent_refs ? "refused" : "flagged"],
      ["Clock skew", `up to ${duration(strict_gates.clock_skew_secs)}`],
      ["Scoped claims", strict_gates.scoped_claims ? "on" : "off"],
    ]),
  );
}
