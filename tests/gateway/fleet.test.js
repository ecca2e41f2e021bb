// Two gateways behind nginx on a real macp-runtime, one of which is killed under load.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { COMMITMENT, textOf, until } from "../peers/bench.js";
import { Fleet } from "./fleet.js";

const AGENTS = 20;
/** What each agent asks for, one call after another. */
const ROUND = ["approve", "reject", "approve", "approve"];
const KILL_AT_VOTE = AGENTS * 1.5;

/** The agents' calls, and alice, who votes as each call's `wish` says. */
class Load {
  /** By the call's `text`, which is unique. */
  sent = new Map();
  votes = [];

  constructor(fleet) {
    this.fleet = fleet;
  }

  send(agent, wish, more) {
    const args = { text: randomUUID(), wish, by: agent.name, amount: this.sent.size + 0.5, memo: 'größer "😀"\n', ...more };
    const call = { agent, arguments: args };
    this.sent.set(args.text, call);
    call.done = agent.call("write_note", args).then((result) => Object.assign(call, { result, isCut: !result }));
    return call;
  }

  runsOf(call) {
    return this.fleet.runs("write_note").filter((run) => run.arguments.text === call.arguments.text);
  }

  async waiting() {
    return (await this.fleet.asApprover("list_calls")).calls;
  }

  /** The sessions that wait for a vote on these arguments. */
  async sessionsOf(call) {
    return (await this.waiting()).filter((held) => held.arguments.text === call.arguments.text);
  }

  async vote(held, vote) {
    assert.deepEqual(this.runsOf(held), [], "it ran before this vote, or is being asked again after it ran");
    this.votes.push({ vote, gateway: held.asked_by, arguments: held.arguments });
    await this.fleet.asApprover("decide_call", { id: held.session_id, vote, reason: "as wished" });
  }

  async voteUntil(work, afterEach = () => {}) {
    let isDone = false;
    const voting = async () => {
      for (; !isDone; await sleep(20)) {
        for (const held of (await this.waiting()).filter((it) => it.arguments.wish !== "leave")) {
          await this.vote(held, held.arguments.wish);
          await afterEach();
        }
      }
    };
    return (await Promise.all([work.finally(() => (isDone = true)), voting()]))[0];
  }
}

test("when one of two gateways is killed, nothing runs twice, unapproved or altered, and its agents go on", { timeout: 300_000 }, async (t) => {
  const fleet = await Fleet.open(t, { agents: AGENTS });
  const [load, { agents }] = [new Load(fleet), fleet];

  // A token keeps to one gateway, and both have some.
  for (let round = 0; round < 3; round++) {
    for (const result of await Promise.all(agents.map((agent) => agent.call("read_note", { by: agent.name })))) assert.ok(result && !result.isError);
  }
  const homes = new Map(fleet.runs("read_note").map((run) => [run.arguments.by, run.gateway]));
  assert.equal(fleet.runs("read_note").length, AGENTS * 3);
  for (const run of fleet.runs("read_note")) assert.equal(run.gateway, homes.get(run.arguments.by));
  assert.equal(new Set(homes.values()).size, 2);
  // Only a stateless call could be taken by the other gateway, if the proxy repeated it.
  const first = agents.find((agent) => agent.isStateless);
  const victim = fleet.gateways.find(({ name }) => name === homes.get(first.name));
  const survivor = fleet.gateways.find((gateway) => gateway !== victim);
  const isVictims = ({ agent }) => homes.get(agent.name) === victim.name;

  // At the kill, every agent has a call that is held, and one has a call that its server has yet to answer.
  const left = agents.map((agent) => load.send(agent, "leave"));
  await until("a held call of each agent", async () => (await load.waiting()).length === AGENTS);
  const running = load.send(first, "approve", { script: { silent: true } });
  await load.voteUntil(until("the unanswered call to run", () => load.runsOf(running).length));

  // Until a reply has begun, nginx could still repeat its request. These are sent just before the kill.
  const unanswered = { by: first.name, script: { silent: true } };
  let ungated, inFlight;
  const rounds = agents.map(async (agent) => {
    for (const wish of ROUND) await load.send(agent, wish).done;
  });
  await load.voteUntil(Promise.all(rounds), async () => {
    if (load.votes.length !== KILL_AT_VOTE) return;
    ungated = first.call("read_note", unanswered);
    await until("the ungated call to run", () => fleet.runs("read_note").some((run) => run.arguments.script));
    inFlight = [...load.sent.values()].filter((call) => isVictims(call) && call.isCut === undefined);
    await victim.stop("SIGKILL");
  });
  assert.ok(inFlight.includes(running) && left.filter(isVictims).every((call) => inFlight.includes(call)));
  assert.deepEqual(fleet.runs("read_note").filter((run) => run.arguments.script), [{ gateway: victim.name, arguments: unanswered }]);
  assert.equal(await ungated, undefined);
  assert.ok((await running.done).isCut);

  // What the dead gateway held is still open at the runtime. Approving it runs nothing, and does not count for a repeat.
  const orphans = left.filter(isVictims);
  for (const call of orphans) {
    assert.ok((await call.done).isCut);
    const sessions = await load.sessionsOf(call);
    assert.deepEqual(sessions.map((held) => held.asked_by), [victim.name]);
    await load.vote(sessions[0], "approve");
  }
  const repeat = orphans[0].agent.call("write_note", orphans[0].arguments);
  const again = await until("the repeat to be held", async () => (await load.sessionsOf(orphans[0]))[0]);
  assert.equal(again.asked_by, survivor.name);
  await load.vote(again, "reject");
  assert.match(textOf(await repeat), /alice rejected/);

  // Every agent goes on, and what the survivor held all along is still good.
  const kept = left.find((call) => !isVictims(call));
  await load.vote((await load.sessionsOf(kept))[0], "approve");
  const last = await load.voteUntil(Promise.all([kept.done, ...agents.map((agent) => load.send(agent, "approve").done)]));
  for (const call of last) assert.deepEqual(load.runsOf(call), [{ gateway: survivor.name, arguments: call.arguments }]);
  await survivor.stop();

  const runs = fleet.runs("write_note");
  assert.equal(new Set(runs.map((run) => run.arguments.text)).size, runs.length, "a call ran twice");
  for (const run of runs) {
    assert.deepEqual(run.arguments, load.sent.get(run.arguments.text).arguments);
    assert.deepEqual(load.votes.filter((vote) => vote.arguments.text === run.arguments.text), [{ vote: "approve", ...run }]);
  }
  for (const call of await Promise.all([...load.sent.values()].map(({ done }) => done))) {
    const count = load.runsOf(call).length;
    if (call.arguments.wish !== "approve" && call !== kept) assert.equal(count, 0);
    else if (call.isCut) assert.ok(isVictims(call), "a call to the survivor was cut off");
    else assert.ok(call.result._meta?.[COMMITMENT] && count === 1, textOf(call.result));
    if (call.arguments.wish === "reject" && !(call.isCut && isVictims(call))) assert.match(textOf(call.result), /alice rejected/);
  }
  const before = runs.filter((run) => run.gateway === victim.name).length;
  t.diagnostic(`${load.sent.size} calls, ${runs.length} runs; the killed gateway had ${orphans.length} agents, ${before} runs and ${inFlight.length} calls in flight`);
});
