// A private state folder with its runtime, official clients, and approvers on the command line.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const server = (name) => here(`../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

export const BIN = resolve(process.env.MACP_MCP_BIN ?? here("../../target/debug/macp-mcp"));
export const COMMITMENT = "io.multiagentcoordinationprotocol/commitment";
export const QUORUM = "macp.mode.quorum.v1";
export const DECISION = "macp.mode.decision.v1";

const node = [process.execPath, "--import", new URL("preload.js", import.meta.url).href];
export const everything = (transport = "stdio") => [...node, server("everything"), transport];
export const filesystem = (folder) => [...node, server("filesystem"), folder];

export const textOf = (result) => result.content.map((block) => block.text).join("\n");

/** The first truthy value of `probe`. The bound is only against a hang. */
export async function until(what, probe) {
  for (const end = Date.now() + 60_000; Date.now() < end; await sleep(50)) {
    const value = await probe();
    if (value) return value;
  }
  assert.fail(`gave up waiting for ${what}`);
}

export class Bench {
  #root = realpathSync(mkdtempSync(join(tmpdir(), "macp-")));
  #env = { MACP_MCP_HOME: join(this.#root, "home") };
  #clients = [];

  constructor(test) {
    test.after(async () => {
      await Promise.all(this.#clients.map((client) => client.close()));
      await this.cli("runtime", "stop");
      rmSync(this.#root, { recursive: true });
    });
  }

  get env() {
    return { PATH: process.env.PATH, ...this.#env };
  }

  /** It is closed when the test ends. */
  own(closable) {
    this.#clients.push(closable);
    return closable;
  }

  path(name) {
    return join(this.#root, name);
  }

  folder(name) {
    mkdirSync(this.path(name));
    return this.path(name);
  }

  async cli(...args) {
    return (await promisify(execFile)(BIN, args, { env: this.env, maxBuffer: Infinity })).stdout;
  }

  /** The command line of a gate. */
  gate(policy, upstream) {
    writeFileSync(this.path("policy.json"), JSON.stringify(policy));
    const gate = [BIN, "gate", "--policy", this.path("policy.json"), "--max-wait-ms", "60000"];
    return upstream ? [...gate, "--upstream", ...upstream] : gate;
  }

  /** Connects `client`, and returns the growing list of all that it sends and receives. `to` is a command line or a transport. */
  async connect(client, to) {
    const transport = Array.isArray(to) ? new StdioClientTransport({ command: to[0], args: to.slice(1), env: this.#env }) : to;
    const transcript = [];
    const note = (direction, message) => transcript.push({ [direction]: JSON.parse(JSON.stringify(message)) });
    const send = transport.send.bind(transport);
    transport.send = (message, options) => {
      note("sent", message);
      return send(message, options);
    };
    transport.onmessage = (message) => note("received", message);
    this.#clients.push(client);
    await client.connect(transport);
    return transcript;
  }

  async calls(approver, ...flags) {
    return JSON.parse(await this.cli("approvals", "list", "--json", "--as", approver, ...flags));
  }

  /** The call that waits for `approver`, once there is one. */
  held(approver = "alice") {
    return until("a held call", async () => (await this.calls(approver))[0]);
  }

  vote(verb, call, approver, ...flags) {
    return this.cli("approvals", verb, call.session_id, "--as", approver, ...flags);
  }

  /** The outcome of `pending` once alice has cast this vote on it. */
  async decided(verb, pending) {
    const [outcome] = await Promise.all([pending, this.held().then((call) => this.vote(verb, call, "alice"))]);
    return outcome;
  }
}
