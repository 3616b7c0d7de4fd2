// The operator's page: what needs attention and the means to mend it, then the figures.

import { bytes, count, duration } from "../../ui/format.js";
import { session } from "../session.js";
import { code, facts, panel, polled } from "../widgets.js";
import { attentionSection } from "./attention.js";
import { ingestPanels, levelPanels } from "./figures.js";
import { operationsScene } from "./frame.js";
import { matrixOverview, missingRecords, troubledRooms } from "./matrix.js";
import { peersSection } from "./peers.js";
import { stuckPublications } from "./publications.js";
import { rulesPanel } from "./rules.js";
import { witnessesSection } from "./witnesses.js";

/** @param {Status} status */
const settingsOf = (status) => ({
  rules: status.operator_visibility,
  id: status.relay_id,
  key: status.relay_key,
  vkey: status.witness_vkey,
  role: `${status.role}, on ${status.backend}`,
  version: status.version,
  age: status.uptime_secs < 60 ? "under a minute" : duration(status.uptime_secs),
  vault: `${bytes(status.vault.bytes)} in ${count(status.vault.entries, "artifact")}`,
  passport: status.passport.state,
});

/** @param {ReturnType<typeof settingsOf>} settings */
const settingsPanels = ({ rules, id, key, vkey, role, version, age, vault, passport }) => [
  panel(
    "Relay",
    facts([
      ["Id", id],
      ["Key", code(key)],
      ["Witness key", code(vkey)],
      ["Role", role],
      ["Version", version],
      ["Running for", age],
      ["Vault", vault],
      ["Node passport", passport !== "standalone" && passport],
    ]),
  ),
  rulesPanel(rules),
];

/** @type {import("../stage.js").View} */
export async function healthView() {
  void session.refresh();
  return operationsScene("The charts begin when you sign in, and cover ten minutes.", [
    attentionSection(),
    troubledRooms(),
    missingRecords(),
    stuckPublications(),
    peersSection(),
    witnessesSection(),
    polled((status) => status, ingestPanels, "ingest"),
    polled((status) => status, levelPanels, "levels"),
    matrixOverview(),
    polled(settingsOf, settingsPanels, "pair"),
  ]);
}
