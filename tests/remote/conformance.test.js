// The official suite's scenarios for a client. Its next version has those of revision 2026-07-28.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Bench } from "../peers/bench.js";

const EXTENSION = "an extension that the gate does not have";
const NEXT = Object.fromEntries(["enterprise-managed-authorization", "dpop", "dpop-nonce", "wif-jwt-bearer"].map((name) => [`auth/${name}`, EXTENSION]));
/** Each with its number of scenarios, and the reason for each that fails. */
const RUNS = [
  ["@modelcontextprotocol/conformance", "--suite all", 26, {
    "auth/cross-app-access-complete-flow": EXTENSION,
    "auth/2025-03-26-oauth-metadata-backcompat": "its metadata names another issuer than its address, which RFC 8414 forbids; the next version mends that",
  }],
  ["conformance-next", "--suite backcompat", 2, {}],
  ["conformance-next", "--requirements 2025-11-25", 25, NEXT],
  ["conformance-next", "--requirements 2026-07-28", 39, NEXT],
];

/** A busy machine may be late, so only a resumption that is too early counts. */
const isFault = ({ status, details }) => ["FAILURE", "WARNING"].includes(status) && !(details?.slightlyLate && !details.tooEarly);

for (const [suite, choice, count, reasons] of RUNS) {
  test(`${suite} ${choice}`, async (t) => {
    const results = new Bench(t).folder("results");
    const args = [`../node_modules/${suite}/dist/index.js`, "client", "--command", "node conformance-client.js", "--timeout", "180000"];
    await new Promise((done) => execFile(process.execPath, [...args, ...choice.split(" "), "-o", results], { cwd: import.meta.dirname, maxBuffer: Infinity }, done));
    const files = globSync("**/checks.json", { cwd: results });
    assert.equal(files.length, count);
    const faults = files.flatMap((file) => {
      const checks = JSON.parse(readFileSync(join(results, file)));
      assert.ok(checks.some(({ status }) => status !== "INFO"), `${file} checked nothing`);
      return checks.some(isFault) ? [[file.replace(/-\d{4}-\d\d-\d\dT.*/, ""), checks.filter(isFault)]] : [];
    });
    assert.deepEqual(faults.filter(([scenario]) => !reasons[scenario]), []);
    assert.equal(faults.length, Object.keys(reasons).length, "a scenario that is listed as failing has passed");
    t.diagnostic(`${count - faults.length} of ${count} pass`);
    faults.forEach(([scenario]) => t.diagnostic(`${scenario} fails: ${reasons[scenario]}`));
  });
}
