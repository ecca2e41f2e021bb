// A real host calls home. Importing this first moves the test file into a network namespace that has only loopback.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";

const namespace = readlinkSync("/proc/self/ns/net");
const outer = process.env.OUTER_NETWORK_NAMESPACE;

if (!outer) {
  const env = { ...process.env, OUTER_NETWORK_NAMESPACE: namespace };
  const self = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const { status, error } = spawnSync("unshare", ["-Urn", ...self], { env, stdio: "inherit" });
  assert.ifError(error);
  process.exit(status ?? 1);
}

assert.notEqual(namespace, outer);
execFileSync("ip", ["link", "set", "lo", "up"]);
assert.deepEqual(Object.keys(networkInterfaces()), ["lo"]);
