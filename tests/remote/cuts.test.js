// 1,000 approved calls through a proxy that cuts connections at random points. SEED picks other points.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { test } from "node:test";
import { BIN, textOf, until } from "../peers/bench.js";
import { Bank } from "./bank.js";
import { GATED, Office } from "./office.js";
import { Wire } from "./wire.js";

const AT_ONCE = 10;
const SHARES = { stream: 400, json: 300, sse: 300 };

function seeded(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** Each connection gets some bytes in each direction, and is then closed or reset. */
async function cuttingProxy(t, port, random) {
  const proxy = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    const isReset = random() < 0.5;
    for (const [from, to] of [[near, far], [far, near]]) {
      let left = Math.floor(random() * 4000);
      from.setNoDelay().on("error", () => {}).on("close", () => to.end());
      from.on("data", (bytes) => {
        if (left < 0) return;
        to.write(bytes.subarray(0, left));
        if ((left -= bytes.length) >= 0) return;
        proxy.cuts++;
        for (const socket of [near, far]) isReset && !socket.connecting ? socket.resetAndDestroy() : socket.end();
      });
    }
    t.after(() => [near, far].forEach((socket) => socket.destroy()));
  });
  t.after(() => proxy.close());
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return Object.assign(proxy, { cuts: 0 });
}

for (const [style, count] of Object.entries(SHARES)) {
  test(`${style}: none of ${count} runs twice, and each has a true outcome`, async (t) => {
    const random = seeded(Number(process.env.SEED ?? 1) + count);
    const bank = await Bank.open(t, { style });
    const proxy = await cuttingProxy(t, bank.http.address().port, random);
    const office = new Office(t).write({ bank: { url: `http://127.0.0.1:${proxy.address().port}/mcp` } }, GATED);
    const host = office.start();
    await until("a handshake to get through", async () => (await host.greet()).result);
    const alice = office.own(new Wire([BIN, "approver", "--as", "alice"], office.env));
    await alice.greet();
    const ask = async (name, args) => (await alice.request("tools/call", { name, arguments: args })).result;

    const told = [];
    while (told.length < count) {
      const calls = Array.from({ length: AT_ONCE }, (_, at) => host.call("pay", { amount: told.length + at }));
      const held = await until("the calls", async () => {
        const { calls } = (await ask("list_calls", {})).structuredContent;
        return calls.length === AT_ONCE && calls;
      });
      if (random() < 0.2) bank.sessions.clear();
      const votes = await Promise.all(held.map(({ session_id }) => ask("decide_call", { id: session_id, vote: "approve", reason: "Fine." })));
      votes.forEach((vote) => assert.ok(!vote.isError, textOf(vote)));
      told.push(...(await Promise.all(calls)));
    }
    await host.close();

    const logged = new Map((await office.logged()).map((call) => [call.arguments.amount, call]));
    const tally = {};
    for (const [amount, text] of told.entries()) {
      const runs = bank.paid.filter((args) => args.amount === amount).length;
      const outcome = text === `paid ${amount}` ? "succeeded" : { UNKNOWN_OUTCOME: "unknown_outcome", UNAVAILABLE: "refused" }[text.split(":")[0]];
      assert.ok({ succeeded: [1], unknown_outcome: [0, 1], refused: [0] }[outcome]?.includes(runs), `it ran ${runs} times: ${text}`);
      assert.equal(logged.get(amount).outcome, outcome);
      tally[`${outcome}, ran ${runs}`] = (tally[`${outcome}, ran ${runs}`] ?? 0) + 1;
    }
    t.diagnostic(`${proxy.cuts} cuts: ${JSON.stringify(tally)}`);
    for (const kind of ["succeeded, ran 1", "unknown_outcome, ran 0", "unknown_outcome, ran 1"]) assert.ok(tally[kind], `no call was ${kind}`);
    await office.cli("audit", "verify");
  });
}
