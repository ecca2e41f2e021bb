// One tour of the everything server, made over HTTP directly and through the gate, gives the same messages.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Bench, everything } from "../peers/bench.js";
import { inDirection, RESEARCH, tour, withoutTheGate } from "../peers/tour.js";

const GATED = ["get-sum", "trigger-long-running-operation", "trigger-sampling-request", RESEARCH];
const TRANSPORTS = { streamableHttp: ["mcp", StreamableHTTPClientTransport], sse: ["sse", SSEClientTransport] };

async function start(t, transport) {
  const [command, ...args] = everything(transport);
  const server = spawn(command, args, { env: {}, stdio: ["ignore", "pipe", "ignore"] });
  t.after(() => server.kill());
  for await (const [line] of on(createInterface(server.stdout), "line")) {
    if (line.startsWith("port ")) return line.slice("port ".length);
  }
}

/** As the gate does, it asks for the server's stream of news before it ends the handshake, and so misses none. */
function listeningEarly() {
  let stream;
  return async (url, init) => {
    if (init.body?.includes("notifications/initialized")) stream = await fetch(url, { headers: init.headers, signal: init.signal });
    return (init.method === "GET" && stream) || fetch(url, init);
  };
}

/** Over HTTP, messages on different streams have no order. */
const unordered = (transcript, direction) => inDirection(transcript, direction).map((it) => JSON.stringify(it)).sort();

for (const [transport, [path, Direct]] of Object.entries(TRANSPORTS)) {
  test(`${transport}: the gate changes only what it changes over stdio`, async (t) => {
    const url = async () => `http://127.0.0.1:${await start(t, transport)}/${path}`;
    const direct = await tour(new Bench(t), new Direct(new URL(await url()), { fetch: listeningEarly() }), () => false);

    const [bench, isGated] = [new Bench(t), (name) => GATED.includes(name)];
    const rules = GATED.map((tool) => ({ tool, effect: "approve", participants: ["alice"] }));
    const gate = bench.gate({ version: 2, default: "allow", hold_ms: 0, servers: { all: { url: await url() } }, rules });
    const relayed = withoutTheGate(await tour(bench, gate, isGated), direct, isGated);
    assert.deepEqual(unordered(relayed, "received"), unordered(direct, "received"));
    assert.deepEqual(unordered(relayed, "sent"), unordered(direct, "sent"));
    t.diagnostic(`${direct.length} messages compared`);
  });
}
