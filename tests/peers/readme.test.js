// The README's first server, followed in an empty home folder with the MCP Inspector as the host.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { BIN, COMMITMENT, until } from "./bench.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

test("the README leads from nothing to an approved call with a receipt", async (context) => {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "macp-")));
  // `npx` would download the server that is installed here already.
  mkdirSync(join(home, "bin"));
  writeFileSync(join(home, "bin/npx"), '#!/bin/sh\nshift 2\nexec mcp-server-filesystem "$@"\n', { mode: 0o755 });
  const path = [dirname(BIN), join(home, "bin"), here("../node_modules/.bin"), process.env.PATH].join(delimiter);
  const options = { cwd: home, env: { HOME: home, USER: "alice", PATH: path } };
  const shell = async (script) => (await promisify(execFile)("sh", ["-ec", script], options)).stdout;
  context.after(async () => {
    await shell("macp-mcp runtime stop");
    rmSync(home, { recursive: true });
  });

  const readme = readFileSync(here("../../README.md"), "utf8");
  const steps = readme.match(/## Gate your first server.*?```sh\n(.*?)macp-mcp inbox\n/s)[1];
  const printed = await shell(steps);
  const host = JSON.parse(printed.slice(printed.indexOf("{"), printed.lastIndexOf("}") + 1));
  // The policy that `init` writes notifies the desktop, which must not be the real one.
  host.mcpServers.notes.env = { ...host.mcpServers.notes.env, DBUS_SESSION_BUS_ADDRESS: `unix:path=${home}/bus` };
  writeFileSync(join(home, "host.json"), JSON.stringify(host));
  await shell("macp-mcp doctor --policy gate.json --discover --host-config host.json");

  const call = async (tool) =>
    JSON.parse(await shell(`mcp-inspector --cli --config host.json --server notes --method tools/call --tool-name ${tool}`));
  const approve = async () => {
    const held = await until("a held call", async () => JSON.parse(await shell("macp-mcp approvals list --json"))[0]);
    await shell(`macp-mcp approvals approve ${held.session_id}`);
  };
  const [written] = await Promise.all([call("write_file --tool-arg path=$HOME/notes/a.txt content=hello"), approve()]);
  assert.equal((await call("read_text_file --tool-arg path=$HOME/notes/a.txt")).content[0].text, "hello");

  const proof = await shell(`
    macp-mcp receipt keys >keys.json
    macp-mcp receipt export ${written._meta[COMMITMENT].session_id} >receipt.json
    macp-mcp audit verify --runtime
    macp-mcp receipt verify receipt.json --keys keys.json`);
  assert.match(proof, /alice approved/);
});
