// Votes on their way, and those that failed. Both outlive the card on which they were cast.

/** @import {PermitTerms, Summary, ToSign, Vote} from "./api.js" */
/** @import {Feed} from "./feed.js" */
import { Refused, castVote, causeOf } from "./api.js";
import { button, byId, counted, element, setChildren } from "./dom.js";
import { signApproval } from "./passkey.js";
import { hasEnded, myVote, titleOf } from "./status.js";

const FAILURES_LISTED = 3;

/** @typedef {{call: Summary, cause: string, isRefusal: boolean, recoveries: number}} Failure */

/** Reasons are kept for each call, and through a reload. */
export const drafts = {
  /** @param {string} id */
  get: (id) => sessionStorage.getItem(`reason:${id}`) ?? "",
  /** @type {(id: string, reason: string) => void} */
  set: (id, reason) => (reason ? sessionStorage.setItem(`reason:${id}`, reason) : sessionStorage.removeItem(`reason:${id}`)),
};

export class Votes {
  /** @type {Set<string>} */
  #sending = new Set();
  /** @type {Map<string, Failure>} */
  #failures = new Map();
  #feed;
  #onChange;
  #onPick;

  /**
   * @param {Feed} feed
   * @param {() => void} onChange
   * @param {(id: string) => void} onPick
   */
  constructor(feed, onChange, onPick) {
    this.#feed = feed;
    this.#onChange = onChange;
    this.#onPick = onPick;
  }

  /** @param {string} id */
  isSending(id) {
    return this.#sending.has(id);
  }

  /**
   * @param {Summary} call
   * @param {Vote} vote
   * @param {string} reason
   * @param {PermitTerms} [permit]
   * @param {ToSign | null} [toSign]
   * @returns {Promise<boolean>} Whether it was confirmed.
   */
  async cast(call, vote, reason, permit, toSign) {
    this.#failures.delete(call.id);
    this.#sending.add(call.id);
    this.#onChange();
    try {
      const choice = { vote, reason: reason.trim(), permit };
      const passkey = toSign && vote === "approve" ? await signApproval(toSign, choice.reason, permit) : undefined;
      this.#feed.confirm(await castVote(call.id, { ...choice, passkey }));
      drafts.set(call.id, "");
      return true;
    } catch (error) {
      const isRefusal = error instanceof Refused;
      this.#failures.set(call.id, { call, cause: causeOf(error), isRefusal, recoveries: this.#feed.recoveries });
      return false;
    } finally {
      this.#sending.delete(call.id);
      this.#onChange();
    }
  }

  /**
   * What is true now of a vote that failed, as the end of "Your vote …".
   * @param {string} id
   */
  failure(id) {
    const failure = this.#failures.get(id);
    if (!failure) return undefined;
    const call = this.#feed.call(id) ?? failure.call;
    // Only the answer was lost.
    if (myVote(call) && !failure.isRefusal) return void this.#failures.delete(id);
    if (hasEnded(call)) return "was not counted.";
    const isOver = !failure.isRefusal && failure.recoveries < this.#feed.recoveries;
    return isOver ? "did not arrive. You can vote again." : `was not confirmed: ${failure.cause}.`;
  }

  /** @param {string | undefined} openId That call's card reports its own failure. */
  draw(openId) {
    const failures = [...this.#failures].flatMap(([id, { call }]) => {
      const name = [titleOf(call), call.target].filter(Boolean).join(" ");
      const failure = id !== openId && this.failure(id);
      return failure ? [{ ids: [id], text: `Your vote on ${name} ${failure}` }] : [];
    });
    const rest = failures.splice(FAILURES_LISTED).flatMap(({ ids }) => ids);
    if (rest.length) failures.push({ ids: rest, text: `${counted(rest.length, "other vote")} failed too.` });
    setChildren(byId("failures"), failures, ({ ids, text }) => {
      const dismiss = () => {
        for (const id of ids) this.#failures.delete(id);
        this.#onChange();
      };
      const open = button("quiet", "Open", () => this.#onPick(ids[0] ?? ""));
      return element("div", "failure", element("p", "", text), open, button("quiet", "Dismiss", dismiss));
    });
  }
}
