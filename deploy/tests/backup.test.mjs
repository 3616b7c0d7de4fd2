// The units of the nightly backup, against systemd's tools and the real binary.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { AGORA, Relay, folderWith } from "../../clients/console/tests/support/relay.js";
import { deployed, replaced, run } from "./support.mjs";

const service = replaced(deployed("agora-backup.service"), { "/usr/bin/agora": AGORA });

test("systemd accepts the timer and its service, and rates the service as confined", () => {
  const timer = deployed("agora-backup.timer");
  const folder = folderWith({ "agora-backup.service": service, "agora-backup.timer": timer });
  const files = readdirSync(folder).map((name) => join(folder, name));
  const said = run("systemd-analyze", "verify", "--man=no", ...files);
  assert.doesNotMatch(said.replace(/.*world-inaccessible.*/g, ""), /agora/);
  run("systemd-analyze", "security", "--offline=true", "--threshold=15", files[0]);
});

test("the service's command keeps the newest backups of the configured relay", async (t) => {
  const relay = await Relay.start(t, "");
  const folder = folderWith({ "agora.toml": `data_dir = '${relay.folder}/agora-data'` });
  const variables = replaced(service.match(/^Environment=(.*)/m)[1], {
    "/etc/agora/": "",
    "/var/backups/agora": "backups",
    "=7": "=2",
  });
  const script = `export ${variables}; ${service.match(/^ExecStart=(.*)/m)[1]}`;
  for (let night = 0; night < 3; night++) execFileSync("sh", ["-c", script], { cwd: folder });
  assert.equal(readdirSync(join(folder, "backups")).length, 2);
});
