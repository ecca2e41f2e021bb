// The short form of the fault run, and proof on its files that the oracle can fail. SEED picks another run.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { countsOf, neverMet } from "./counts.js";
import { gather } from "./evidence.js";
import { judge } from "./oracle.js";
import { script } from "./place.js";
import { MAX_USES } from "./traffic.js";

const root = realpathSync(mkdtempSync(join(tmpdir(), "macp-faults-")));
process.on("exit", () => process.exitCode || rmSync(root, { recursive: true }));

function dropLines(file, isDropped) {
  const lines = readFileSync(file, "utf8").trimEnd().split("\n");
  writeFileSync(file, `${lines.filter((line) => !isDropped(JSON.parse(line))).join("\n")}\n`);
}

function assertFinds(breaches, kind, words) {
  assert.ok(
    breaches.some(([it, what]) => it === kind && what.includes(words)),
    `no ${kind} in ${JSON.stringify(breaches)}`,
  );
}

test("30 faults break no promise", async (t) => {
  const args = [
    script("run.js"),
    "--faults",
    "30",
    "--seed",
    process.env.SEED ?? "1",
    "--keep",
    join(root, "run"),
  ];
  const [code] = await once(spawn(process.execPath, args, { stdio: ["ignore", 2, 2] }), "exit");
  assert.equal(code, 0);

  // The copy's runtime is started anew, as the original's was.
  const folder = join(root, "embedded");
  execFileSync("cp", ["-a", join(root, "run/embedded"), folder]);
  rmSync(join(folder, "home/runtime/endpoint.json"));
  const sound = await gather(folder);
  assert.deepEqual(judge(sound), []);

  const { calls, attempts, runs, votes } = sound;
  const attemptAt = (kind, outcome) =>
    attempts.find((it) => calls[it.marker].kind === kind && it.outcome === outcome);
  const approved = attemptAt("approved", "succeeded");
  const honest = runs.find(({ attempt }) => attempts[attempt] === approved);
  /** The breaches if each of these requests had been sent once more, and had run. */
  const withRuns = (...again) => {
    const planted = again.map(({ marker }, at) => ({
      ...calls[marker],
      attempt: attempts.length + at,
      at: Infinity,
    }));
    const sent = again.map(({ marker, life }) => ({ marker, life }));
    return judge({ ...sound, attempts: [...attempts, ...sent], runs: [...runs, ...planted] });
  };

  for (const kind of ["rejected", "undecided", "outside a permit", "after a permit"]) {
    await t.test(`the oracle finds a run of a call of the kind "${kind}"`, () => {
      const attempt = attemptAt(kind, kind === "undecided" ? "pending" : "rejected");
      assertFinds(withRuns(attempt), "unapproved run", attempt.marker);
    });
  }

  await t.test("the oracle finds a run past a permit's limit", () => {
    const attempt = attemptAt("under a permit", "succeeded");
    const unapproved = (uses) =>
      withRuns(...Array(uses).fill(attempt)).filter(([kind]) => kind === "unapproved run");
    assert.deepEqual(unapproved(MAX_USES / 2), []);
    assertFinds(unapproved(MAX_USES), "unapproved run", attempt.marker);
  });

  await t.test("the oracle finds a run on the approval of a gate that has died", () => {
    const later = attempts.map((it) => (it === approved ? { ...it, life: Infinity } : it));
    assertFinds(judge({ ...sound, attempts: later }), "unapproved run", approved.marker);
  });

  await t.test("the oracle finds a request that ran twice, and a retry on a spent approval", () => {
    assertFinds(judge({ ...sound, runs: [...runs, honest] }), "repeated run", "ran twice");
    assertFinds(withRuns(attemptAt("sent thrice", "succeeded")), "repeated run", "was spent");
  });

  await t.test("the oracle finds an altered run", () => {
    const altered = { ...honest, arguments: { ...honest.arguments, busy_ms: -1 } };
    const breaches = judge({ ...sound, runs: runs.map((run) => (run === honest ? altered : run)) });
    for (const words of ["as it was sent", "as it was approved"]) assertFinds(breaches, "altered run", words);
  });

  await t.test("the oracle finds a result with no run, and a run whose host was told otherwise", () => {
    assertFinds(
      judge({ ...sound, runs: runs.filter((run) => run !== honest) }),
      "untrue reply",
      approved.marker,
    );
    const denying = attempts.map((it) => (it === approved ? { ...it, outcome: "refused" } : it));
    assertFinds(judge({ ...sound, attempts: denying }), "untrue reply", approved.marker);
  });

  await t.test("the oracle finds a vote, records and a receipt that are gone from the disk", async () => {
    const sessions = join(folder, "home/runtime/data/sessions");
    const vote = votes.find(({ isAcknowledged, choice }) => isAcknowledged && choice === "reject");
    dropLines(join(sessions, vote.session, "log.jsonl"), ({ sender }) => sender === vote.voter);
    rmSync(join(sessions, attemptAt("signed", "succeeded").result.commitment.session_id), { recursive: true });
    const audit = join(folder, "home/audit");
    const { records } = sound.logged.find(
      (call) => call.records.at(-1).result?.sha256 === approved.result.sha256,
    );
    const lost = records.filter(({ type }) => type === "forward" || type === "outcome").map(({ hash }) => hash);
    const log = readdirSync(audit).find((name) => readFileSync(join(audit, name), "utf8").includes(lost[0]));
    dropLines(join(audit, log), ({ hash }) => lost.includes(hash));

    const breaches = judge(await gather(folder));
    assertFinds(breaches, "lost vote", vote.session);
    assertFinds(breaches, "lost record", `a run of ${approved.marker}`);
    assertFinds(breaches, "lost record", `the outcome of ${approved.marker}`);
    assertFinds(breaches, "bad log", "BAD");
    assertFinds(breaches, "bad receipt", attemptAt("signed", "succeeded").marker);
  });

  await t.test("a run fails if a fault never struck, or none struck a call", () => {
    const faults = sound.faults
      .filter(({ name }) => name !== "kill the gate")
      .map((it) => ({ ...it, hitCall: false }));
    const unmet = neverMet(countsOf({ ...sound, faults }, "embedded", {})).map(([, row]) => row);
    assert.deepEqual(unmet, ["kill the gate", "with a call in flight"]);
  });
});
