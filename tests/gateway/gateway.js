// A running `serve` on a free port, with its tokens, and approvers who reach it from their own command lines.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { BIN, Bench, until } from "../peers/bench.js";

export class Gateway {
  #tokens = new Map();
  #process;
  #ended;
  /** Its folders, and commands on the gateway's own machine. */
  bench;
  /** As in `127.0.0.1:7467`. */
  address;
  /** Of `/mcp`. */
  url;
  /** Its stderr so far. */
  log = "";

  /** `policy` may be left out, or be a function of the bench. `env` is the gateway's alone. */
  static async open(test, { policy, args = [], env = {} } = {}) {
    const gateway = new Gateway();
    // Hooks run in order, and the bench's removes the data folder.
    test.after(() => gateway.stop("SIGKILL"));
    gateway.bench = new Bench(test);
    await gateway.#start(typeof policy === "function" ? policy(gateway.bench) : policy, args, env);
    return gateway;
  }

  async #start(policy, args, env) {
    const file = this.bench.path("policy.json");
    if (policy) writeFileSync(file, JSON.stringify(policy));
    const command = ["serve", "--listen", "127.0.0.1:0", ...(policy ? ["--policy", file, "--max-wait-ms", "60000"] : []), ...args];
    this.#process = spawn(BIN, command, { env: { ...this.bench.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    this.#ended = once(this.#process, "exit");
    this.#process.stderr.setEncoding("utf8").on("data", (text) => (this.log += text));
    const lines = createInterface(this.#process.stdout);
    const [line] = await Promise.race([once(lines, "line"), once(this.#process, "close")]);
    this.address = String(line).match(/127\.0\.0\.1:\d+/)?.[0];
    if (!this.address) throw new Error(`serve did not give its address: ${line}\n${this.log}`);
    this.url = `http://${this.address}/mcp`;
  }

  async stop(signal = "SIGTERM") {
    this.#process?.kill(signal);
    await this.#ended;
  }

  /** Makes a token, which `cliAs` then uses for that name. */
  async token(name, role, owner) {
    const flags = [...(role ? ["--role", role] : []), ...(owner ? ["--owner", owner] : [])];
    this.#tokens.set(name, (await this.bench.cli("runtime", "token", "add", name, ...flags)).trim());
    return this.#tokens.get(name);
  }

  /** What a command prints for someone who has only a token, and a state folder of their own. */
  async cliAs(name, ...args) {
    if (!this.#tokens.has(name)) throw new Error(`${name} has no token`);
    const env = {
      PATH: process.env.PATH,
      MACP_MCP_HOME: this.bench.path(`home-of-${name}`),
      MACP_RUNTIME_TARGET: this.address,
      MACP_ALLOW_INSECURE: "1",
      MACP_AUTH_TOKEN: this.#tokens.get(name),
      MACP_AGENT_ID: name,
    };
    return (await promisify(execFile)(BIN, args, { env, maxBuffer: Infinity })).stdout;
  }

  async calls(approver, ...flags) {
    return JSON.parse(await this.cliAs(approver, "approvals", "list", "--json", ...flags));
  }

  /** The call that waits for `approver`, once there is one. */
  held(approver = "alice") {
    return until("a held call", async () => (await this.calls(approver))[0]);
  }

  vote(verb, call, approver = "alice", ...flags) {
    return this.cliAs(approver, "approvals", verb, call.session_id, ...flags);
  }

  /** The outcome of `pending` once alice has cast this vote on it. */
  async decided(verb, pending) {
    const [outcome] = await Promise.all([pending, this.held().then((call) => this.vote(verb, call))]);
    return outcome;
  }
}
