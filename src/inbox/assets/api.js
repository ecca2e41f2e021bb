// The server's side of the inbox. The shapes are those of view.rs and passkeys.rs.

import { secret } from "./secret.js";

/**
 * @typedef {"approve" | "reject" | "abstain"} Vote
 * @typedef {{kind: "signed"} | {kind: "void" | "unverified", why: string}} Seal
 * @typedef {{name: string, is_me: boolean, vote: Vote | null, reason: string, permit: string | null, must_sign: boolean, seal: Seal | null}} Voter
 * @typedef {{name: string, is_text: boolean, is_prose: boolean, value: string}} Field
 * @typedef {{kind: "destructive" | "repeat" | "caller" | "rejection" | "permit" | "run", text: string}} Notice
 * @typedef {{for_ms: number, under?: string}} PermitTerms
 * @typedef {{max_ms: number, folders: string[]}} PermitOffer
 *
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} title
 * @property {string | null} target
 * @property {string | null} first_change
 * @property {string} preview
 * @property {string} asked_by
 * @property {string | null} host
 * @property {string | null} project
 * @property {boolean} destructive
 * @property {"waiting" | "suspended" | "approved" | "denied" | "expired" | "cancelled"} state
 * @property {"not_run" | "running" | "succeeded" | "failed" | "unknown"} run
 * @property {"waiting" | "left" | "gone" | null} caller
 * @property {string | null} permit The permit that released it.
 * @property {{id: string, scope: string, expires_at: number} | null} granted_permit
 * @property {Notice[]} notices
 * @property {boolean} waits_for_me
 * @property {string | null} flaw
 * @property {Voter[]} voters
 * @property {number} approvals
 * @property {number | null} threshold
 * @property {boolean} veto
 * @property {string} group Equal for identical calls.
 * @property {number} sent_at
 * @property {number} number
 * @property {number} started_at
 * @property {number} expires_at
 * @property {string} context_id
 * @property {string | null} commitment_hash
 *
 * @typedef {{text: string, changed: boolean}} Part
 * @typedef {{kind: "same" | "removed" | "added", parts: Part[], ends_line: boolean}} Line
 * @typedef {{name: string, old_field: string, new_field: string, is_prose: boolean, lines: Line[]}} Change
 *
 * @typedef {object} CallRequest
 * @property {string | null} server
 * @property {string | null} tool
 * @property {string | null} description
 * @property {Field[] | null} fields
 * @property {string | null} target_field
 * @property {Change[]} changes
 * @property {PermitOffer | null} permit
 * @property {ToSign | null} to_sign
 * @property {boolean} has_key
 *
 * @typedef {object} ToSign
 * @property {string} format
 * @property {string} voter
 * @property {string} session_id
 * @property {number} expires_at_unix_ms
 * @property {string} preimage
 * @property {{origin: string, credential_id: string}[]} passkeys
 *
 * @typedef {{credential_id: string, authenticator_data: string, client_data_json: string, signature: string}} Assertion
 *
 * @typedef {object} Permit
 * @property {string} id
 * @property {string} scope
 * @property {number} expires_at
 * @property {number} uses
 * @property {string[]} granted_by
 * @property {string} granted_in
 * @property {string | null} caller
 * @property {string | null} host
 * @property {string | null} project
 *
 * @typedef {object} Changes
 * @property {number} version
 * @property {number} now
 * @property {string} me
 * @property {string | null} problem
 * @property {"outage" | "token" | null} problem_kind
 * @property {Summary[]} changed
 * @property {string[] | null} kept
 * @property {Permit[]} permits
 *
 * @typedef {{calls: Summary[], next: string | null, note: string | null}} HistoryPage
 */

/** The server answers a poll within 4 s, and then with little. */
const POLL_PATIENCE_MS = 10_000;
const PATIENCE_MS = 35_000;

/** The server does not know this tab's secret. */
export class Locked extends Error {}

/** The server understood, and asking again will not change its answer. */
export class Refused extends Error {}

/** @param {string} id */
const callPath = (id) => `calls/${encodeURIComponent(id)}`;

/** @param {Record<string, string | number | null | undefined>} values */
const query = (values) =>
  new URLSearchParams(Object.entries(values).flatMap(([key, value]) => (value ? [[key, `${value}`]] : [])));

/**
 * Answers once there is something newer than `version`, or after a few seconds.
 * @param {number} version
 * @returns {Promise<Changes>}
 */
export const changesSince = (version) =>
  send("GET", `calls?since=${version}`, undefined, version ? POLL_PATIENCE_MS : PATIENCE_MS);

/**
 * @param {string} id
 * @returns {Promise<Summary>}
 */
export const readSummary = (id) => send("GET", `${callPath(id)}/summary`);

/**
 * @param {string} id
 * @returns {Promise<CallRequest>}
 */
export const readRequest = (id) => send("GET", callPath(id));

/**
 * @param {string} id
 * @returns {Promise<string>}
 */
export const readReceipt = (id) => send("GET", `${callPath(id)}/receipt`);

/**
 * @param {string} q
 * @param {string | null} before
 * @returns {Promise<HistoryPage>}
 */
export const readHistory = (q, before) => send("GET", `history?${query({ q, before })}`);

/**
 * @param {string} id
 * @param {PermitTerms} terms
 * @returns {Promise<{covers: string}>}
 */
export const readCover = (id, terms) => send("GET", `${callPath(id)}/permit?${query(terms)}`);

/**
 * @param {string} id
 * @param {{vote: Vote, reason: string, permit?: PermitTerms, passkey?: Assertion}} choice
 * @returns {Promise<Summary>}
 */
export const castVote = (id, choice) => send("POST", `${callPath(id)}/vote`, choice);

/** @returns {Promise<{ticket: string}>} */
export const ticketForLocalhost = () => send("POST", "localhost", {});

/** @param {string} line */
export const announcePasskey = (line) => send("POST", "passkeys", { line });

/** @returns {Promise<{format: string, challenge: string}>} */
export const askForChallenge = () => send("POST", "sign-in/challenge", {});

/** @type {(challenge: string, passkey: Assertion) => Promise<{secret: string}>} */
export const signInWith = (challenge, passkey) => send("POST", "sign-in", { challenge, passkey });

/** @type {(invitation: string) => Promise<{name: string}>} */
export const readInvitation = (invitation) => send("POST", "invitation", { invitation });

/** @type {(invitation: string, line: string) => Promise<{secret: string}>} */
export const acceptInvitation = (invitation, line) => send("POST", "enrol", { invitation, line });

export const signOut = () => send("POST", "sign-out", {});

/** @param {string} id */
export const revokePermit = (id) => send("POST", `permits/${encodeURIComponent(id)}/revoke`, {});

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function send(method, path, body, patience = PATIENCE_MS) {
  const unanswered = () => Promise.reject(new Error("the inbox did not answer"));
  const response = await fetch(`/api/${path}`, {
    method,
    headers: {
      authorization: `Bearer ${encodeURIComponent(secret())}`,
      "content-type": "application/json",
    },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(patience),
  }).catch(unanswered);
  const answer = await response.json().catch(unanswered);
  if (response.ok) return answer;
  if (response.status === 401) throw new Locked(answer.error);
  throw new (response.status < 500 ? Refused : Error)(answer.error);
}

/** @param {unknown} error */
export const causeOf = (error) => (error instanceof Error ? error.message : String(error));
