// A host that sends and sees raw messages, and a person at a browser.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { BIN } from "../peers/bench.js";

export const MODERN = "2026-07-28";
const INFO = { name: "raw-host", version: "1.0.0" };

export class Wire {
  stderr = "";
  /** Each line that the gate has written. */
  lines = [];
  /** Gives the result for a server's request. */
  onRequest = () => ({});
  #waiting = new Map();
  #lastId = 0;

  constructor([command, ...args], env, { version = "2025-11-25", capabilities = {} } = {}) {
    Object.assign(this, { version, capabilities, child: spawn(command, args, { env }) });
    this.exited = once(this.child, "close");
    this.child.stderr.on("data", (text) => (this.stderr += text));
    this.child.stdin.on("error", () => {});
    this.exited.then(() => this.#waiting.forEach(({ reject }) => reject(new Error(`it exited: ${this.stderr}`))));
    createInterface(this.child.stdout).on("line", (line) => {
      // A kill may have torn the last line.
      if (this.child.killed && this.child.stdout.readableEnded) return;
      this.lines.push(line);
      const { id, method, params, ...reply } = JSON.parse(line);
      if (method && id !== undefined) this.send({ id, result: this.onRequest(method, params) });
      if (method) return;
      this.#waiting.get(id)?.resolve(reply);
      this.#waiting.delete(id);
    });
  }

  send(message) {
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  /** A promise of the reply, which also has the request's `id`. */
  request(method, params = {}) {
    const id = ++this.#lastId;
    const terms = {
      "io.modelcontextprotocol/protocolVersion": this.version,
      "io.modelcontextprotocol/clientCapabilities": this.capabilities,
      "io.modelcontextprotocol/clientInfo": INFO,
    };
    const reply = new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
    this.send({ id, method, params: this.version < MODERN ? params : { ...params, _meta: { ...params._meta, ...terms } } });
    return Object.assign(reply, { id });
  }

  cancel({ id }) {
    this.#waiting.delete(id);
    this.send({ method: "notifications/cancelled", params: { requestId: id } });
  }

  async greet() {
    if (this.version >= MODERN) return this.request("server/discover");
    const { version: protocolVersion, capabilities } = this;
    const reply = await this.request("initialize", { protocolVersion, capabilities, clientInfo: INFO });
    if (reply.result) this.send({ method: "notifications/initialized" });
    return reply;
  }

  /** The text of a call's result. */
  async call(name, args = {}) {
    const reply = await this.request("tools/call", { name, arguments: args });
    return reply.result?.content[0].text ?? `error ${reply.error.code}: ${reply.error.message}`;
  }

  async toolNames() {
    return (await this.request("tools/list")).result.tools.map(({ name }) => name);
  }

  count(method) {
    return this.lines.filter((line) => JSON.parse(line).method === method).length;
  }

  async close() {
    this.child.stdin.end();
    return (await this.exited)[0];
  }
}

/** Runs `login`. `browse` is given its link, and may return a line to paste. */
export async function logIn(args, env, browse = async (link) => void (await fetch(link))) {
  const child = spawn(BIN, ["login", ...args, "--no-open"], { env });
  let output = "";
  child.stderr.on("data", (text) => (output += text));
  createInterface(child.stdout).on("line", async (line) => {
    output += `${line}\n`;
    if (!/^ +http/.test(line)) return;
    const pasted = await browse(line.trim());
    if (pasted) child.stdin.write(`${pasted}\n`);
  });
  const [code] = await once(child, "close");
  return { code, output };
}
