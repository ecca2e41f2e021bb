// A host's remote entry, with its reference to a secret, is wrapped, used and given back.

import { Desk } from "./desk.js";

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { until } from "../peers/bench.js";
import { Bank } from "../remote/bank.js";
import { codex, gemini } from "./hosts.js";

const env = { BANK_KEY: "bank-secret-1" };

for (const host of [codex, gemini]) {
  test(`${host.name}: a remote server gets the same headers through its gate`, async (t) => {
    const bank = await Bank.open(t);
    const desk = await Desk.open(t, { ...host, env: (url) => ({ ...host.env(url), ...env }) });
    const original = readFileSync(desk.file, "utf8").replace(host.program, () => host.remote(bank.url));
    writeFileSync(desk.file, original);
    const sent = () => new Set(bank.sent("tools/call").map(({ headers }) => `${headers.authorization} ${headers["x-team"]}`));
    await desk.work([{ tool: "balance", args: {} }], host.consent);
    assert.deepEqual(sent(), new Set(["Bearer bank-secret-1 blue"]));

    await desk.run(["macp-mcp", "init", "--apply"], env);
    assert.doesNotMatch(readFileSync(desk.file, "utf8"), /bank-secret/);
    const approve = async () => {
      const call = await until("a held call", async () => (await desk.list("approvals", "list"))[0]);
      assert.deepEqual(bank.paid, []);
      await desk.cli("approvals", "approve", call.session_id);
    };
    const turns = await desk.work([{ tool: "balance", args: {} }, { tool: "pay", args: { amount: 5 }, meanwhile: approve }]);
    assert.match(turns.at(-1).results.join(), /balance 7[^]*paid 5/);
    assert.deepEqual([sent().size, bank.paid], [1, [{ amount: 5 }]]);

    await desk.cli("init", "--undo");
    assert.equal(readFileSync(desk.file, "utf8"), original);
  });
}
