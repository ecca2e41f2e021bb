// How a call stands, in words.

/** @import {Summary, Vote} from "./api.js" */
/** @import {Tone} from "./dom.js" */

const URGENT_MS = 60_000;
const TIME = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DATE_AND_TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

/** @type {Record<Vote, [string, Tone]>} */
export const VOTES = {
  approve: ["Approved", "good"],
  reject: ["Rejected", "bad"],
  abstain: ["Abstained", "plain"],
};

/** @type {Record<Summary["state"], [string, Tone]>} */
const STATES = {
  waiting: ["Time is up", "plain"], // The server has yet to say how it ended.
  suspended: ["Suspended", "warn"],
  approved: ["Approved", "good"],
  denied: ["Denied", "bad"],
  expired: ["Expired", "plain"],
  cancelled: ["Cancelled", "plain"],
};

/** @type {Record<Summary["run"], [string, Tone]>} */
const RUNS = {
  not_run: ["Not run", "plain"],
  running: ["Running", "open"],
  succeeded: ["Ran", "good"],
  failed: ["Ran and failed", "bad"],
  unknown: ["Run unknown", "warn"],
};

/** Through a tunnel, the browser's clock is not the server's. */
let skew = 0;

/** @param {number} serverNow */
export function setClock(serverNow) {
  skew = serverNow - Date.now();
}

/** @param {{expires_at: number}} it */
export const timeLeft = (it) => it.expires_at - Date.now() - skew;

/** @param {Summary} call */
export const hasEnded = (call) => call.state !== "waiting" && call.state !== "suspended";

/** @param {Summary} call */
export const isOpen = (call) => call.state === "waiting" && timeLeft(call) > 0;

/** @param {Summary} call */
export const waitsForMe = (call) => call.waits_for_me && isOpen(call);

/** @param {Summary} call */
export const myVote = (call) => call.voters.find((voter) => voter.is_me)?.vote;

/** @param {Summary} call */
export const titleOf = (call) => (call.flaw ? "Unverified call" : call.title);

/**
 * The order in which calls were sent.
 * @param {Summary} a
 * @param {Summary} b
 */
export const bySending = (a, b) =>
  a.sent_at - b.sent_at || a.number - b.number || Number(a.id > b.id) - Number(a.id < b.id);

/**
 * @param {Summary} call
 * @param {boolean} isCurrent Whether the page would have heard of a change.
 * @returns {[string, Tone]}
 */
export function status(call, isCurrent) {
  if (!isCurrent && !hasEnded(call)) return ["Unknown", "warn"];
  if (call.permit) return ["Under a permit", "open"];
  if (!isOpen(call)) return STATES[call.state];
  const left = timeLeft(call);
  return [`${duration(left)} left`, left < URGENT_MS ? "warn" : "open"];
}

/**
 * @param {Summary} call
 * @param {boolean} isCurrent
 * @returns {[string, Tone]}
 */
export function run(call, isCurrent) {
  const mayStillRun = call.run === "not_run" && (call.state === "approved" || !hasEnded(call));
  if (!isCurrent && (mayStillRun || call.run === "running")) return RUNS.unknown;
  return mayStillRun && hasEnded(call) ? ["Not run", "warn"] : RUNS[call.run];
}

/** @param {Summary} call */
export function tally({ approvals, threshold }) {
  return threshold === null ? `${approvals} approved` : `${approvals} of ${threshold} approved`;
}

/** @param {Summary} call */
export function askedAt(call) {
  const time = new Date(call.sent_at);
  const isToday = time.toDateString() === new Date().toDateString();
  return (isToday ? TIME : DATE_AND_TIME).format(time);
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.ceil(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const padded = (/** @type {number} */ number) => String(number % 60).padStart(2, "0");
  if (minutes === 0) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m ${padded(seconds)}s`;
  return `${Math.floor(minutes / 60)}h ${padded(minutes)}m`;
}
