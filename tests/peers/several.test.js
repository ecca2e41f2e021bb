// Real servers side by side behind one gate.

import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { ResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { Bench, COMMITMENT, everything, filesystem, textOf, until } from "./bench.js";
import { fullHost, plainHost, received, startTask, taskResult } from "./host.js";

const SLOW = "trigger-long-running-operation";
const RESEARCH = "simulate-research-query";
const RULES = [
  { server: "files", tool: "move_file", effect: "deny" },
  { server: "files", tool: "write_file", effect: "approve", participants: ["alice"] },
  { server: "demo", tool: RESEARCH, effect: "approve", participants: ["alice"] },
];
const TWO_DEMOS = { demo: { prefix: "demo_" }, other: { prefix: "other_" } };

/** The server called files is the filesystem server. Any other is an everything server. */
async function sideBySide(t, settings = { files: {}, demo: { prefix: "demo_" } }, makeHost = fullHost) {
  const bench = new Bench(t);
  const folder = bench.folder("files");
  const launch = ([key, extra]) => {
    const [command, ...args] = key === "files" ? filesystem(folder) : everything();
    return [key, { command, args, env: { TAP: bench.path(key) }, ...extra }];
  };
  const servers = Object.fromEntries(Object.entries(settings).map(launch));
  const rules = RULES.filter(({ server }) => server in servers);
  const roots = [folder];
  const client = makeHost(roots);
  const transcript = await bench.connect(client, bench.gate({ version: 2, default: "allow", servers, rules }));
  const call = (name, args = {}, options) => client.callTool({ name, arguments: args }, undefined, options);
  const sentTo = (key, method) =>
    readFileSync(bench.path(`${key}.jsonl`), "utf8").split("\n").slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter((message) => message.method === method);
  const kill = (key) => process.kill(Number(readFileSync(bench.path(`${key}.pid`), "utf8")), "SIGKILL");
  return { bench, folder, roots, client, transcript, call, sentTo, kill };
}

test("the handshake and the lists are the union of the servers' own", async (t) => {
  const { bench, folder, client } = await sideBySide(t, undefined, plainHost);
  const [files, demo] = [plainHost(), plainHost()];
  await Promise.all([bench.connect(files, filesystem(folder)), bench.connect(demo, everything())]);
  const prefixed = (items) => items.map((item) => ({ ...item, name: `demo_${item.name}` }));

  assert.equal(client.getServerVersion().name, "macp-mcp-gate");
  assert.deepEqual(client.getServerCapabilities(), { ...files.getServerCapabilities(), ...demo.getServerCapabilities() });
  assert.ok(client.getInstructions().includes(demo.getInstructions()));
  assert.deepEqual((await client.listTools()).tools, [
    ...prefixed((await demo.listTools()).tools),
    ...(await files.listTools()).tools.filter(({ name }) => name !== "move_file"),
  ]);
  assert.deepEqual((await client.listPrompts()).prompts, prefixed((await demo.listPrompts()).prompts));
  assert.deepEqual(await client.listResources(), await demo.listResources());
  assert.deepEqual(await client.listResourceTemplates(), await demo.listResourceTemplates());
  assert.deepEqual(await client.ping(), {});
  await assert.rejects(client.request({ method: "unheard/of" }, ResultSchema), { code: -32601 });
});

test("calls are routed by prefix before any list, and judged by their own names", async (t) => {
  const { bench, folder, call, sentTo } = await sideBySide(t);
  assert.equal(textOf(await call("demo_echo", { message: "hi" })), "Echo: hi");
  await assert.rejects(call("demo_write_file"), /no server offers/);
  assert.match(textOf(await call("move_file")), /^POLICY_DENIED: .*rules\[0\]/);

  const path = join(folder, "note.txt");
  const result = await bench.decided("approve", call("write_file", { path, content: "hi" }));
  assert.equal(result._meta[COMMITMENT].outcome, "approve");
  assert.equal(readFileSync(path, "utf8"), "hi");
  assert.deepEqual(sentTo("files", "tools/call").map(({ params }) => params.name), ["write_file"]);
  assert.deepEqual(sentTo("demo", "tools/call").map(({ params }) => params.name), ["echo"]);
});

test("resources, prompts, completion and logging reach the server that has them", async (t) => {
  const { client, transcript, call } = await sideBySide(t);
  const uri = "demo://resource/dynamic/text/7";
  assert.match((await client.readResource({ uri })).contents[0].text, /^Resource 7:/);
  await assert.rejects(client.readResource({ uri: "demo://nothing" }), /demo:\/\/nothing/);
  const [link] = (await call("demo_gzip-file-as-resource", { name: "a.gz", data: "data:,hello" })).content;
  const [{ blob }] = (await client.readResource({ uri: link.uri })).contents;
  assert.equal(gunzipSync(Buffer.from(blob, "base64")).toString(), "hello");

  await client.subscribeResource({ uri });
  await call("demo_toggle-subscriber-updates");
  assert.deepEqual(received(transcript, "notifications/resources/updated").map(({ params }) => params), [{ uri }]);
  await client.unsubscribeResource({ uri });

  const prompt = await client.getPrompt({ name: "demo_args-prompt", arguments: { city: "Oslo" } });
  assert.match(prompt.messages[0].content.text, /Oslo/);
  const complete = async (ref, name, value) => (await client.complete({ ref, argument: { name, value } })).completion.values;
  assert.deepEqual(await complete({ type: "ref/prompt", name: "demo_completable-prompt" }, "department", "E"), ["Engineering"]);
  assert.deepEqual(await complete({ type: "ref/resource", uri: uri.replace("7", "{resourceId}") }, "resourceId", "7"), ["7"]);

  await client.setLoggingLevel("emergency");
  await call("demo_toggle-simulated-logging");
  assert.equal(received(transcript, "notifications/message").at(-1).params.level, "emergency");
});

test("progress comes back, and a cancellation goes only to the server that runs the call", async (t) => {
  const { transcript, call, sentTo } = await sideBySide(t);
  await call(`demo_${SLOW}`, { duration: 0.3, steps: 3 }, { onprogress() {} });
  const { progressToken } = sentTo("demo", "tools/call")[0].params._meta;
  assert.deepEqual(
    received(transcript, "notifications/progress").map(({ params }) => params),
    [1, 2, 3].map((progress) => ({ progress, total: 3, progressToken })),
  );

  const abort = new AbortController();
  const options = { signal: abort.signal, onprogress: () => abort.abort("enough") };
  await assert.rejects(call(`demo_${SLOW}`, { duration: 600, steps: 6000 }, options), /enough/);
  await Promise.all([call("demo_echo", { message: "" }), call("list_allowed_directories")]);
  assert.deepEqual(
    sentTo("demo", "notifications/cancelled").map(({ params }) => params.requestId),
    [sentTo("demo", "tools/call")[1].id],
  );
  assert.deepEqual(sentTo("files", "notifications/cancelled"), []);
});

test("a call that outlasts timeout_ms is cancelled, and not sent again", async (t) => {
  const { client, call, sentTo } = await sideBySide(t, { files: {}, demo: { timeout_ms: 200 } });
  assert.match(textOf(await call(SLOW, { duration: 600, steps: 1 })), /^TIMED_OUT: /);
  await client.ping();
  assert.equal(sentTo("demo", "tools/call").length, 1);
  assert.equal(sentTo("demo", "notifications/cancelled").length, 1);
});

test("both servers ask for roots, and both hear when they change", async (t) => {
  const { bench, roots, client, transcript, call, sentTo } = await sideBySide(t);
  await until("both to be answered", () => ["files", "demo"].every((key) => sentTo(key, undefined).length === 1));
  assert.deepEqual(sentTo("files", undefined), sentTo("demo", undefined));
  assert.equal(new Set(received(transcript, "roots/list").map(({ id }) => id)).size, 2);

  roots.push(bench.folder("added-later"));
  await client.sendRootsListChanged();
  for (const tool of ["list_allowed_directories", "demo_get-roots-list"]) {
    await until(`the new root in ${tool}`, async () => textOf(await call(tool)).includes("added-later"));
  }
});

test("two servers that sample at once, under one id, each get their own answer", async (t) => {
  let asked = 0;
  const bothHaveAsked = () => {
    asked += 1;
    return until("the other server's request", () => asked >= 2);
  };
  const { call, sentTo } = await sideBySide(t, TWO_DEMOS, (roots) => fullHost(roots, bothHaveAsked));
  const keys = Object.keys(TWO_DEMOS);
  await until("the roots to be given", () => keys.every((key) => sentTo(key, undefined).length === 1));
  for (const tool of ["trigger-sampling-request", "trigger-sampling-request-async"]) {
    const results = await Promise.all(keys.map((key) => call(`${key}_${tool}`, { prompt: `from ${key}` })));
    keys.forEach((key, index) => assert.match(textOf(results[index]), new RegExp(`You said: .*from ${key}`)));
  }
  assert.equal(sentTo("demo", undefined)[1].id, sentTo("other", undefined)[1].id);
});

test("a name that two servers offer is left out, and a call to it names both", async (t) => {
  const { client, call, sentTo } = await sideBySide(t, { demo: {}, other: {} });
  assert.ok(!(await client.listTools()).tools.some(({ name }) => name === "echo"));
  await assert.rejects(call("echo", { message: "hi" }), /demo and other/);
  assert.deepEqual([...sentTo("demo", "tools/call"), ...sentTo("other", "tools/call")], []);
});

test("a gated task is approved before it exists, and its result carries the commitment", async (t) => {
  const { bench, client, sentTo } = await sideBySide(t);
  const start = () => startTask(client, `demo_${RESEARCH}`, { topic: "python", ambiguous: true });
  const { tasks } = client.experimental;
  await assert.rejects(bench.decided("reject", start()), /POLICY_DENIED/);
  assert.deepEqual(sentTo("demo", "tools/call"), []);

  const pending = start();
  const held = await bench.held();
  assert.deepEqual([held.server, held.tool], ["demo", RESEARCH]);
  assert.deepEqual((await tasks.listTasks()).tasks, []);
  await bench.vote("approve", held, "alice");
  const taskId = await pending;
  const result = await taskResult(client, taskId);
  assert.match(textOf(result), /python \(snake\)/);
  assert.equal(result._meta[COMMITMENT].session_id, held.session_id);
  assert.equal((await tasks.getTask(taskId)).status, "completed");
  assert.deepEqual((await tasks.listTasks()).tasks.map((task) => task.taskId), [taskId]);

  const unwanted = await bench.decided("approve", start());
  assert.equal((await tasks.cancelTask(unwanted)).status, "cancelled");
});

test("a server that dies fails its own calls, the other carries on, and it comes back", async (t) => {
  const { bench, folder, client, transcript, call, sentTo, kill } = await sideBySide(t);
  await client.listTools();
  const path = join(folder, "note.txt");
  const write = call("write_file", { path, content: "hi" });
  const heldWrite = await bench.held();
  const task = assert.rejects(startTask(client, `demo_${RESEARCH}`, { topic: "tides" }), /demo/);
  const running = call(`demo_${SLOW}`, { duration: 600, steps: 1 });
  await until("two held calls", async () => (await bench.calls("alice")).length === 2);
  await until("the slow call to arrive", () => sentTo("demo", "tools/call").length === 1);
  const changes = () => received(transcript, "notifications/tools/list_changed").length;
  const changesBefore = changes();

  writeFileSync(bench.path("demo.broken"), "");
  kill("demo");
  assert.match(textOf(await running), /^UNKNOWN_OUTCOME: /);
  await task;
  await until("the dead server's session to end", async () => (await bench.calls("alice")).length === 1);
  assert.match(textOf(await call("demo_echo", { message: "hi" })), /^UNAVAILABLE: .*demo/);
  assert.ok(changes() > changesBefore);
  const names = (await client.listTools()).tools.map(({ name }) => name);
  assert.ok(names.includes("write_file") && !names.includes("demo_echo"));
  // The handshake promised these lists, and only the dead server had them.
  assert.deepEqual(await client.listPrompts(), { prompts: [] });
  assert.deepEqual(await client.listResources(), { resources: [] });

  assert.ok(!existsSync(path));
  await bench.vote("approve", heldWrite, "alice");
  await write;
  assert.equal(readFileSync(path, "utf8"), "hi");

  rmSync(bench.path("demo.broken"));
  await until("its return", async () => textOf(await call("demo_echo", { message: "back" })) === "Echo: back");
  assert.deepEqual(sentTo("demo", "tools/call").map(({ params }) => params.name), [SLOW, "echo"]);
});
