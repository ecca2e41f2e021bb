// A bench whose gates stand before remote servers.

import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { Bench, BIN } from "../peers/bench.js";
import { logIn, Wire } from "./wire.js";

export const GATED = [{ tool: "pay", effect: "approve", participants: ["alice"] }];

export class Office extends Bench {
  policy = this.path("gate.json");

  write(servers, rules = [], more = {}) {
    writeFileSync(this.policy, JSON.stringify({ version: 2, default: "allow", hold_ms: 0, servers, rules, ...more }));
    return this;
  }

  start({ env, flags = [], waitMs = 60_000, ...terms } = {}) {
    const command = [BIN, "gate", "--policy", this.policy, "--max-wait-ms", String(waitMs), ...flags];
    return this.own(new Wire(command, { ...this.env, ...env }, terms));
  }

  async host(options) {
    const host = this.start(options);
    host.handshake = await host.greet();
    return host;
  }

  /** Its exit code, and all that it printed. */
  run(args, env) {
    return new Promise((resolve) =>
      execFile(BIN, args, { env: { ...this.env, ...env }, cwd: this.path("") }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, output: stdout + stderr }),
      ).stdin.end(),
    );
  }

  logIn(server, { env, browse } = {}) {
    return logIn([server, "--policy", this.policy], { ...this.env, ...env }, browse);
  }

  async logged() {
    return JSON.parse(await this.cli("audit", "list", "--json"));
  }
}
