// The page's copy of what the server lists, and how far it can be trusted.

/** @import {Changes, Permit, Summary} from "./api.js" */
import { Locked, changesSince } from "./api.js";
import { bySending, hasEnded, myVote, setClock, waitsForMe } from "./status.js";

const RECONNECT_MS = 1000;
/** The server answers a poll within 4 s. */
const STALLED_MS = 6500;
/** By then the server's list has a vote that it confirmed, unless the runtime has lost it. */
const CATCH_UP_MS = 5000;

/** @typedef {"connecting" | "live" | "stalled" | "lost" | "outage" | "token"} Link */

export class Feed {
  /** @type {Permit[]} */
  permits = [];
  me = "";
  problem = "";
  /** How often the link has come back. What failed before then may work now. */
  recoveries = 0;
  /** @type {Map<string, Summary>} */
  #calls = new Map();
  /** @type {Map<string, {call: Summary, at: number}>} Answers to votes, which can overtake the list. */
  #ahead = new Map();
  /** @type {Exclude<Link, "stalled">} */
  #link = "connecting";
  #heardAt = 0;

  /** @returns {Link} */
  get link() {
    const isSilent = Date.now() - this.#heardAt > STALLED_MS;
    return isSilent && this.#link !== "connecting" && this.#link !== "lost" ? "stalled" : this.#link;
  }

  get isCurrent() {
    return this.link === "live";
  }

  /** An outage may be of one session only, so a vote is worth trying. */
  get takesVotes() {
    return this.link === "live" || this.link === "outage";
  }

  /** @param {string} id */
  call(id) {
    return this.#ahead.get(id)?.call ?? this.#calls.get(id);
  }

  calls() {
    return [...this.#calls.values()].map((call) => this.call(call.id) ?? call);
  }

  /** In the order sent, with identical calls together at the place of the first. */
  waiting() {
    /** @type {Map<string, Summary[]>} */
    const groups = new Map();
    for (const call of this.calls().filter(waitsForMe).sort(bySending)) {
      if (!groups.get(call.group)?.push(call)) groups.set(call.group, [call]);
    }
    return [...groups.values()];
  }

  /** @param {Summary} call The answer to a vote. */
  confirm(call) {
    this.#ahead.set(call.id, { call, at: Date.now() });
    this.#catchUp(0);
  }

  /**
   * Returns when the server no longer knows this tab.
   * @param {(arrivals: Summary[], isFirst: boolean) => void} onChange
   */
  async follow(onChange) {
    for (let version = 0; ; ) {
      const askedAt = Date.now();
      /** @type {Changes | Error} */
      const changes = await changesSince(version).catch((error) => error);
      if (changes instanceof Locked) return;
      if (changes instanceof Error) {
        // Asking for everything is answered at once, which shows that the server is back.
        version = 0;
        this.#link = "lost";
        onChange([], false);
        await new Promise((resume) => setTimeout(resume, RECONNECT_MS));
      } else if ((version = changes.version) > 0) {
        const isFirst = this.#heardAt === 0;
        const arrivals = changes.changed.filter((call) => !this.#calls.has(call.id) && waitsForMe(call));
        this.#apply(changes);
        this.#catchUp(this.isCurrent ? askedAt - CATCH_UP_MS : 0);
        onChange(arrivals, isFirst);
      }
    }
  }

  /** @param {Changes} changes */
  #apply({ now, me, problem, problem_kind, changed, kept, permits }) {
    setClock(now);
    if (!problem && !this.isCurrent) this.recoveries++;
    this.#link = problem ? (problem_kind ?? "outage") : "live";
    this.#heardAt = Date.now();
    this.me = me;
    this.problem = problem ?? "";
    this.permits = permits;
    for (const call of changed) this.#calls.set(call.id, call);
    if (!kept) return;
    const ids = new Set(kept);
    for (const id of this.#calls.keys()) if (!ids.has(id)) this.#calls.delete(id);
  }

  /** @param {number} overdue An answer from before this time gives way to the list, whatever that says. */
  #catchUp(overdue) {
    for (const [id, { at }] of this.#ahead) {
      const listed = this.#calls.get(id);
      if (!listed || hasEnded(listed) || myVote(listed) || at < overdue) this.#ahead.delete(id);
    }
  }
}
