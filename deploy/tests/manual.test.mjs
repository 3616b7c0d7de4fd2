// The manual's commands, settings, names and links, read from its Markdown and held against the binary.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { startMatrixRelay } from "../../clients/console/tests/support/homeserver.js";
import {
  AGORA,
  Author,
  PATIENCE_MS,
  ROOT,
  Relay,
  folderWith,
} from "../../clients/console/tests/support/relay.js";
import { certificate, load, replaced } from "./support.mjs";

/** Every shell example runs, but for those that need a homeserver, root, a container or a build. */
const NEEDS_MORE =
  /\b(sudo|systemctl|docker|npm|matrix|cargo (?!run))\b|\b(evidence|target|deploy)\/|\.ci\//;
const NEEDS_A_HOMESERVER = /^docs\/matrix/;

/**
 * A page's examples run in order, in one shell and one folder, beside a relay. This is what its
 * prose adds: what is `given` before them, how to `fill` their blanks, and what the page `prints`.
 * If it is `configured`, the relay starts again with each TOML example. If it is `exact`, its blocks
 * of text are printed as they stand.
 */
const PAGES = {
  "README.md": { prints: "Rain until noon", exact: true },
  "docs/api.md": { prints: '"records":.*Rain until noon' },
  "docs/clients.md": {
    given: "OLD=$AGORA_RELAY NEW=$AGORA_RELAY; ln -s agora-data old; ln -s agora-data new",
    prints: "But out of date",
  },
  "docs/logs.md": {
    given: `agora key new --out me.pem
      RELAY_KEY=$(curl -s $AGORA_RELAY/v1/agora/status | grep -oP '"relay_key":"\\K\\w+')`,
    prints: "1 served",
  },
  "docs/node.md": {
    given: "agora key new --out participant.pem",
    configured: true,
    prints: "1 new",
  },
  "docs/operating.md": {
    given: `SPAMMER=$(agora key new --out moderator.pem)
      id=$(agora publish t --key moderator.pem --text a)
      touch next.toml
      OTHER=$AGORA_RELAY; ln -s agora-data/operator.token other.token`,
    fill: { " ID ": ' "$id" ' },
    prints: "0 problems",
  },
  "docs/recipes.md": {
    fill: { "'cat >>urgent.jsonl'": "cat" },
    prints: '"The cellar is flooding"',
  },
  "docs/peers.md": { given: "PEER=$AGORA_RELAY", prints: "0 pulled" },
  "docs/records.md": { given: "agora key new" },
  "docs/router-calls.md": { prints: "RAIN UNTIL NOON" },
  "docs/router.md": { prints: "alice: Hi" },
  "docs/scoped-claims.md": {
    fill: {
      "did:key:z6Mk…": "$(agora key show council.pem | cut -d: -f2-)",
      "2026-04-11T09:00:00Z": "$(date -u +%FT%TZ)",
    },
    configured: true,
  },
  "docs/selecting.md": { prints: "tags warning" },
  "docs/spreadsheets.md": {
    given: `agora key new --out me.pem
      sed -n '/^station,/,/^troms/p' '${join(ROOT, "docs/spreadsheets.md")}' >readings.csv`,
    prints: "3 new",
  },
  "docs/vault-passports.md": {
    given: "echo Private notes >notes.txt",
    fill: { '"participant:did:key:z6Mk…"': '"$(agora key show issuer.pem)"' },
    configured: true,
    prints: "Private notes",
  },
  "docs/vault.md": {
    given: "echo Private notes >notes.txt; ln -s agora-data data",
    prints: "Private notes",
  },
};

const someone = new Author();
const PLACEHOLDERS = { AGENT: "bob", ID: `sha256:${"A".repeat(43)}`, NAME: "bob", SHELL: "bash" };
const FENCED = /^ *```(.*)\n([^]*?)^ *```/gm;

function read(name) {
  const text = readFileSync(join(ROOT, name), "utf8");
  const blocks = [...text.matchAll(FENCED)].map(([, language, code]) => ({ language, code }));
  const prose = text.replace(FENCED, "");
  const spans = [...prose.matchAll(/`([^`]+)`/g)].map(([, code]) => code.replace(/\s+/g, " "));
  return { blocks, spans, prose };
}

/** The arguments of each `agora` in `code`, up to a pipe, a redirection or a comment. */
function commandLines(code) {
  const command = /(?:^ *|[|;&(] *|=\S+ |sudo (?:-u \w+ )?)agora (.*)|run --rm relay (.*)/gm;
  return [...code.replaceAll("\\\n", " ").matchAll(command)].map((match) => {
    const words = (match[1] ?? match[2]).match(/"[^"]*"|'[^']*'|\S+/g);
    const end = words.findIndex((word) => /^(\d?>|[<|&;#])/.test(word));
    return words
      .slice(0, end < 0 ? undefined : end)
      .map((word) => word.replace(/^["'[]|["'\]]$|(,\.\.\.|…)$/g, ""))
      .map((word) => PLACEHOLDERS[word] ?? word);
  });
}

/** Why `agora` refuses these arguments, if it does. A bad log level stops it just after parsing. */
function usageError(args) {
  const options = { cwd: folderWith(), env: {}, encoding: "utf8" };
  const { status, stderr } = spawnSync(AGORA, ["--log=none", ...args], options);
  return status === 0 || stderr.includes("cannot use --log") ? undefined : stderr;
}

async function unusedAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

async function runExamples(blocks, { given = "", fill = {}, configured, prints, exact }) {
  const steps = blocks.map(({ language, code }) => {
    if (language === "sh") return code;
    return language === "toml" && configured ? `cat >page.toml <<END\n${code}END\nstart_relay` : "";
  });
  const address = await unusedAddress();
  const examples = replaced(steps.join("\n"), fill)
    .replace(/127\.0\.0\.1:(?!4799[12])\d+/g, "127.0.0.1:0")
    .replaceAll("127.0.0.1:47991", address)
    .replaceAll("127.0.0.1:47992", await unusedAddress());
  const script = ['. "$0"', "start_relay", given, examples, prints && `wait_for '${prints}'`];

  const cwd = folderWith({ "page.toml": "" });
  const env = { PATH: process.env.PATH, HOME: cwd, AGORA, AGORA_LISTEN: address };
  const shell = spawn("bash", ["-c", script.join("\n"), join(import.meta.dirname, "manual.sh")], {
    cwd,
    env: { ...env, AGORA_RELAY: `http://${address}` },
    stdio: "ignore",
    timeout: PATIENCE_MS,
  });
  const [status] = await once(shell, "exit");
  const printed = readFileSync(join(cwd, "printed"), "utf8");
  assert.equal(status, 0, printed);
  for (const { language, code } of exact ? blocks : []) {
    if (language === "text") assert.ok(printed.includes(code), `${code}is not in:\n${printed}`);
  }
}

function checkSettings(code) {
  const { cert, key } = certificate();
  const contents = { certificate: cert, ca: cert, tls_key: key, key: readFileSync(someone.key) };
  const files = [...code.matchAll(/(\w+)_file = "(.+?)"/g)].map(([, setting, name]) => [
    name,
    Object.entries(contents).find(([kind]) => setting.endsWith(kind))?.[1] ?? "token",
  ]);
  const config = code.replaceAll("z6Mk…", someone.id.split(":").at(-1));
  const variables = /^ *(backend|matrix_homeserver_url)/m.test(code)
    ? {}
    : { AGORA_BACKEND: "local-sqlite" };
  load(config, Object.fromEntries(files), variables);
}

const markdownIn = (folder) =>
  readdirSync(join(ROOT, folder))
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name));

// The changelog also names what is gone.
const manual = [...markdownIn("."), ...markdownIn("docs")].filter(
  (name) => name !== "CHANGELOG.md",
);

/** As GitHub makes them of headings. */
const anchorsOf = (name) =>
  [...read(name).prose.matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link leads to a file, and to a heading in it", () => {
  const pages = [".", "docs", "clients/js", "clients/python"].flatMap(markdownIn);
  const dead = pages.flatMap((page) =>
    [...read(page).prose.matchAll(/]\((?!\w+:)([^)#]*)#?([^)]*)\)/g)]
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  assert.deepEqual(dead, []);
});

test("the manual names every key, and the last word of every route", async (t) => {
  const keys = JSON.stringify(load('backend = "local-sqlite"')).match(/\w+(?=":)/g);
  const { url } = await Relay.start(t);
  const { paths } = await (await fetch(`${url}v1/openapi.json`)).json();
  const routes = Object.keys(paths).map((path) =>
    path.split("/").findLast((part) => /^\w/.test(part)),
  );
  const code = manual
    .map(read)
    .flatMap(({ blocks, spans }) => [...spans, ...blocks.map((one) => one.code)]);
  const words = new Set(
    code.flatMap((text) => [/[\w.-]+/g, /\w+/g].flatMap((word) => text.match(word))),
  );
  const names = [...keys, ...routes];
  assert.deepEqual(
    names.filter((name) => !words.has(name)),
    [],
  );
});

test("the manual lists every metric of a Matrix relay and of a mirror", async (t) => {
  const relay = await startMatrixRelay(t, []);
  const mirror = await Relay.start(t, `role = "cache"\nupstream_url = "${relay.url}"`);
  const scrapes = [relay, mirror].map(async ({ url }) => (await fetch(`${url}metrics`)).text());
  const types = [...(await Promise.all(scrapes)).join("").matchAll(/^# TYPE agora_(\w+) (\w+)/gm)];
  const names = types.map(([, name, type]) => (type === "counter" ? `${name}_total` : name));
  const { spans } = read("docs/monitoring.md");
  assert.ok(names.includes("mirror_topics") && names.includes("matrix_rooms_complete"));
  assert.deepEqual(
    names.filter((name) => !spans.includes(name)),
    [],
  );
});

for (const name of manual) {
  const { blocks, spans } = read(name);
  const inLanguage = (wanted) => blocks.filter(({ language }) => language === wanted);
  const notRun = inLanguage("sh").filter(
    ({ code }) => NEEDS_A_HOMESERVER.test(name) || NEEDS_MORE.test(code),
  );

  if (name in PAGES || notRun.length < inLanguage("sh").length) {
    const toRun = blocks.filter((block) => !notRun.includes(block));
    test(`${name}: the examples run`, () => runExamples(toRun, PAGES[name] ?? {}));
  }

  const whole = notRun.flatMap(({ code }) => commandLines(code));
  const mentioned = spans.flatMap(commandLines);
  if (whole.length + mentioned.length > 0) {
    test(`${name}: ${whole.length + mentioned.length} other commands parse`, () => {
      // A sentence may name a command without all that it requires.
      const errors = [
        ...whole.map(usageError),
        ...mentioned.map(usageError).filter((error) => !/^error: .*require/.test(error)),
      ];
      assert.deepEqual(errors.filter(Boolean), []);
    });
  }

  for (const [index, { code }] of inLanguage("toml").entries()) {
    test(`${name}: TOML example ${index + 1} loads`, () => checkSettings(code));
  }
}
