// The official TypeScript SDK as an agent, with real servers behind the gateway.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { COMMITMENT, everything, textOf, until } from "../peers/bench.js";
import { fullHost, plainHost, received, startTask, taskResult } from "../peers/host.js";
import { RESEARCH } from "../peers/tour.js";
import { Gateway } from "./gateway.js";

const SLOW = "trigger-long-running-operation";
const FOREVER = { duration: 600, steps: 6000 };
const RULES = ["get-sum", "trigger-sampling-request"].map((tool) => ({ tool, effect: "approve", participants: ["alice"] }));

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A gateway in front of the everything server. `sent` and `pid` tell what reached any such server, and which started last. */
async function team(t, { shared = false, args } = {}) {
  const [command, ...rest] = everything();
  const policy = (bench) => ({
    version: 2,
    default: "allow",
    servers: { demo: { command, args: rest, env: { TAP: bench.path("demo"), SECRET: "only here" }, shared } },
    rules: RULES,
  });
  const gateway = await Gateway.open(t, { policy, args });
  const { bench } = gateway;
  await gateway.token("alice", "approver");

  async function connect(token, client = plainHost(), options = {}) {
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    const transport = new StreamableHTTPClientTransport(new URL(gateway.url), { requestInit, ...options });
    const transcript = await bench.connect(client, transport);
    const call = (name, args = {}, options) => client.callTool({ name, arguments: args }, undefined, options);
    return { client, transport, transcript, call, token };
  }
  const tap = bench.path("demo.jsonl");
  const lines = () => (existsSync(tap) ? readFileSync(tap, "utf8").split("\n").slice(0, -1) : []);
  const sent = (method) => lines().map((line) => JSON.parse(line)).filter((message) => message.method === method);
  return {
    gateway,
    connect,
    agent: async (name, client) => connect(await gateway.token(name, "agent", "alice"), client),
    sent,
    ran: (tool) => sent("tools/call").flatMap(({ params }) => (params.name === tool ? [params.arguments] : [])),
    pid: () => Number(readFileSync(bench.path("demo.pid"), "utf8")),
  };
}

/** Starts a call that never ends, and gives the way to cancel it once it runs. */
async function linger({ call }) {
  const stop = new AbortController();
  let ended;
  await new Promise((onprogress, fail) => (ended = call(SLOW, FOREVER, { signal: stop.signal, onprogress })).catch(fail));
  return () => {
    stop.abort("enough");
    return assert.rejects(ended, /enough/);
  };
}

test("a server's requests, progress, news and tasks reach its client, and a cancellation reaches the server", async (t) => {
  const { agent, sent } = await team(t);
  const bot = await agent("bot", fullHost([import.meta.dirname]));
  const { client, transcript, call } = bot;
  // The server asks for the roots by itself, while no request is open.
  await until("the server to take the roots", () => received(transcript, "notifications/message").some(({ params }) => /1 root/.test(params.data)));
  assert.match(textOf(await call("trigger-elicitation-request")), /alice/);

  const steps = [];
  await call(SLOW, { duration: 0.03, steps: 3 }, { onprogress: ({ progress }) => steps.push(progress) });
  assert.deepEqual(steps, [1, 2, 3]);

  const uri = "demo://resource/dynamic/text/7";
  await client.subscribeResource({ uri });
  await call("toggle-subscriber-updates");
  assert.deepEqual((await until("an update", () => received(transcript, "notifications/resources/updated")[0])).params, { uri });

  const task = await startTask(client, RESEARCH, { topic: "python", ambiguous: true });
  assert.match(textOf(await taskResult(client, task)), /python \(snake\)/);

  await (await linger(bot))();
  const { params } = await until("the cancellation", () => sent("notifications/cancelled")[0]);
  assert.equal(params.requestId, sent("tools/call").at(-1).id);
  assert.deepEqual(await client.ping(), {});
});

test("a gated call runs once if it is approved, and never if it is rejected or cancelled", async (t) => {
  const { gateway, agent, ran } = await team(t);
  const { call, token, transcript } = await agent("bot", fullHost([]));

  const pending = call("get-sum", { a: 1, b: 2 }, { onprogress() {} });
  const held = await gateway.held();
  assert.deepEqual([held.source.caller, held.arguments, ran("get-sum")], [{ id: "bot", owner: "alice" }, { a: 1, b: 2 }, []]);
  await gateway.vote("approve", held);
  const result = await pending;
  assert.match(textOf(result), /is 3/);
  assert.equal(result._meta[COMMITMENT].session_id, held.session_id);
  assert.match(received(transcript, "notifications/progress")[0].params.message, /^Waiting for/);

  const refused = await gateway.decided("reject", call("get-sum", { a: 3, b: 4 }));
  assert.equal(refused.isError, true);
  assert.match(textOf(refused), /^POLICY_DENIED: /);

  const stop = new AbortController();
  const withdrawn = assert.rejects(call("get-sum", { a: 5, b: 6 }, { signal: stop.signal }), /enough/);
  await gateway.held();
  stop.abort("enough");
  await withdrawn;
  await until("the call to be withdrawn", async () => (await gateway.calls("alice")).length === 0);

  assert.match(textOf(await gateway.decided("approve", call("trigger-sampling-request", { prompt: "hello" }))), /You said: .*hello/);
  assert.deepEqual(ran("get-sum"), [{ a: 1, b: 2 }]);

  const env = textOf(await call("get-env"));
  assert.equal(JSON.parse(env).SECRET, "only here");
  assert.ok(!env.includes(token));
});

test("each session has its own server, is its caller's alone, and takes the server with it when it ends", async (t) => {
  const { gateway, agent, connect, pid } = await team(t);
  await assert.rejects(connect("macp_unknown"), { code: 401 });
  await assert.rejects(connect(await gateway.token("bob", "approver")), { code: 403 });

  const first = await agent("bot");
  const firstPid = pid();
  const second = await connect(first.token);
  assert.notEqual(pid(), firstPid);
  const [link] = (await first.call("gzip-file-as-resource", { name: "a.gz", data: "data:,hello" })).content;
  assert.equal((await first.client.readResource({ uri: link.uri })).contents.length, 1);
  await assert.rejects(second.client.readResource({ uri: link.uri }), /not found/);

  const { sessionId } = first.transport;
  const ping = async (token) => (await connect(token, plainHost(), { sessionId })).client.ping();
  await assert.rejects(ping(await gateway.token("other", "agent")), { code: 404 });
  assert.deepEqual(await first.client.ping(), {});

  await first.transport.terminateSession();
  await until("its server to stop", () => !isRunning(firstPid));
  await assert.rejects(ping(first.token), { code: 404 });
  assert.equal(textOf(await second.call("echo", { message: "hi" })), "Echo: hi");
});

test("an idle session's server is stopped, and the session goes on with a new one", async (t) => {
  const { gateway, agent, sent, ran, pid } = await team(t, { args: ["--idle-ms", "500"] });
  const { transcript, call } = await agent("bot", fullHost([]));
  const firstPid = pid();
  await until("the server to stop", () => !isRunning(firstPid));

  // Only a server that knows the client can sample has this tool.
  assert.match(textOf(await gateway.decided("approve", call("trigger-sampling-request", { prompt: "again" }))), /You said: .*again/);
  assert.notEqual(pid(), firstPid);
  assert.equal(ran("trigger-sampling-request").length, 1);
  const [greeting, ...later] = sent("initialize").map(({ params }) => params);
  assert.deepEqual(later, [greeting]);
  assert.equal(transcript.filter(({ sent }) => sent?.method === "initialize").length, 1);
});

test("two callers of a shared server have one process, and only their own replies, progress, holds and tasks", async (t) => {
  const { gateway, agent, sent, ran } = await team(t, { shared: true });
  const callers = await Promise.all([agent("one"), agent("two")]);
  const [one, two] = callers;

  // Both clients count their ids and progress tokens from the same number.
  const results = await Promise.all(callers.map(({ call }, index) => call(SLOW, { duration: 0.2, steps: index + 2 }, { onprogress() {} })));
  assert.deepEqual(results.map((result) => textOf(result).match(/Steps: (\d)/)[1]), ["2", "3"]);
  const progress = ({ transcript }) => received(transcript, "notifications/progress").map(({ params }) => `${params.progress}/${params.total}`);
  assert.deepEqual(callers.map(progress), [["1/2", "2/2"], ["1/3", "2/3", "3/3"]]);

  const cancelOne = await linger(one);
  const { id } = sent("tools/call").at(-1);
  const cancelTwo = await linger(two);
  await cancelOne();
  await until("the cancellation", () => sent("notifications/cancelled")[0]);
  const heard = progress(two).length;
  await until("the other call to go on", () => progress(two).length > heard);
  assert.deepEqual(sent("notifications/cancelled").map(({ params }) => params.requestId), [id]);
  await cancelTwo();

  const sums = callers.map(({ call }) => call("get-sum", { a: 1, b: 2 }));
  const held = await until("both calls", () => gateway.calls("alice").then((calls) => calls.length === 2 && calls));
  for (const call of held) await gateway.vote(call.source.caller.id === "one" ? "approve" : "reject", call);
  assert.deepEqual((await Promise.all(sums)).map(({ isError }) => Boolean(isError)), [false, true]);
  assert.equal(ran("get-sum").length, 1);

  const task = await startTask(one.client, RESEARCH, { topic: "tea" });
  await assert.rejects(two.client.experimental.tasks.getTask(task), { code: -32602 });
  assert.equal((await one.client.experimental.tasks.getTask(task)).taskId, task);

  await one.transport.terminateSession();
  assert.equal(textOf(await two.call("echo", { message: "hi" })), "Echo: hi");
  assert.equal(sent("initialize").length, 1);
});
