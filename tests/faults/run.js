// Kills, full disks and cut connections under traffic, and then the oracle's verdict. It needs Linux.
//
//   node tests/faults/run.js [--faults 1000] [--seed 1] [--keep FOLDER]
//
// A seed fixes the calls, the faults and their moments, but not how the system schedules them.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { countsOf, neverMet, table } from "./counts.js";
import { gather } from "./evidence.js";
import { judge } from "./oracle.js";
import { WAYS } from "./place.js";
import { storm } from "./storm.js";

const SIGNALS = ["SIGINT", "SIGTERM"];
const { values } = parseArgs({
  options: {
    faults: { type: "string", default: "1000" },
    seed: { type: "string", default: "1" },
    keep: { type: "string" },
    "in-namespace": { type: "boolean", default: false },
  },
});
const { seed, keep, "in-namespace": canMount } = values;
const faults = Number(values.faults);
if (!Number.isInteger(faults) || faults < 1) throw new Error(`--faults takes a count, not ${values.faults}`);

if (!canMount && spawnSync("unshare", ["-Urm", "mount", "-t", "tmpfs", "tmpfs", tmpdir()]).status === 0) {
  const inner = spawn("unshare", ["-Urm", ...process.argv, "--in-namespace"], { stdio: "inherit" });
  SIGNALS.forEach((signal) => process.on(signal, () => inner.kill(signal)));
  process.exit((await once(inner, "exit"))[0] ?? 1);
}

if (keep) mkdirSync(keep);
const folder = realpathSync(keep ?? mkdtempSync(join(tmpdir(), "macp-faults-")));
console.log(`${faults} faults with seed ${seed}, in ${folder}`);
const interrupted = new Promise((_, reject) =>
  SIGNALS.forEach((signal) => process.on(signal, () => reject(new Error(signal)))),
);
const shareOf = (at) => Math.floor((faults + at) / WAYS.length);

const [columns, failures] = [Object.fromEntries(WAYS.map((way) => [way, {}])), []];
const examine = async (way, at) => {
  // A thousand uses of a permit would be most of a short run, so it leaves them out.
  const terms = { seed, faults: shareOf(at), canMount, reachesLimit: faults >= 300 };
  await storm(join(folder, way), { ...terms, interrupted });
  const evidence = await gather(join(folder, way));
  const [counts, breaches] = [countsOf(evidence, way, terms), judge(evidence)];
  columns[way] = { ...counts, Breaches: breaches.length };
  return [...evidence.mishaps.map((text) => ["mishap", text]), ...breaches, ...neverMet(counts)];
};
for (const [at, { value, reason }] of (await Promise.allSettled(WAYS.map(examine))).entries()) {
  for (const [kind, what] of value ?? [["mishap", reason.stack]])
    failures.push(`${WAYS[at]}: ${kind}: ${what}`);
}

console.log(table(columns));
failures.slice(0, 30).forEach((failure) => console.log(failure));
if (!canMount) console.error("NOT RUN: full disks, because this machine allows no tmpfs in a user namespace");
const verdict = failures.length
  ? `FAILED ${failures.length} checks`
  : canMount
    ? "Passed"
    : "Passed WITHOUT FULL DISKS";
const isKept = keep || failures.length;
console.log(
  `${verdict}, with seed ${seed}, in ${Math.round(process.uptime())} s.${isKept ? ` Its files are in ${folder}` : ""}`,
);
if (!isKept) rmSync(folder, { recursive: true });
process.exit(failures.length ? 1 : 0);
