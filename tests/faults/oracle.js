// Judges the servers' journal by the ledger of what the host and the approvers really did. Nothing that the
// gate has written can excuse a run: its logs and receipts are only checked for what they must hold.

import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { APPROVERS } from "./place.js";
import { MAX_USES } from "./traffic.js";

const NOT_RUN = ["denied", "rejected", "expired", "refused", "pending"];

const markerOf = (call) => call.arguments?.marker;
const isSame = (a, b) =>
  a.server === b.server && a.tool === b.tool && isDeepStrictEqual(a.arguments, b.arguments);
const saysNotRun = ({ outcome, text }) =>
  NOT_RUN.includes(outcome) || /^[A-Z_]+: tool call \S+ was not run/.test(text);
const recordOf = (call, type) => call.records.findLast((record) => record.type === type);

/** The sessions in which everyone needed began to approve. A vote counts even if its answer was lost. */
function approvalsIn(votes) {
  return [...Map.groupBy(votes, ({ session }) => session).values()].flatMap((cast) => {
    const approving = (name) => cast.find(({ voter, choice }) => voter === name && choice === "approve");
    const needed = APPROVERS[cast[0].shown.tool].map(approving);
    return needed.every(Boolean)
      ? [{ ...needed[0], at: Math.max(...needed.map(({ at }) => at)), uses: 0 }]
      : [];
  });
}

function* judgeRuns({ runs, calls, attempts, votes }) {
  // An approval dies with its gate, so a run takes the oldest that is left of a gate which still lived.
  const approvals = approvalsIn(votes).sort((a, b) => a.life - b.life || a.at - b.at);
  const byMarker = Map.groupBy(approvals, ({ shown }) => markerOf(shown));
  const permits = approvals.filter(({ permit }) => permit);
  const requests = new Set();
  for (const run of runs.toSorted((a, b) => a.at - b.at)) {
    const [marker, attempt] = [markerOf(run), attempts[run.attempt]];
    if (!attempt || attempt.marker !== marker) {
      yield ["unapproved run", `${marker} ran, and no host had asked for it`];
      continue;
    }
    if (!isSame(run, calls[marker])) yield ["altered run", `${marker} did not run as it was sent`];
    if (requests.has(attempt)) yield ["repeated run", `one request for ${marker} ran twice`];
    if (saysNotRun(attempt)) yield ["untrue reply", `${marker} ran, and its host was told: ${attempt.text}`];
    requests.add(attempt);
    if (!APPROVERS[run.tool]) continue;

    const stands = (approval) => approval.at < run.at && attempt.life <= approval.life;
    const covers = ({ shown, permit, uses }) =>
      shown.server === run.server &&
      shown.tool === run.tool &&
      resolve(run.arguments.path).startsWith(`${permit.under}/`) &&
      uses < MAX_USES &&
      calls[marker].madeAt < (calls[markerOf(shown)].permitEndedAt ?? Infinity);
    const own = byMarker.get(marker) ?? [];
    const approval = own.find((it) => stands(it) && !it.isSpent);
    const permit = !approval && permits.find((it) => stands(it) && covers(it));
    if (approval && !isSame(run, approval.shown))
      yield ["altered run", `${marker} did not run as it was approved`];
    if (approval) approval.isSpent = true;
    else if (permit) permit.uses++;
    else if (own.some((it) => it.isSpent))
      yield ["repeated run", `${marker} ran again on an approval that was spent`];
    else yield ["unapproved run", `${marker} ran with no approval or permit`];
  }
}

/** A vote's reason is its number, so one that was lost and cast again does not pass for the first. */
function* judgeVotes({ votes, ballots }) {
  for (const [number, { session, voter, choice, isAcknowledged }] of votes.entries()) {
    const isKept = (ballot) =>
      ballot.voter === voter && ballot.vote === choice && Number(ballot.reason) <= number;
    if (isAcknowledged && !ballots.get(session).some(isKept))
      yield ["lost vote", `${voter}'s in session ${session}`];
  }
}

function* judgeRecords({ runs, logged, votes, audit }) {
  const wasSent = (call) =>
    call.effect === "allow" || (recordOf(call, "forward") && !recordOf(call, "outcome")?.unsent);
  const sent = Map.groupBy(logged.filter(wasSent), markerOf);
  const unspent = new Map(approvalsIn(votes).map((it) => [it.session, it]));
  for (const [marker, { length }] of Map.groupBy(runs, markerOf)) {
    if (length > (sent.get(marker)?.length ?? 0)) yield ["lost record", `a run of ${marker} is in no log`];
  }
  for (const call of logged.filter((it) => wasSent(it) && APPROVERS[it.tool] && !recordOf(it, "permitted"))) {
    const session = recordOf(call, "decision")?.session_id;
    const isOwn = markerOf(unspent.get(session)?.shown ?? {}) === markerOf(call) && unspent.delete(session);
    if (!isOwn)
      yield ["bad log", `${markerOf(call)} was forwarded on session ${session}, which was not its to spend`];
  }
  if (!audit.ok)
    yield [
      "bad log",
      audit.output
        .split("\n")
        .filter((line) => !/^(ok|note) /.test(line))
        .join("\n"),
    ];
}

function* judgeResults({ attempts, calls, runs, logged, receipts }) {
  const ran = new Set(runs.map(({ attempt }) => attempt));
  const outcomes = new Map(logged.map((call) => [recordOf(call, "outcome")?.result?.sha256, markerOf(call)]));
  for (const [number, { marker, text, result }] of attempts.entries()) {
    if (!result) continue;
    if (!ran.has(number) || text !== `ran ${number}`)
      yield ["untrue reply", `${marker} got a result that is not its own`];
    if (outcomes.get(result.sha256) !== marker) yield ["lost record", `the outcome of ${marker} is in no log`];
    if (!APPROVERS[calls[marker].tool] || result.permit) continue;
    const { ok, output, file } = receipts.get(result.commitment?.session_id) ?? {
      output: "its result names none",
    };
    if (!ok) yield ["bad receipt", `${marker}: ${output}`];
    else if (
      !isSame(file.call, calls[marker]) ||
      file.receipt.commitment_hash !== result.commitment.commitment_hash
    ) {
      yield ["bad receipt", `that of ${marker} is for another call`];
    }
  }
}

/** Each breach, as its kind and what happened. */
export const judge = (evidence) =>
  [judgeRuns, judgeVotes, judgeRecords, judgeResults].flatMap((it) => [...it(evidence)]);
