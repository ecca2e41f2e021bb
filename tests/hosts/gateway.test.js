// Codex as a team's agent: it has a URL and a token, and the server and its secret are the gateway's.

import { Desk } from "./desk.js";

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { Gateway } from "../gateway/gateway.js";
import { Bank } from "../remote/bank.js";
import { codex } from "./hosts.js";

test("Codex: an allowed call runs, and a gated one runs once if it is approved", async (t) => {
  const bank = await Bank.open(t);
  const policy = {
    version: 2,
    default: "allow",
    servers: { bank: { url: bank.url, headers_env: { Authorization: "BANK_KEY" } } },
    rules: [{ tool: "pay", effect: "approve", participants: ["alice"] }],
  };
  const gateway = await Gateway.open(t, { policy, env: { BANK_KEY: "Bearer bank-secret-1" } });
  await gateway.token("alice", "approver");
  const token = await gateway.token("codex", "agent", "alice");
  const desk = await Desk.open(t, { ...codex, env: () => ({ ...codex.env(), GATEWAY_TOKEN: token }) });
  const entry = `url = "${gateway.url}"\nbearer_token_env_var = "GATEWAY_TOKEN"\n`;
  writeFileSync(desk.file, readFileSync(desk.file, "utf8").replace(codex.program, entry));

  const pay = (amount, verb) => ({
    tool: "pay",
    args: { amount },
    async meanwhile() {
      const call = await gateway.held();
      assert.deepEqual([call.source.caller, call.arguments, bank.paid], [{ id: "codex", owner: "alice" }, { amount }, []]);
      await gateway.vote(verb, call);
    },
  });
  const turns = await desk.work([{ tool: "balance", args: {} }, pay(9, "reject"), pay(5, "approve")], codex.consent);
  const [balance, refused, paid] = turns.at(-1).results;
  assert.match(balance, /balance 7/);
  assert.match(refused, /POLICY_DENIED/);
  assert.match(paid, /paid 5/);
  assert.deepEqual(bank.paid, [{ amount: 5 }]);
  assert.deepEqual(new Set(bank.requests.map(({ headers }) => headers.authorization)), new Set(["Bearer bank-secret-1"]));
});
