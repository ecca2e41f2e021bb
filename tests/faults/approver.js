// Someone who votes on each call that waits for them as its plan says, and notes each vote before casting it.

import { setTimeout as sleep } from "node:timers/promises";
import { BIN, textOf } from "../peers/bench.js";
import { now } from "./journal.js";
import { APPROVERS } from "./place.js";
import { greeted } from "./processes.js";

const TRIES = 30;

export class Approver {
  /** For each vote under way, by session, how to kill the process that casts it. */
  #voting = new Map();
  #errands = new Set();
  #isStopped = false;

  constructor(site, name) {
    const command = [BIN, "approver", ...(name === "alice" ? [] : ["--key", site.place.path(`${name}.key`)])];
    Object.assign(this, { site, name, service: site.keep(name, () => greeted(command, site.place.env(name))) });
    site.on("held", (tool, session) => {
      if (!APPROVERS[tool].includes(name)) return;
      const errand = this.#attend(session).finally(() => this.#errands.delete(errand));
      this.#errands.add(errand);
    });
  }

  killMidVote() {
    return [...this.#voting.values()].some((kill) => kill());
  }

  stop() {
    this.#isStopped = true;
    return Promise.all(this.#errands);
  }

  /** After a failure they look again, and vote again if the call still waits for them. */
  async #attend(id) {
    for (let tries = 0; tries < TRIES && !this.#isStopped; await sleep(50 * ++tries)) {
      const held = (await this.#ask("read_call", { id })).result?.structuredContent;
      if (!held) continue;
      const isAwaited = held.state === "waiting" && !held.ballots.some(({ voter }) => voter === this.name);
      const choice = isAwaited && !this.#isStopped && this.#choose(held);
      if (!choice || (await this.#cast(held, choice))) return;
    }
  }

  /** Most calls get one approval and no more, so that a second run has nothing to hide behind. */
  #choose({ session_id, arguments: args }) {
    const call = this.site.ledger.calls[args?.marker];
    if (!call) return void this.site.ledger.mishaps.push(`session ${session_id} shows a call that nobody made`);
    const choice = call.plan[this.name];
    if (choice !== "approve" || call.isApprovedAgain) return choice;
    return (call.session ??= session_id) === session_id ? "approve" : "reject";
  }

  async #cast({ session_id: session, server, tool, arguments: args }, choice) {
    const { site, name: voter } = this;
    const call = site.ledger.calls[args.marker];
    const permit = choice === "approve" ? call.permit : undefined;
    call.hasApproval ||= choice === "approve";
    const shown = { server, tool, arguments: args };
    const vote = { session, voter, choice, permit, shown, at: now(), life: site.gate.life };
    const reason = String(site.ledger.votes.push(vote) - 1);
    const casting = permit ? this.#permit(session, reason, permit) : this.#decide(session, reason, choice);
    site.emit("vote");
    const { ok, output } = await casting;
    this.#voting.delete(session);
    site.hear(output);
    vote.isAcknowledged = ok;
    if (ok) site.emit("acknowledgement");
    return ok;
  }

  async #decide(id, reason, vote) {
    this.#voting.set(id, () => this.service.kill());
    const { result } = await this.#ask("decide_call", { id, vote, reason });
    return { ok: Boolean(result && !result.isError), output: result?.isError ? textOf(result) : "" };
  }

  #permit(id, reason, { under, seconds }) {
    const terms = ["--reason", reason, "--for", `${seconds}s`, "--under", under];
    const command = this.site.place.run(this.name, "approvals", "approve", id, ...terms);
    this.#voting.set(id, () => !command.child.killed && command.child.kill("SIGKILL"));
    return command;
  }

  #ask(name, args) {
    return this.service
      .up()
      .then((wire) => wire.request("tools/call", { name, arguments: args }))
      .catch(() => ({}));
  }
}
