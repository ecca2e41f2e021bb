// One tour of the everything server, made directly and through the gate, gives one transcript.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Bench, everything, QUORUM } from "./bench.js";
import { inDirection, RESEARCH, tour, withoutTheGate } from "./tour.js";

const SOME = ["get-sum", "get-structured-content", "trigger-long-running-operation", "trigger-sampling-request", RESEARCH];
const GATES = {
  "version 1 with some tools gated": {
    policy: { version: 1, server: "all", rules: SOME.map((tool) => ({ tool, mode: QUORUM, participants: ["alice"] })) },
    isGated: (name) => SOME.includes(name),
  },
  "version 2 with all the other tools gated": {
    policy: {
      version: 2,
      default: "deny",
      hold_ms: 0,
      servers: { all: {} },
      rules: [
        ...SOME.map((tool) => ({ tool, effect: "allow" })),
        { tool: "*", effect: "approve", participants: ["alice"] },
      ],
    },
    isGated: (name) => !SOME.includes(name),
  },
};

test("the gate changes only its name, its instructions, progress while holding and the commitment", async (t) => {
  // One tool prints the environment, which version 2 trims on purpose.
  const upstream = ["env", "-i", ...everything()];
  const direct = await tour(new Bench(t), upstream, () => false);
  assert.deepEqual([...new Set(direct.flatMap((entry) => entry.received?.method ?? []))].sort(), [
    "elicitation/create",
    "notifications/message",
    "notifications/progress",
    "notifications/resources/list_changed",
    "notifications/resources/updated",
    "notifications/tasks/status",
    "notifications/tools/list_changed",
    "roots/list",
    "sampling/createMessage",
    "tasks/get",
    "tasks/result",
  ]);

  for (const [name, { policy, isGated }] of Object.entries(GATES)) {
    await t.test(name, async (t) => {
      const bench = new Bench(t);
      const relayed = withoutTheGate(await tour(bench, bench.gate(policy, upstream), isGated), direct, isGated);
      assert.deepEqual(inDirection(relayed, "received"), inDirection(direct, "received"));
      assert.deepEqual(inDirection(relayed, "sent"), inDirection(direct, "sent"));
      t.diagnostic(`${direct.length} messages compared`);
    });
  }
});
