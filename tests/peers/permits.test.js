// A small coding task, under the policy that `init` writes, with the real filesystem server.

import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { Bench, BIN, filesystem, textOf, until } from "./bench.js";
import { plainHost } from "./host.js";

async function project(t) {
  const bench = new Bench(t);
  const [root, policy] = [bench.folder("project"), bench.path("gate.json")];
  const entry = ([command, ...args]) => ({ command, args });
  const others = [BIN, "upstream", "--tools", "git_add,git_commit,write_query"];
  writeFileSync(bench.path("host.json"), JSON.stringify({ mcpServers: { files: entry(filesystem(root)), others: entry(others) } }));
  await bench.cli("init", "--host-config", bench.path("host.json"), "--approver", "alice", "--output", policy);
  // No test may reach the desktop of whoever runs it.
  const written = JSON.parse(readFileSync(policy, "utf8"));
  assert.equal(written.notify_desktop, true);
  writeFileSync(policy, JSON.stringify({ ...written, notify_desktop: false }));
  const client = plainHost();
  await bench.connect(client, [BIN, "gate", "--policy", policy]);
  await client.listTools();
  return { bench, client, root, policy };
}

const edit = (path, from, to) => ({ name: "edit_file", arguments: { path, edits: [{ oldText: from, newText: to }] } });

test("20 edits, 3 adds, 3 commits and 3 queries take 4 decisions, and a link out of the folder asks again", async (t) => {
  const { bench, client, root } = await project(t);
  const source = bench.folder("project/src");
  const file = join(source, "count.txt");
  writeFileSync(file, "<0>");
  const thrice = (name, args) => Array(3).fill({ name, arguments: args });
  const task = [
    ...Array.from({ length: 20 }, (_, n) => edit(file, `<${n}>`, `<${n + 1}>`)),
    ...thrice("git_add", { repo_path: root, files: ["src/count.txt"] }),
    ...thrice("git_commit", { repo_path: root, message: "Count" }),
    ...thrice("write_query", { query: "insert into counts values (1)" }),
  ];

  let isDone = false;
  const work = (async () => {
    for (const call of task) {
      const result = await client.callTool(call);
      assert.ok(!result.isError, textOf(result));
    }
  })().finally(() => (isDone = true));
  const decided = [];
  while (!isDone) {
    for (const call of await bench.calls("alice")) {
      decided.push(call);
      await bench.vote("approve", call, "alice", "--for", "30m", ...(call.tool === "edit_file" ? ["--under", source] : []));
    }
  }
  await work;
  assert.deepEqual(decided.map((call) => call.tool), ["edit_file", "git_add", "git_commit", "write_query"]);
  assert.equal(readFileSync(file, "utf8"), "<20>");
  const { host, destructive, project: folder } = decided[0].source;
  assert.deepEqual([host, destructive, folder], ["test-host", true, process.cwd()]);
  assert.equal(decided[1].source.destructive, false);

  writeFileSync(join(root, "secret.txt"), "<0>");
  symlinkSync(join(root, "secret.txt"), join(source, "link.txt"));
  const escape = await bench.decided("reject", client.callTool(edit(join(source, "link.txt"), "<0>", "<1>")));
  assert.equal(escape.isError, true);
  assert.equal(readFileSync(join(root, "secret.txt"), "utf8"), "<0>");
});

test("edits of one file that a permit releases together are all applied", async (t) => {
  const { bench, client, root } = await project(t);
  const [file, numbers] = [join(root, "lines.txt"), [...Array(30).keys()]];
  writeFileSync(file, numbers.map((n) => `<old ${n}>\n`).join(""));
  const edits = numbers.map((n) => client.callTool(edit(file, `<old ${n}>`, `<new ${n}>`)));
  const first = await until("every edit to be held", async () => {
    const calls = await bench.calls("alice");
    return calls.length === numbers.length && calls[0];
  });
  await bench.vote("approve", first, "alice", "--for", "5m");
  await Promise.all(edits);
  assert.equal(readFileSync(file, "utf8"), numbers.map((n) => `<new ${n}>\n`).join(""));
});

test("the official client hears that a reload has hidden a tool", async (t) => {
  const { bench, client, policy } = await project(t);
  const heard = new Promise((resolve) => client.setNotificationHandler(ToolListChangedNotificationSchema, resolve));
  const before = JSON.parse(readFileSync(policy, "utf8"));
  writeFileSync(policy, JSON.stringify({ ...before, rules: before.rules.filter((rule) => rule.tool !== "move_file") }));
  assert.match(await bench.cli("reload", "--policy", policy), /- rules\[\d+\] .*"move_file"/);
  await heard;
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert.ok(names.includes("edit_file") && !names.includes("move_file"));
});
