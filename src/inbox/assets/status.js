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
  waiting: ["Expired", "plain"], // Its time is up, and the server has yet to say so.
  suspended: ["Suspended", "warn"],
  approved: ["Approved", "good"],
  denied: ["Denied", "bad"],
  expired: ["Expired", "plain"],
  cancelled: ["Cancelled", "plain"],
};

/** Through a tunnel, the browser's clock is not the server's. */
let skew = 0;

/** @param {number} serverNow */
export function setClock(serverNow) {
  skew = serverNow - Date.now();
}

/** @param {Summary} call */
const timeLeft = (call) => call.expires_at - Date.now() - skew;

/** @param {Summary} call */
export const isOpen = (call) => call.state === "waiting" && timeLeft(call) > 0;

/** @param {Summary} call */
export const waitsForMe = (call) => call.waits_for_me && isOpen(call);

/** @param {Summary} call */
export const myVote = (call) => call.voters.find((voter) => voter.is_me)?.vote;

/**
 * @param {Summary} call
 * @returns {[string, Tone]}
 */
export function status(call) {
  if (!isOpen(call)) return STATES[call.state];
  const left = timeLeft(call);
  return [`${duration(left)} left`, left < URGENT_MS ? "warn" : "open"];
}

/** @param {Summary} call */
export function tally({ approvals, threshold }) {
  return threshold === null ? `${approvals} approved` : `${approvals} of ${threshold} approved`;
}

/** @param {Summary} call */
export function askedAt(call) {
  const time = new Date(call.started_at);
  const isToday = time.toDateString() === new Date().toDateString();
  return (isToday ? TIME : DATE_AND_TIME).format(time);
}

/** @param {number} ms */
function duration(ms) {
  const seconds = Math.ceil(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const padded = (/** @type {number} */ number) => String(number % 60).padStart(2, "0");
  if (minutes === 0) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m ${padded(seconds)}s`;
  return `${Math.floor(minutes / 60)}h ${padded(minutes)}m`;
}
