// Makes calls with unique markers and awkward arguments, and repeats them after a failure as agents do.

import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { COMMITMENT, textOf } from "../peers/bench.js";
import { now } from "./journal.js";
import { Random } from "./random.js";

const PERMIT = "io.multiagentcoordinationprotocol/permit";
const REFUSAL = "io.multiagentcoordinationprotocol/refusal";
const AWKWARD = [
  'quotes " \\ \\u0041 and\r\nline breaks\t\0\x1b[2J',
  "é e\u0301 \u202eevil\u202c 👩‍👩‍👧 \ufeff\uffff",
  '{"jsonrpc":"2.0","id":1,"method":"tools/call"}\n\ndata: {}\n\n',
  [0.1, 1e-7, 5e-324, -1.5, 2 ** 53 - 1, 333333333.3333333],
  { "": null, b: [], a: {}, A: [[[{ "\u{1f600}": true, "\ufb33": false }]]], 10: 1, 9: 2 },
  { password: "masked in the log, and not on the way", note: "Bearer abc.def" },
  "longer than a page ".repeat(300),
];

export class Agent {
  #made = 0;
  isQuitting = false;

  constructor(site, seed, name) {
    Object.assign(this, { site, name, random: new Random(seed, site.place.way, name) });
  }

  /** `plan` has each approver's vote. One who is not in it leaves the call waiting. */
  draft(kind, tool, plan, { server = this.random.pick(["child", "remote"]), args, ...more } = {}) {
    const { random } = this;
    const marker = `${this.name}-${++this.#made}`;
    const awkward = { first: random.pick(AWKWARD), second: random.pick(AWKWARD), busy_ms: random.below(30) };
    const call = {
      kind,
      server,
      tool,
      arguments: { marker, ...awkward, ...args },
      plan,
      madeAt: now(),
      ...more,
    };
    return (this.site.ledger.calls[marker] = call);
  }

  /** Gives the last attempt. Waiting for approvers uses up no try. */
  async pursue(call, tries = 3) {
    for (let failures = 0; ; await sleep(20 + 60 * Math.min(failures, 5))) {
      const attempt = await this.attempt(call, { isRetry: failures > 0 });
      if (attempt.outcome === "pending" && !this.isQuitting) continue;
      if (attempt.result || attempt.outcome === "rejected" || ++failures >= tries || this.isQuitting)
        return attempt;
    }
  }

  async attempt({ server, tool, arguments: args }, { cancelAfterMs, isRetry } = {}) {
    const { site } = this;
    const attempt = { marker: args.marker, isRetry };
    const _meta = { attempt: site.ledger.attempts.push(attempt) - 1 };
    const { life, reply, cancel } = await site.host.call({ name: `${server}_${tool}`, arguments: args, _meta });
    attempt.life = life;
    site.inFlight.add(attempt);
    site.emit("request");
    const endings = [reply.then(told, lost)];
    if (cancelAfterMs !== undefined) endings.push(sleep(cancelAfterMs, { outcome: "withdrawn" }));
    Object.assign(attempt, await Promise.race(endings));
    if (attempt.outcome === "withdrawn") cancel();
    site.inFlight.delete(attempt);
    if (attempt.result && tool !== "look") site.emit("gated result");
    site.hear(attempt.text ?? "");
    // As the docs tell an operator to, once there is room again.
    const needsRestart = /^AUDIT_FAILED|^HTTP 503/.test(attempt.text) && !site.disk?.isFull;
    if (needsRestart && site.gate.life === life) site.gate.kill("SIGTERM");
    return attempt;
  }

  quit() {
    this.isQuitting = true;
  }
}

/** Only an HTTP refusal is an answer. Any other failure's words are not the gate's, or not about this call. */
const lost = ({ status, message }) => ({ outcome: "lost", text: status ? message : "" });

function told({ result, error }) {
  if (error) return { outcome: "error", text: error.message };
  const [text, meta] = [textOf(result), result._meta ?? {}];
  if (result.isError) return { outcome: meta[REFUSAL]?.outcome ?? "error", text };
  const sha256 = `sha256:${createHash("sha256").update(JSON.stringify(result)).digest("hex")}`;
  return { outcome: "succeeded", text, result: { sha256, commitment: meta[COMMITMENT], permit: meta[PERMIT] } };
}
