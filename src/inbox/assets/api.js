// The server's side of the inbox. The shapes are those of view.rs.

import { secret } from "./secret.js";

/**
 * @typedef {"approve" | "reject" | "abstain"} Vote
 * @typedef {{name: string, is_me: boolean, vote: Vote | null, reason: string}} Voter
 * @typedef {{name: string, is_text: boolean, value: string}} Field
 *
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} title
 * @property {string} preview
 * @property {string} asked_by
 * @property {"waiting" | "suspended" | "approved" | "denied" | "expired" | "cancelled"} state
 * @property {boolean} waits_for_me
 * @property {string | null} flaw
 * @property {Voter[]} voters
 * @property {number} approvals
 * @property {number | null} threshold
 * @property {boolean} veto
 * @property {number} started_at
 * @property {number} expires_at
 * @property {string} context_id
 * @property {string | null} commitment_hash
 *
 * @typedef {object} CallRequest
 * @property {string | null} server
 * @property {string | null} tool
 * @property {string | null} description
 * @property {Field[] | null} fields
 *
 * @typedef {object} Changes
 * @property {number} version
 * @property {number} now
 * @property {string} me
 * @property {string | null} problem
 * @property {Summary[]} changed
 * @property {string[] | null} kept
 */

/** Longer than the server lets a poll wait. */
const PATIENCE_MS = 35_000;

/** The server does not know this tab's secret. */
export class Locked extends Error {}

/**
 * Answers once there is something newer than `version`.
 * @param {number} version
 * @returns {Promise<Changes>}
 */
export const changesSince = (version) => send("GET", `calls?since=${version}`, secret());

/**
 * @param {string} id
 * @returns {Promise<CallRequest>}
 */
export const readRequest = (id) => send("GET", `calls/${encodeURIComponent(id)}`, secret());

/**
 * @param {string} id
 * @param {Vote} vote
 * @param {string} reason
 * @returns {Promise<Summary>}
 */
export const castVote = (id, vote, reason) =>
  send("POST", `calls/${encodeURIComponent(id)}/vote`, secret(), { vote, reason });

/**
 * @param {string} id
 * @returns {Promise<string>}
 */
export const readReceipt = (id) => send("GET", `calls/${encodeURIComponent(id)}/receipt`, secret());

/**
 * @param {string} method
 * @param {string} path
 * @param {string} bearer
 * @param {object} [body]
 */
async function send(method, path, bearer, body) {
  const response = await fetch(`/api/${path}`, {
    method,
    headers: {
      authorization: `Bearer ${encodeURIComponent(bearer)}`,
      "content-type": "application/json",
    },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error("the inbox did not answer");
  });
  const answer = await response.json();
  if (!response.ok) throw new (response.status === 401 ? Locked : Error)(answer.error);
  return answer;
}

/** @param {unknown} error */
export const causeOf = (error) => (error instanceof Error ? error.message : String(error));
