// Makes dist/, which `cargo build` puts into the binary. With `--check`, it only compares.

import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { gzipSync } from "node:zlib";
import { parse } from "acorn";
import { simple as walk } from "acorn-walk";
import { buildSync } from "esbuild";
import { minify } from "terser";

const MOST_COMMENTS_BYTES = 30_000;
const DIST = join(import.meta.dirname, "dist");
const CREDITS =
  "/*! Agora (MIT OR Apache-2.0), @scure/base (MIT, Paul Miller), " +
  "eventsource-parser (MIT, Espen Hovlandsdal), canonicalize (Apache-2.0) */";

function bundle(entry, options) {
  const { outputFiles } = buildSync({
    absWorkingDir: import.meta.dirname,
    entryPoints: [`src/${entry}`],
    bundle: true,
    minify: true,
    write: false,
    legalComments: "none",
    ...options,
  });
  return outputFiles[0].text;
}

/** Bundlers keep every method of a class. Those that nothing calls are cut, with what they need. */
async function shrunk(script) {
  const [named, methods] = [new Set(["constructor"]), []];
  walk(parse(script, { ecmaVersion: "latest" }), {
    CallExpression: ({ callee }) => named.add(callee.property?.name),
    MethodDefinition: (method) => method.kind === "method" && methods.push(method),
  });
  // The browser calls an element's callbacks.
  const unused = methods.filter(
    ({ key }) => key.type === "Identifier" && !named.has(key.name) && !/Callback$/.test(key.name),
  );
  const rest = unused.reduceRight(
    (text, { start, end }) => text.slice(0, start) + text.slice(end),
    script,
  );
  const { code } = await minify(rest, { ecma: 2022, compress: { passes: 3 } });
  return rest === script ? code : shrunk(code);
}

const source = (name) => readFileSync(join(import.meta.dirname, "src", name), "utf8");
const define = { COMMENTS_CSS: JSON.stringify(bundle("comments/main.css")) };
const files = {
  "index.html": source("console/index.html"),
  "console/icon.svg": source("console/icon.svg"),
  "console/main.css": bundle("console/main.css"),
  "console/main.js": bundle("console/main.js", { format: "esm", banner: { js: CREDITS } }),
  // A classic script needs no CORS, and so loads on any site.
  "comments.js": `${CREDITS}\n${await shrunk(bundle("comments/main.js", { format: "iife", define }))}\n`,
};

const weight = gzipSync(files["comments.js"]).length;
console.log(`comments.js is ${weight} bytes gzipped`);
if (weight > MOST_COMMENTS_BYTES) throw new Error(`its limit is ${MOST_COMMENTS_BYTES}`);

if (process.argv.includes("--check")) {
  const held = new Map(
    readdirSync(DIST, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))
      .map((path) => [relative(DIST, path), readFileSync(path, "utf8")]),
  );
  const names = new Set([...held.keys(), ...Object.keys(files)]);
  const stale = [...names].filter((name) => held.get(name) !== files[name]);
  if (stale.length) {
    console.error(
      `${stale.join(", ")}: not what the source makes. In clients/console: npm run build`,
    );
    process.exitCode = 1;
  }
} else {
  rmSync(DIST, { recursive: true, force: true });
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(DIST, name)), { recursive: true });
    writeFileSync(join(DIST, name), text);
  }
}
