// Gateways behind nginx with examples/nginx.conf, on one real macp-runtime.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { connect, createServer } from "node:net";
import { delimiter, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { BIN, Bench, textOf, until } from "../peers/bench.js";
import { Gateway } from "./gateway.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const RUNTIME = resolve(process.env.MACP_RUNTIME_BIN ?? here("../../target/runtime/bin/macp-runtime"));
const NAME = "gateway.example.com";
const CLIENT = { name: "test-host", version: "0" };

/** Each gateway's servers share a journal. */
const policy = (bench) => ({
  version: 2,
  default: "deny",
  hold_ms: 0,
  servers: { notes: { command: BIN, args: ["upstream", "--dir", bench.folder("notes")] } },
  rules: [
    { tool: "read_note", effect: "allow" },
    { tool: "write_note", effect: "approve", participants: ["alice"], ttl_ms: 900_000 },
  ],
});

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export class Fleet {
  /** Each is a `Gateway` with a `name`. */
  gateways = [];
  agents = [];
  #bench;
  #secrets;
  #runtime;
  #approver;

  static async open(test, { agents, gateways = 2, args = [] }) {
    const fleet = new Fleet();
    const bench = (fleet.#bench = new Bench(test));
    const names = Array.from({ length: gateways }, (_, index) => `gateway-${index + 1}`);
    await fleet.#startRuntime([...names, "alice"]);

    const [roster, tokens] = [bench.path("roster"), new Map()];
    for (let number = 1; number <= agents; number++) {
      const name = `agent-${number}`;
      tokens.set(name, (await bench.cli("runtime", "token", "--data", roster, "add", name, "--role", "agent")).trim());
    }
    for (const name of names) {
      const data = bench.folder(name);
      copyFileSync(join(roster, "tokens.json"), join(data, "tokens.json"));
      const flags = ["--data", data, "--behind-proxy", "--url", `https://${NAME}`, ...args];
      fleet.gateways.push(Object.assign(await Gateway.open(test, { policy, args: flags, env: fleet.#envOf(name) }), { name }));
    }
    const route = await fleet.#startNginx();
    fleet.agents = [...tokens].map(([name, token], index) => new Agent(name, token, route, index % 2 === 0));

    fleet.#approver = new Client(CLIENT);
    const env = { ...bench.env, ...fleet.#envOf("alice") };
    await bench.own(fleet.#approver).connect(new StdioClientTransport({ command: BIN, args: ["approver"], env }));
    return fleet;
  }

  #envOf(name) {
    return { MACP_RUNTIME_TARGET: this.#runtime, MACP_ALLOW_INSECURE: "1", MACP_AGENT_ID: name, MACP_AUTH_TOKEN: this.#secrets.get(name) };
  }

  /** Runs a program until the test ends, and waits until it listens at `place`. */
  async #start(program, args, { env = {}, place, signal }) {
    const child = spawn(program, args, { env, cwd: this.#bench.path("."), stdio: ["ignore", "ignore", "pipe"] });
    const [ended, complaints] = [once(child, "exit"), text(child.stderr)];
    this.#bench.own({ close: () => (child.kill(signal), ended) });
    await until(program, async () => {
      if (child.exitCode !== null) assert.fail(await complaints);
      const socket = connect(place);
      return once(socket, "connect").then(() => socket.destroy(), () => false);
    });
  }

  async #startRuntime(names) {
    assert.ok(existsSync(RUNTIME), "run `cargo install macp-runtime --version 0.13.0 --root target/runtime`, or set MACP_RUNTIME_BIN");
    const place = { host: "127.0.0.1", port: await freePort() };
    this.#runtime = `${place.host}:${place.port}`;
    this.#secrets = new Map(names.map((name) => [name, randomUUID()]));
    const tokens = [...this.#secrets].map(([sender, token]) => ({ sender, token, can_start_sessions: sender !== "alice" }));
    const env = {
      MACP_BIND_ADDR: this.#runtime,
      MACP_ALLOW_INSECURE: "1",
      MACP_AUTH_TOKENS_JSON: JSON.stringify({ tokens }),
      MACP_DATA_DIR: this.#bench.path("runtime"),
      // To the runtime, all of a gateway's callers are one sender. The defaults are 60 and 600.
      MACP_SESSION_START_LIMIT_PER_MINUTE: "6000",
      MACP_MESSAGE_LIMIT_PER_MINUTE: "60000",
    };
    await this.#start(RUNTIME, [], { env, place, signal: "SIGKILL" });
  }

  /** Returns the options of a request to it. */
  async #startNginx() {
    const nginx = [...process.env.PATH.split(delimiter), "/usr/sbin"].map((folder) => join(folder, "nginx")).find(existsSync);
    assert.ok(nginx, "install Debian's nginx, or put nginx on PATH");
    const [chain, key, socketPath, main] = ["chain.pem", "key.pem", "nginx.sock", "nginx.conf"].map((name) => this.#bench.path(name));
    const subject = ["-subj", `/CN=${NAME}`, "-addext", `subjectAltName=DNS:${NAME}`];
    await promisify(execFile)("openssl", ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key, "-out", chain, ...subject]);

    let site = readFileSync(here("../../examples/nginx.conf"), "utf8");
    for (const [given, ours] of [
      ["server 10.0.0.1:7467", `server ${this.gateways[0].address}`],
      ["server 10.0.0.2:7467", `server ${this.gateways.at(-1).address}`],
      ["listen 443", `listen unix:${socketPath}`],
      ["/etc/ssl/gateway/chain.pem", chain],
      ["/etc/ssl/gateway/key.pem", key],
    ]) {
      assert.ok(site.includes(given), given);
      site = site.replace(given, ours);
    }
    const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`).join(" ");
    writeFileSync(main, `daemon off; pid nginx.pid; events {} http { access_log off; ${folders}\n${site}}`);
    await this.#start(nginx, ["-p", this.#bench.path("."), "-c", main, "-e", "stderr"], { place: { path: socketPath }, signal: "SIGTERM" });
    return { socketPath, host: NAME, servername: NAME, path: "/mcp", method: "POST", ca: readFileSync(chain) };
  }

  /** Each call that reached a server, with the gateway that sent it. */
  runs(tool) {
    return this.gateways.flatMap((gateway) => {
      const journal = gateway.bench.path("notes/received.jsonl");
      const lines = existsSync(journal) ? readFileSync(journal, "utf8").split("\n").slice(0, -1) : [];
      const calls = lines.map((line) => JSON.parse(line)).filter(({ method, params }) => method === "tools/call" && params.name === tool);
      return calls.map(({ params }) => ({ gateway: gateway.name, arguments: params.arguments }));
    });
  }

  /** One of the approver's tools, as alice. */
  async asApprover(name, args = {}) {
    const result = await this.#approver.callTool({ name, arguments: args });
    assert.ok(!result.isError, textOf(result));
    return JSON.parse(textOf(result));
  }
}

/** It sends a call once, so any repeat is the proxy's or a gateway's. The SDK's client would hide a cut stream until it timed out. */
class Agent {
  #token;
  #route;
  #session;
  #lastId = 0;

  constructor(name, token, route, isStateless) {
    [this.name, this.#token, this.#route, this.isStateless] = [name, token, route, isStateless];
  }

  /** The call's result, or undefined if it was cut off. */
  async call(name, args) {
    const params = { name, arguments: args };
    const reply = await (this.isStateless ? this.#alone(params) : this.#inSession(params));
    if (!reply || reply.status === 502) return undefined;
    assert.ok(reply.message?.result, `${this.name} got ${reply.status} ${reply.body}`);
    return reply.message.result;
  }

  #alone(params) {
    const version = "2026-07-28";
    const meta = { protocolVersion: version, clientInfo: CLIENT, clientCapabilities: {} };
    const _meta = Object.fromEntries(Object.entries(meta).map(([key, value]) => [`io.modelcontextprotocol/${key}`, value]));
    const headers = { "mcp-protocol-version": version, "mcp-method": "tools/call", "mcp-name": params.name };
    return this.#post({ id: ++this.#lastId, method: "tools/call", params: { ...params, _meta } }, headers);
  }

  /** A 404 says that the session is unknown and that nothing was done. */
  async #inSession(params, tries = 3) {
    const session = (this.#session ??= this.#greet());
    const id = await session;
    const reply = id && (await this.#post({ id: ++this.#lastId, method: "tools/call", params }, { "mcp-session-id": id }));
    if ((id && reply?.status !== 404) || tries === 1) return reply;
    if (this.#session === session) this.#session = undefined;
    return this.#inSession(params, tries - 1);
  }

  async #greet() {
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: CLIENT };
    const id = (await this.#post({ id: ++this.#lastId, method: "initialize", params }))?.headers["mcp-session-id"];
    if (id) await this.#post({ method: "notifications/initialized" }, { "mcp-session-id": id });
    return id;
  }

  async #post(message, more) {
    const headers = { authorization: `Bearer ${this.#token}`, "content-type": "application/json", accept: "application/json, text/event-stream", ...more };
    const sent = request({ ...this.#route, headers }).end(JSON.stringify({ jsonrpc: "2.0", ...message }));
    // A cut also reaches the reader below.
    sent.on("error", () => {});
    const [response] = await once(sent, "response").catch(() => []);
    const body = response && (await text(response).catch(() => undefined));
    if (body === undefined) return undefined;
    const messages = [...body.matchAll(/^(?:data: ?)?(\{.*)$/gm)].map(([, json]) => JSON.parse(json));
    return { status: response.statusCode, headers: response.headers, body, message: messages.find(({ id }) => id === message.id) };
  }
}
