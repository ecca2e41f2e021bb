// One deployment's folder: its policy, keys, tokens and state, and commands that are run there.

import { execFile, execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { BIN, DECISION, until } from "../peers/bench.js";
import { killIn, worksIn } from "./processes.js";

/** A stdio gate with its embedded runtime, one with `runtime serve` over TCP, and `serve`. */
export const WAYS = ["embedded", "networked", "gateway"];
/** Whose approvals each gated tool needs. Sam and Sue must sign. */
export const APPROVERS = { pay: ["alice"], edit: ["alice"], wire: ["sam", "sue"] };
export const PEOPLE = ["alice", "sam", "sue"];

export const script = (name) => fileURLToPath(new URL(name, import.meta.url));

export class Place {
  /** Where approvers reach a runtime that is not embedded. */
  address;

  constructor(folder) {
    Object.assign(this, { folder, way: basename(folder), home: join(folder, "home") });
    this.audit = join(this.home, this.way === "gateway" ? "server/audit" : "audit");
    this.policy = this.path("gate.json");
  }

  path(name) {
    return join(this.folder, name);
  }

  read(name) {
    return existsSync(this.path(name)) ? readFileSync(this.path(name), "utf8") : "";
  }

  /** With no name, it is that of a command on the server's own machine. */
  env(name, address = this.address) {
    const env = { PATH: process.env.PATH, MACP_MCP_HOME: this.home };
    if (!name) return env;
    if (this.way === "embedded") return { ...env, MACP_AGENT_ID: name === "auditor" ? "gate" : name };
    const token = this.read(`${name}.token`);
    return {
      ...env,
      MACP_AGENT_ID: name,
      MACP_RUNTIME_TARGET: address,
      MACP_ALLOW_INSECURE: "1",
      MACP_AUTH_TOKEN: token,
    };
  }

  /** The promise also has the `child`. */
  run(name, ...args) {
    const { promise, resolve } = Promise.withResolvers();
    const child = execFile(BIN, args, { env: this.env(name), maxBuffer: Infinity }, (error, stdout, stderr) =>
      resolve({ ok: !error, stdout, output: stdout + stderr }),
    );
    return Object.assign(promise, { child });
  }

  furnish(remoteUrl) {
    const keysOf = (name) => {
      execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", this.path(`${name}.key`)]);
      return { keys: [this.read(`${name}.key.pub`).trim()] };
    };
    for (const name of this.way === "embedded" ? [] : [...PEOPLE, "gate", "agent", "auditor"]) {
      const args = ["runtime", "token", "add", name, "--role", PEOPLE.includes(name) ? "approver" : name];
      if (name === "agent") args.push("--owner", "alice");
      const token = execFileSync(BIN, args, { env: this.env(), stdio: "pipe", encoding: "utf8" });
      writeFileSync(this.path(`${name}.token`), token.trim());
    }
    const gated = (tool, more) => ({
      tool,
      effect: "approve",
      participants: APPROVERS[tool],
      ttl_ms: 30_000,
      ...more,
    });
    const policy = {
      version: 2,
      default: "deny",
      // Short, so that many an approval is parked until its caller repeats the call.
      hold_ms: 400,
      approvers: { sam: keysOf("sam"), sue: keysOf("sue") },
      servers: {
        child: { command: process.execPath, args: [script("child-server.js")], cwd: ".", prefix: "child_" },
        remote: { url: remoteUrl, prefix: "remote_", timeout_ms: 10_000 },
      },
      rules: [
        { tool: "look", effect: "allow" },
        gated("pay"),
        gated("wire", { threshold: 2, mode: DECISION }),
        gated("edit", { permit_ms: 3_600_000 }),
      ],
    };
    writeFileSync(this.policy, JSON.stringify(policy, null, 2));
  }

  get #embedded() {
    return [JSON.parse(this.read("home/runtime/endpoint.json") || "{}").pid, join(this.home, "runtime")];
  }

  killEmbedded() {
    return killIn(...this.#embedded);
  }

  /** Asks for it first, so that one which was still starting is not missed. */
  async endEmbedded() {
    if (this.way !== "embedded") return;
    await this.run("auditor", "receipt", "keys");
    const runtime = this.#embedded;
    killIn(...runtime);
    await until("the runtime to end", () => !worksIn(...runtime));
  }
}
