// The unit, the configurations, the alert rules and the package, against the real tools and binary.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { startMatrixRelay } from "../../clients/console/tests/support/homeserver.js";
import {
  AGORA,
  Author,
  ROOT,
  Relay,
  comment,
  folderWith,
} from "../../clients/console/tests/support/relay.js";
import { certificate, deployed, load, replaced, run } from "./support.mjs";

const EXAMPLE = /^# Example.*\n(# .*\n)*(#\S.*\n)+/gm;
const uncommented = (text) => text.replace(/^#(?=[a-z[])/gm, "");

test("the annotated configuration loads, and its defaults are the relay's", () => {
  const config = deployed("agora.toml");
  assert.deepEqual(load(uncommented(config.replace(EXAMPLE, ""))), load(config));
});

test("it shows every key, and its examples load for a mirror and for Matrix", () => {
  const { cert, key } = certificate();
  const files = {
    "fullchain.pem": cert,
    "ca.pem": cert,
    "privkey.pem": key,
    "signer.pem": readFileSync(new Author().key),
    "matrix.token": "token",
    "upstream.token": "token",
    "schemas/reading.v1.json": "{}",
  };
  const config = replaced(uncommented(deployed("agora.toml")), { "/var/lib/agora/": "" });
  const mirror = load(config, files, { AGORA_ROLE: "cache" });
  const matrix = load(config.replace(/^upstream_url.*/m, ""), files, { AGORA_BACKEND: "matrix" });
  assert.equal(matrix.backend, "matrix");
  const keys = (table) =>
    Object.entries(table).flatMap(([name, value]) =>
      value?.constructor === Object ? keys(value) : name,
    );
  const isShown = (name) => new RegExp(`^${name} = |\\b${name}]]$`, "m").test(config);
  assert.deepEqual(
    keys(mirror).filter((name) => !isShown(name)),
    [],
  );
});

test("the configuration for Compose loads", () => {
  const config = replaced(deployed("compose/agora.toml"), { "/var/lib/agora/": "" });
  const settings = load(config, { "matrix.token": "token" }, { AGORA_RELAY_DOMAIN: "example.org" });
  assert.equal(settings.backend, "matrix");
});

for (const name of ["agora.service", "agora-registry.service", "agora-router.service"]) {
  test(`systemd accepts ${name} without a warning, and rates it as confined`, () => {
    const unit = replaced(deployed(name), { "/usr/bin/agora": AGORA });
    const file = join(folderWith({ [name]: unit }), name);
    assert.doesNotMatch(
      run("systemd-analyze", "verify", "--man=no", file).replace(/.*world-inaccessible.*/g, ""),
      /agora/,
    );
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", file);
  });
}

test("the alert rules fire as meant, and use only metrics that a relay has", async (t) => {
  run("promtool", "test", "rules", join(ROOT, "deploy/prometheus/alerts.test.yml"));
  const relay = await startMatrixRelay(t, []);
  const mirror = await Relay.start(t, `role = "cache"\nupstream_url = "${relay.url}"`);
  await relay.publish(comment("t", "counted"));
  const scrapes = [relay, mirror].map(async ({ url }) => (await fetch(`${url}metrics`)).text());
  const served = (await Promise.all(scrapes)).join("\n").match(/^agora_\w+/gm);
  const used = deployed("prometheus/alerts.yml").match(/agora_\w+/g);
  assert.deepEqual(
    used.filter((name) => !served.includes(name)),
    [],
  );
});

test("the package holds a working binary, the unit, the configuration and completions", () => {
  const folder = folderWith();
  const deb = execFileSync(join(ROOT, "deploy/deb/build"), [AGORA, folder], {
    encoding: "utf8",
    // Compressing a debug binary would take longer than all the other tests.
    env: { ...process.env, DPKG_DEB_COMPRESSOR_TYPE: "none" },
  }).trim();
  run("dpkg-deb", "--raw-extract", deb, join(folder, "root"));
  const inside = (path) => join(folder, "root", path);
  const text = (path) => readFileSync(inside(path), "utf8");
  const [, binary] = text("lib/systemd/system/agora.service").match(/^ExecStart=(\S+)/m);
  const [, config] = text("lib/systemd/system/agora.service").match(/AGORA_CONFIG=(\S+)/);
  assert.match(
    run(inside(binary), "config", "check", "--config", inside(config)),
    /"\/var\/lib\/agora"/,
  );
  assert.equal(text("DEBIAN/conffiles"), `${config}\n`);
  assert.match(text("DEBIAN/control"), /^Depends: libc6 \(>= /m);
  assert.equal(statSync(inside(".")).mode & 0o777, 0o755);
  const complete = `. "$0"; COMP_WORDS=(agora pub) COMP_CWORD=1; _agora agora pub agora; echo $COMPREPLY`;
  assert.equal(
    run("bash", "-c", complete, inside("usr/share/bash-completion/completions/agora")),
    "publish\n",
  );
  assert.match(text("usr/share/zsh/vendor-completions/_agora"), /^#compdef agora/);
  assert.match(text("usr/share/fish/vendor_completions.d/agora.fish"), /^complete -c agora/m);
  assert.match(text("usr/share/doc/agora/LICENSE-APACHE"), /Apache License/);
  assert.match(text("lib/systemd/system/agora-backup.timer"), /^OnCalendar=/m);
  const manual = (name) => gunzipSync(readFileSync(inside(`usr/share/man/man1/${name}.1.gz`)));
  assert.match(String(manual("agora")), /agora\\-serve\(1\)/);
  assert.match(String(manual("agora-admin-token-create")), /allow/);
  const pages = readdirSync(inside("."), { recursive: true }).filter((one) => one.endsWith(".md"));
  const targets = pages.flatMap((page) =>
    [...text(page).matchAll(/]\((?!\w+:)([^)#]+)/g)].map(([, to]) => join(dirname(page), to)),
  );
  assert.ok(targets.includes("usr/share/doc/agora/deploy/agora.toml"));
  assert.deepEqual(
    targets.filter((target) => !existsSync(inside(target))),
    [],
  );
});
