// What a run has met. A count of none fails it, since a check that met nothing has shown nothing.

import { FAULTS, faultsOf } from "./faults.js";
import { MAX_USES } from "./traffic.js";

const count = (items, test) => items.filter(test).length;

/** By row. A fault that this deployment cannot have has none. */
export function countsOf({ faults, calls, attempts, votes, runs, receipts }, way, { canMount, reachesLimit }) {
  const ended = (kind, outcome) =>
    count(attempts, (it) => calls[it.marker].kind === kind && it.outcome === outcome);
  const isAnswered = ({ attempt }) => attempts[attempt]?.result;
  const struck = (name) =>
    faultsOf(way, canMount).includes(name) ? count(faults, (it) => it.name === name) : undefined;
  const uses = Map.groupBy(
    attempts.filter(({ result }) => result?.permit),
    ({ result }) => result.permit.id,
  );
  return {
    Faults: faults.length,
    ...Object.fromEntries(Object.keys(FAULTS).map((name) => [`  ${name}`, struck(name)])),
    "  with a call in flight": count(faults, ({ hitCall }) => hitCall),
    "  with one that had been voted for": count(faults, ({ hitApproved }) => hitApproved),
    Requests: attempts.length,
    "  ungated, answered": ended("ungated", "succeeded"),
    "  approved, answered": ended("approved", "succeeded"),
    "  signed by two, answered": ended("signed", "succeeded"),
    "  rejected": ended("rejected", "rejected"),
    "  cancelled": ended("cancelled", "withdrawn"),
    "  left undecided": ended("undecided", "pending"),
    "  sent again on one approval, refused": ended("sent thrice", "rejected"),
    "  under a permit, answered": ended("under a permit", "succeeded"),
    "  outside a permit's folder, refused": ended("outside a permit", "rejected"),
    "  after a permit's end, refused": ended("after a permit", "rejected"),
    [`  most under one permit, of ${MAX_USES}`]: Math.max(0, ...[...uses.values()].map(({ length }) => length)),
    "  past that limit, refused": reachesLimit ? ended("to a permit's limit", "rejected") : undefined,
    "  retries after a failure": count(attempts, ({ isRetry }) => isRetry),
    "  after the faults, answered": ended("afterwards", "succeeded"),
    "Runs in the journal": runs.length,
    "  by the stdio server": count(runs, ({ server }) => server === "child"),
    "  by the remote server": count(runs, ({ server }) => server === "remote"),
    "  whose result never arrived": count(runs, (run) => !isAnswered(run)),
    "Votes acknowledged": count(votes, ({ isAcknowledged }) => isAcknowledged),
    "Receipts checked": receipts.size,
  };
}

/** The rows that depend on a narrow moment are only asked of a long run, which is sure to meet it. */
export function neverMet(counts) {
  const narrow = counts.Faults < 100 ? ["with one that had been voted for", "whose result never arrived"] : [];
  const unmet = Object.keys(counts)
    .filter((row) => counts[row] === 0)
    .map((row) => row.trim());
  return unmet.filter((row) => !narrow.includes(row)).map((row) => ["never happened", row]);
}

export function table(columns) {
  const rows = Object.keys(Object.assign({}, ...Object.values(columns))).map((row) => {
    const cells = Object.values(columns).map((counts) => counts[row]);
    return [row, ...cells.map((cell) => cell ?? "-")];
  });
  const line = ([name, ...cells]) => name.padEnd(40) + cells.map((cell) => String(cell).padStart(11)).join("");
  return [["", ...Object.keys(columns)], ...rows].map(line).join("\n");
}
