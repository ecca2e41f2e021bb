// The official suite's scenarios for a server, with and without the gateway. Its next version has those of revision 2026-07-28.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { globSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { Bench } from "../peers/bench.js";
import { Gateway } from "./gateway.js";

const SPECIMEN = join(import.meta.dirname, "specimen.js");
const LOCAL = { command: process.execPath, args: [SPECIMEN] };
/** The checks that judge a stream, by scenario. The gateway sends a reply that nothing precedes as JSON, which the protocol allows. */
const NEED_A_STREAM = {
  "server-sse-multiple-streams": ["server-sse-streams-functional"],
  "server-sse-polling": ["server-sse-priming-event", "server-sse-retry-field"],
};
const NOT_PASSED = {
  "server-sse-polling": "neither the server nor the gateway lets a client resume a stream, which is optional",
  "tasks-status-notifications": "the suite skips it for every server",
};
/**
 * Each with its number of scenarios, how many of them pass, and the servers behind the gateway.
 * A local server starts anew for each session, so only the second run, which has all the first one's scenarios, pays for that.
 * A shared server cannot ask a client of the older style anything.
 */
const RUNS = [
  ["@modelcontextprotocol/conformance", "--suite all", 32, 31, ["remote"]],
  ["conformance-next", "--requirements 2025-11-25", 33, 32, ["local", "remote"]],
  ["conformance-next", "--requirements 2026-07-28", 50, 49, ["local", "remote", "shared"]],
];
/** What `server-stateless` says when nothing came in the half second or so for which it reads a stream. */
const SILENCE = /failed to (open|receive|yield|return)|arrived on the open subscription/i;

async function remoteSpecimen(t) {
  const server = spawn(process.execPath, [SPECIMEN, "http"], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill());
  const [port] = await once(server.stdout, "data");
  return `http://127.0.0.1:${Number(port)}/mcp`;
}

/** The suite sends no token. This adds one, and leaves all else as it was sent, Host and Origin included. */
async function withToken(t, url, token) {
  const shim = createServer((incoming, outgoing) => {
    const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${token}`];
    const onward = request(url, { method: incoming.method, headers, agent: false }, (response) => {
      outgoing.writeHead(response.statusCode, response.rawHeaders).flushHeaders();
      pipeline(response, outgoing, () => {});
    });
    incoming.pipe(onward).on("error", () => outgoing.destroy());
    outgoing.on("close", () => onward.destroy());
  });
  t.after(() => shim.close().closeAllConnections());
  await once(shim.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${shim.address().port}/mcp`;
}

async function behindGateway(t, server) {
  const gateway = await Gateway.open(t, { policy: { version: 2, default: "allow", servers: { specimen: server }, rules: [] } });
  return withToken(t, gateway.url, await gateway.token("suite", "agent"));
}

/** Each scenario's checks, by its name. */
async function run(t, suite, choice, url) {
  const results = new Bench(t).folder("results");
  const args = [`../node_modules/${suite}/dist/index.js`, "server", "--url", url, ...choice.split(" "), "-o", results];
  await new Promise((done) => execFile(process.execPath, args, { cwd: import.meta.dirname, maxBuffer: Infinity }, done));
  const read = (file) => [file.replace(/^server-|-\d{4}-\d\d-\d\dT.*/g, ""), JSON.parse(readFileSync(join(results, file)))];
  return Object.fromEntries(globSync("**/checks.json", { cwd: results }).map(read));
}

/** A busy machine may be late, so a silence counts only when it has come three times. */
async function examine(t, suite, choice, url) {
  const results = await run(t, suite, choice, url);
  const wasLate = () => results["server-stateless"]?.some(({ errorMessage = "" }) => SILENCE.test(errorMessage));
  for (let tries = 1; tries < 3 && wasLate(); tries++) {
    t.diagnostic("server-stateless met a silent stream, and runs again");
    Object.assign(results, await run(t, suite, "--scenario server-stateless --spec-version 2026-07-28", url));
  }
  return results;
}

const isVerdict = ({ status }) => status !== "INFO";
const passes = (checks) => checks.some(isVerdict) && checks.filter(isVerdict).every(({ status }) => status === "SUCCESS");
const passed = (results) => Object.keys(results).filter((scenario) => passes(results[scenario]));
const wasJson = (checks) => checks.some(({ status, details }) => status === "INFO" && /^Server returned JSON/.test(details?.message));
const verdicts = (checks) => checks.filter(isVerdict).map(({ id, name, status, errorMessage }) => [id, name, status, errorMessage].join(" ").trim());

function summary(results) {
  const checks = Object.values(results).flat().filter(isVerdict);
  const good = checks.filter(({ status }) => status === "SUCCESS");
  return `${passed(results).length} of ${Object.keys(results).length} scenarios and ${good.length} of ${checks.length} checks pass`;
}

const SERVERS = {
  local: () => LOCAL,
  remote: async (t) => ({ url: await remoteSpecimen(t) }),
  shared: () => ({ ...LOCAL, shared: true }),
};

for (const [suite, choice, count, passing, ways] of RUNS) {
  test(`${suite} ${choice}`, async (t) => {
    const direct = await examine(t, suite, choice, await remoteSpecimen(t));
    const others = Object.keys(direct).filter((scenario) => !passes(direct[scenario]));
    assert.deepEqual(others.filter((scenario) => !NOT_PASSED[scenario]).map((scenario) => [scenario, verdicts(direct[scenario])]), []);
    assert.deepEqual([Object.keys(direct).length, passed(direct).length], [count, passing]);
    t.diagnostic(`directly, ${summary(direct)}`);
    others.forEach((scenario) => t.diagnostic(`${scenario} does not pass: ${NOT_PASSED[scenario]}`));

    for (const way of ways) {
      await t.test(`the same through the gateway, with a ${way} server`, async (t) => {
        const relayed = await examine(t, suite, choice, await behindGateway(t, await SERVERS[way](t)));
        t.diagnostic(summary(relayed));
        assert.deepEqual(Object.keys(relayed).sort(), Object.keys(direct).sort());
        const differences = Object.entries(relayed).flatMap(([scenario, checks]) => {
          const moot = (wasJson(checks) && NEED_A_STREAM[scenario]) || [];
          if (moot.length > 0) t.diagnostic(`${moot.join(" and ")} did not apply, because the reply came as JSON`);
          const [expected, actual] = [verdicts(direct[scenario].filter(({ id }) => !moot.includes(id))), verdicts(checks)];
          const only = (these, those) => these.filter((verdict) => !those.includes(verdict));
          return isDeepStrictEqual(actual, expected) ? [] : [{ scenario, directly: only(expected, actual), relayed: only(actual, expected) }];
        });
        assert.deepEqual(differences, []);
        assert.equal(passed(relayed).length, passing);
      });
    }
  });
}
