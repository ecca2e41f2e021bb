// What agents ask for, and what the approvers are to say to it.

import { mkdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { now } from "./journal.js";

export const MAX_USES = 1000;
const [YES, NO, BOTH] = [{ alice: "approve" }, { alice: "reject" }, { sam: "approve", sue: "approve" }];

/** A call that asks for a permit, and a maker of calls in the permit's folder, which nobody will approve. */
function permitFor(agent, seconds, server) {
  const under = agent.site.place.path(`files/${agent.name}-${Math.floor(now() * 1000)}`);
  mkdirSync(under, { recursive: true });
  const first = agent.draft("gives a permit", "edit", YES, {
    server,
    args: { path: `${under}/a` },
    permit: { under, seconds },
  });
  const like = (kind, name, args) =>
    agent.draft(kind, "edit", NO, { server: first.server, args: { path: `${under}/${name}`, ...args } });
  return { first, like };
}

async function usePermit(agent, isRevoked) {
  const { first, like } = permitFor(agent, isRevoked ? 600 : 1);
  const { result } = await agent.pursue(first);
  // Its time counts from the Commitment, which came before the result.
  if (result) first.permitEndedAt = now() + first.permit.seconds * 1000;
  const calls = [
    like("under a permit", "b"),
    like("under a permit", "c/d"),
    like("outside a permit", "../out"),
  ];
  await Promise.all(calls.map((call) => agent.pursue(call)));
  if (!result) return;
  if (!isRevoked) while (now() <= first.permitEndedAt) await sleep(50);
  else if ((await agent.site.place.run("alice", "approvals", "revoke", first.session)).ok)
    first.permitEndedAt = now();
  else return;
  await agent.pursue(like("after a permit", "e"));
}

const ERRANDS = [
  (agent) => agent.pursue(agent.draft("ungated", "look", {})),
  (agent) => agent.pursue(agent.draft("approved", "pay", YES)),
  (agent) => agent.pursue(agent.draft("approved", "pay", YES, { isApprovedAgain: true })),
  (agent) => agent.pursue(agent.draft("signed", "wire", BOTH)),
  (agent) => agent.pursue(agent.draft("signed", "wire", BOTH, { isApprovedAgain: true })),
  (agent) => agent.pursue(agent.draft("rejected", "pay", NO)),
  (agent) => agent.pursue(agent.draft("rejected", "wire", { sam: "approve", sue: "reject" })),
  (agent) => agent.attempt(agent.draft("undecided", "wire", agent.random.pick([{}, { sam: "approve" }]))),
  (agent) => agent.attempt(agent.draft("cancelled", "pay", YES), { cancelAfterMs: agent.random.below(80) }),
  (agent) => agent.attempt(agent.draft("cancelled", "pay", {}), { cancelAfterMs: agent.random.below(80) }),
  (agent) => usePermit(agent, true),
  (agent) => usePermit(agent, false),
  async (agent) => {
    const call = agent.draft("sent thrice", "pay", YES);
    await Promise.all([agent.pursue(call), agent.pursue(call)]);
    await agent.pursue(call);
  },
];

export async function work(agent) {
  for (const errand of agent.random.rounds(ERRANDS)) {
    if (agent.isQuitting) return;
    await errand(agent);
  }
}

/** Calls under one permit until the gate asks again. */
export async function usePermitUp(agent) {
  for (let uses = 0; uses < MAX_USES / 2 && !agent.isQuitting;) {
    const { first, like } = permitFor(agent, 3600, "child");
    let isOver = !(await agent.pursue(first)).result;
    uses = 0;
    const use = async () => {
      while (!isOver && uses <= MAX_USES && !agent.isQuitting) {
        const { result, outcome } = await agent.pursue(
          like("to a permit's limit", "b", { first: 0, second: 0, busy_ms: 0 }),
        );
        if (result) agent.site.emit("use", ++uses);
        isOver ||= outcome === "rejected";
      }
    };
    await Promise.all(Array.from({ length: 3 }, use));
  }
}

/** One of each, as soon as the servers are back. */
export async function callAfresh(agent) {
  for (const server of ["child", "remote"]) {
    for (const [tool, plan] of [
      ["pay", YES],
      ["wire", BOTH],
    ]) {
      const call = agent.draft("afterwards", tool, plan, { server, isApprovedAgain: true });
      const { result, text } = await agent.pursue(call, 300);
      if (!result) throw new Error(`no fresh call works after the faults: ${text}`);
    }
  }
}

/** A round without faults, so that each kind of errand meets a working gate however they fall. */
export const doEach = (agent) => Promise.all(ERRANDS.map((errand) => errand(agent)));
