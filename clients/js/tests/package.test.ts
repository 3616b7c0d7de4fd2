// The package as a user gets it: packed, and installed outside the checkout.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { PACKAGE, Relay, folderWith, run } from "./support/agora.js";
import { Routers } from "./support/router.js";

const cwd = folderWith({ "package.json": '{ "type": "module" }' });
const installed = join(cwd, "node_modules/agora-relay");
// It was built for these tests, and other tests may be reading it.
const tarball = await run("npm", ["pack", "--silent", "--ignore-scripts", PACKAGE], { cwd });
await run("npm", ["install", "--prefer-offline", "--no-audit", `./${tarball}`], { cwd });

test("it holds its code, its manual and its licences", () => {
  const expected = ["LICENSE-APACHE", "LICENSE-MIT", "README.md", "dist", "package.json"];
  assert.deepEqual(readdirSync(installed).sort(), expected);
});

test("the README opens with ten lines, and each of its examples runs", async (t) => {
  const readme = readFileSync(join(installed, "README.md"), "utf8");
  const [first, ...others] = Array.from(readme.matchAll(/^```js\n(.*?)^```/gms), ([, js]) => js!);
  assert.equal(first!.trimEnd().split("\n").length, 10);
  const routers = await Routers.start(t);
  const env = { ...routers.env, SHARNESS_ADMISSION_TOKEN_FILE: join(routers.folder, "token") };
  const printed = [];
  for (const example of ["", ...others]) {
    const { url } = await Relay.start(t);
    writeFileSync(join(cwd, "first.mjs"), first!.replace("http://127.0.0.1:47991", url) + example);
    printed.push(await run(process.execPath, ["first.mjs"], { cwd, env }));
  }
  const more = ["", "", "", "\nSun by evening", "\nentry 0 of 1", "\nalice: Hi\nPING"];
  assert.deepEqual(
    printed,
    more.map((lines) => `Rain until noon${lines}`),
  );
});

test("its types serve a strict project, for browsers or for Node alone", async () => {
  const source = `
    import { Client, Key, comment } from "agora-relay";
    import { Agent } from "agora-relay/router";
    const key = await Key.generate();
    export const id: string = (await new Client().publish(await key.sign(comment("t", "a")))).id;
    // @ts-expect-error
    await new Client().page({ topik: "t" });
    // @ts-expect-error
    await (await Agent.load("alice", key)).send("bob", 1);`;
  writeFileSync(join(cwd, "typed.ts"), source);
  const tsc = join(PACKAGE, "node_modules/.bin/tsc");
  const common = ["typed.ts", "--noEmit", "--strict", "--module", "nodenext"];
  const forNode = ["--types", "node", "--typeRoots", join(PACKAGE, "node_modules/@types")];
  for (const flags of [
    ["--lib", "es2023,dom"],
    ["--lib", "es2023", ...forNode],
  ]) {
    const errors = await run(tsc, [...common, ...flags], { cwd }).catch((error) => error.stdout);
    assert.equal(errors, "");
  }
});

test("a bundle takes only what it uses", async () => {
  const { metafile } = await build({
    stdin: { contents: 'export { verify } from "agora-relay";', resolveDir: cwd },
    bundle: true,
    format: "esm",
    write: false,
    metafile: true,
  });
  const inputs = Object.keys(Object.values(metafile.outputs)[0]!.inputs);
  assert.ok(inputs.some((path) => path.endsWith("record/verify.js")));
  assert.deepEqual(
    inputs.filter((path) => /noble|eventsource|dist\/(client|router|http)/.test(path)),
    [],
  );
});
