// A tour of every feature of the everything server, and how two transcripts of it are compared.

import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { ResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { COMMITMENT, textOf, until } from "./bench.js";
import { fullHost, received, startTask, taskResult } from "./host.js";

export const RESEARCH = "simulate-research-query";
const LINK = { url: "data:,consent", elicitationId: "consent" };
const DATA = "data:text/plain;base64,aGVsbG8=";
const CALLS = [
  ["echo", { message: "tab\t \"quote\" \\ \u2028 é 🙂" }],
  ["get-annotated-message", { messageType: "error", includeImage: true }],
  ["get-env", {}],
  ["get-resource-links", { count: 4 }],
  ["get-resource-reference", { resourceType: "Blob", resourceId: 2 }],
  ["get-roots-list", {}],
  ["get-structured-content", { location: "Chicago" }],
  ["get-sum", { a: 0.1, b: 1e-7 }],
  ["get-tiny-image", undefined],
  ["gzip-file-as-resource", { name: "hello.gz", data: DATA }],
  ["toggle-simulated-logging", {}],
  ["toggle-subscriber-updates", {}],
  ["trigger-elicitation-request", {}],
  ["trigger-elicitation-request-async", {}],
  ["trigger-long-running-operation", { duration: 0.3, steps: 3 }],
  ["trigger-sampling-request", { prompt: "hello" }],
  ["trigger-sampling-request-async", { prompt: "later" }],
  ["trigger-url-elicitation", LINK],
];

/** Uses every feature of the server. Returns the transcript. */
export async function tour(bench, command, isGated) {
  const roots = [tmpdir()];
  const client = fullHost(roots);
  const transcript = await bench.connect(client, command);
  const rootsLogged = (count) =>
    until("the server to take the roots", () =>
      received(transcript, "notifications/message").some(({ params }) => params.data.includes(`${count} root(s)`)),
    );
  const approved = (name, pending) => (isGated(name) ? bench.decided("approve", pending) : pending);
  const call = (name, args) =>
    approved(name, client.callTool({ name, arguments: args, _meta: { trace: 1 } }, undefined, { onprogress() {} }));

  await rootsLogged(1);
  roots.push(import.meta.dirname);
  await client.sendRootsListChanged();
  await rootsLogged(2);
  await client.ping();
  await client.setLoggingLevel("debug");
  await assert.rejects(client.request({ method: "unheard/of", params: { a: [1] } }, ResultSchema), { code: -32601 });

  const { tools } = await client.listTools();
  assert.deepEqual(tools.map(({ name }) => name).sort(), [...CALLS.map(([name]) => name), RESEARCH].sort());
  const watched = { uri: "demo://resource/dynamic/text/7" };
  await client.subscribeResource(watched);
  for (const [name, args] of CALLS) {
    const result = await call(name, args);
    assert.ok(!result.isError, `${name}: ${textOf(result)}`);
  }
  await client.unsubscribeResource(watched);
  assert.equal((await call("get-sum", { a: "one" })).isError, true);
  assert.equal((await call("no-such-tool", {})).isError, true);
  await assert.rejects(call("trigger-url-elicitation", { ...LINK, errorPath: true }), { code: -32042 });

  for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri });
  for (const { uriTemplate } of (await client.listResourceTemplates()).resourceTemplates) {
    await client.readResource({ uri: uriTemplate.replace("{resourceId}", "3") });
    await client.complete({ ref: { type: "ref/resource", uri: uriTemplate }, argument: { name: "resourceId", value: "3" } });
  }
  await assert.rejects(client.readResource({ uri: "demo://nothing" }), /not found/);

  const answers = { city: "Oslo", department: "Sales", name: "bob", resourceType: "Text", resourceId: "1" };
  for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name, arguments: answers });
  await client.complete({
    ref: { type: "ref/prompt", name: "completable-prompt" },
    argument: { name: "name", value: "" },
    context: { arguments: { department: "Engineering" } },
  });

  const { tasks } = client.experimental;
  const finished = await approved(RESEARCH, startTask(client, RESEARCH, { topic: "python", ambiguous: true }));
  assert.match(textOf(await taskResult(client, finished)), /python \(snake\)/);
  await tasks.getTask(finished);
  await tasks.listTasks();
  await assert.rejects(tasks.cancelTask(finished), /terminal/);

  await client.close();
  return transcript;
}

/** Numbers the ids that the peers draw at random, and drops clock readings. */
function withoutChance(transcript) {
  const ids = new Map();
  const numbered = (id) => ids.get(id) ?? ids.set(id, `id-${ids.size}`).get(id);
  const text = JSON.stringify(transcript)
    .replace(/\b[0-9a-f]{32}\b|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/g, numbered)
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "time");
  return JSON.parse(text);
}

/** Checks that each allowed difference is there, where it belongs, and takes it out. */
export function withoutTheGate(transcript, direct, isGated) {
  const [handshake, own] = [transcript, direct].map((entries) => entries[1].received.result);
  assert.equal(handshake.serverInfo.name, "macp-mcp-gate");
  assert.ok(handshake.instructions.endsWith(`\n${own.instructions}`));
  assert.match(handshake.instructions.slice(0, -own.instructions.length), /approvers/);
  handshake.serverInfo.name = own.serverInfo.name;
  handshake.instructions = own.instructions;

  const requests = transcript.flatMap(({ sent }) => (sent?.method && "id" in sent ? [sent] : []));
  const toolOf = ({ method, params }) => ({ "tools/call": params?.name, "tasks/result": RESEARCH })[method];
  const gated = requests.filter((request) => toolOf(request) && isGated(toolOf(request)));
  for (const { id } of gated) {
    const { result } = transcript.find(({ received }) => received?.id === id && !received.method).received;
    if (!result) continue;
    assert.match(result._meta[COMMITMENT].commitment_hash, /^sha256:[0-9a-f]{64}$/);
    delete result._meta[COMMITMENT];
    if (Object.keys(result._meta).length === 0) delete result._meta;
  }

  const holding = new Set();
  for (const token of gated.flatMap(({ params }) => params._meta?.progressToken ?? [])) {
    const all = received(transcript, "notifications/progress").filter(({ params }) => params.progressToken === token);
    assert.ok(all.slice(1).every(({ params }, index) => params.progress > all[index].params.progress));
    assert.match(all[0].params.message, /^Waiting for/);
    all.filter(({ params }) => /^Waiting for/.test(params.message)).forEach((message) => holding.add(message));
  }
  return transcript.filter((entry) => !holding.has(entry.received));
}

/** The two directions are separate pipes, so only the order within each is fixed. */
export const inDirection = (transcript, direction) => withoutChance(transcript.flatMap((entry) => entry[direction] ?? []));
