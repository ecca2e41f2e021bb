// Starts a deployment's runtime again on what the last kill left, and gathers what the oracle judges.

import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BIN } from "../peers/bench.js";
import { JOURNAL, readLines } from "./journal.js";
import { APPROVERS, Place } from "./place.js";
import { greeted, listening } from "./processes.js";

async function fewAtOnce(keys, find) {
  const [found, left] = [new Map(), new Set(keys).values()];
  const work = async (_, worker) => {
    for (const key of left) found.set(key, await find(key, worker));
  };
  await Promise.all(Array.from({ length: 3 }, work));
  return found;
}

/** Each call in the audit logs, with all of its `records`. */
function loggedCalls(folder) {
  const calls = new Map();
  for (const file of readdirSync(folder).filter((name) => name.endsWith(".jsonl"))) {
    for (const record of readLines(join(folder, file)).filter(({ call }) => call !== undefined)) {
      const key = `${file.split(".")[0]}:${record.call}`;
      calls.set(key, [...(calls.get(key) ?? []), record]);
    }
  }
  return [...calls.values()].map((records) => ({
    ...records.find(({ type }) => type === "call"),
    records: records.sort((a, b) => a.seq - b.seq),
  }));
}

async function ballotsOf(place, name, votes) {
  const { child, ready } = greeted([BIN, "approver"], place.env(name));
  const approver = await ready;
  const sessions = votes
    .filter(({ shown }) => APPROVERS[shown.tool].includes(name))
    .map(({ session }) => session);
  return fewAtOnce(sessions, async (id) => {
    const { result } = await approver.request("tools/call", { name: "read_call", arguments: { id } });
    return result.structuredContent?.ballots ?? [];
  }).finally(() => (child.kill("SIGKILL"), approver.exited));
}

function receiptsOf(place, { attempts, calls }) {
  const results = attempts.filter(({ result }) => result?.commitment);
  const tools = new Map(
    results.map(({ result, marker }) => [result.commitment.session_id, calls[marker].tool]),
  );
  return fewAtOnce(tools.keys(), async (session, worker) => {
    const exported = await place.run("auditor", "receipt", "export", session);
    if (!exported.ok) return exported;
    const [file, keys] = [place.path(`receipt-${worker}.json`), place.path("keys.json")];
    writeFileSync(file, exported.stdout);
    const level = tools.get(session) === "wire" ? ["signed", "--policy", place.policy] : ["witnessed"];
    const verified = await place.run(null, "receipt", "verify", file, "--keys", keys, "--require", ...level);
    return { ...verified, file: JSON.parse(exported.stdout) };
  });
}

export async function gather(folder) {
  const place = new Place(folder);
  const [ledger, server] = [JSON.parse(place.read("ledger.json")), {}];
  const command = [BIN, "runtime", "serve", "--listen", "127.0.0.1:0"];
  const runtime = place.way === "embedded" ? undefined : listening(command, { env: place.env() }, [server]);
  try {
    await runtime?.ready;
    place.address = `127.0.0.1:${server.port}`;
    const keys = place.path("keys.json");
    writeFileSync(keys, (await place.run("auditor", "receipt", "keys")).stdout);
    return {
      ...ledger,
      runs: readLines(place.path(JOURNAL)),
      logged: loggedCalls(place.audit),
      ballots: new Map([
        ...(await ballotsOf(place, "alice", ledger.votes)),
        ...(await ballotsOf(place, "sam", ledger.votes)),
      ]),
      receipts: await receiptsOf(place, ledger),
      audit: await place.run("auditor", "audit", "verify", place.audit, "--runtime", "--keys", keys),
    };
  } finally {
    runtime?.child.kill("SIGKILL");
    await place.endEmbedded();
  }
}
