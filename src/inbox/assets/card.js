// The card pane: one call, and the controls that decide it.

/** @import {Summary, Vote, Voter} from "./api.js" */
/** @import {Tone} from "./dom.js" */
import { castVote, causeOf, readReceipt, readRequest } from "./api.js";
import { callout, describe, hasFolds, sentence } from "./arguments.js";
import { byId, element, setText } from "./dom.js";
import { VOTES, askedAt, isOpen, myVote, status, tally, waitsForMe } from "./status.js";

/** A press that comes sooner than this after a call appears was meant for something else. */
const READING_MS = 600;
const RETRY_MS = 1000;

/** @type {Vote[]} */
const CHOICES = ["approve", "reject", "abstain"];

/**
 * One visit to one call. An answer that arrives late finds its own visit, not the next one.
 * @typedef {object} Visit
 * @property {Summary} call
 * @property {"loading" | "reading" | "ready" | "voting"} phase
 * @property {string} [failure]
 *
 * @typedef {{isConnected: boolean, isListed: boolean, othersWaiting: number}} Surroundings
 */

export class Card {
  #reason = /** @type {HTMLInputElement} */ (byId("reason"));
  /** @type {Map<string, string>} */
  #drafts = new Map();
  /** @type {Visit | undefined} */
  #visit;
  /** @type {Surroundings} */
  #around = { isConnected: true, isListed: true, othersWaiting: 0 };
  #onVoted;

  /** @param {(call: Summary) => void} onVoted */
  constructor(onVoted) {
    this.#onVoted = onVoted;
    for (const vote of CHOICES) {
      byId(vote).addEventListener("click", (click) => {
        if (click.detail <= 1) void this.#vote(vote);
      });
    }
    this.#reason.addEventListener("input", () => {
      if (this.id) this.#drafts.set(this.id, this.#reason.value);
    });
    byId("receipt").addEventListener("click", () => void this.#saveReceipt());
    byId("request").addEventListener("click", () => this.#drawControls());
    byId("sheet").addEventListener("scroll", () => this.#drawControls());
  }

  get id() {
    return this.#visit?.call.id;
  }

  /** @param {Summary} call */
  open(call) {
    if (call.id === this.id) return;
    this.#visit = { call, phase: "loading" };
    this.#reason.value = this.#drafts.get(call.id) ?? "";
    setText(byId("title"), call.flaw ? "Unverified call" : call.title);
    setText(byId("asked-by"), call.asked_by);
    setText(byId("asked-at"), `at ${askedAt(call)}`);
    byId("request").replaceChildren(element("p", "nothing", "Loading…"));
    byId("card").hidden = false;
    byId("sheet").scrollTop = 0;
    byId("sheet").focus();
    drawRecord(call);
    void this.#load(this.#visit);
  }

  close() {
    this.#visit = undefined;
    byId("card").hidden = true;
  }

  /**
   * @param {Summary | undefined} latest
   * @param {Omit<Surroundings, "isListed">} around
   */
  update(latest, around) {
    if (!this.#visit) return;
    this.#around = { ...around, isListed: latest !== undefined };
    if (latest && latest !== this.#visit.call) drawRecord((this.#visit.call = latest));
    setText(byId("status"), ...status(this.#visit.call));
    this.#drawControls();
  }

  /** @param {Visit} visit */
  async #load(visit) {
    if (visit !== this.#visit) return;
    try {
      const request = await readRequest(visit.call.id);
      if (visit !== this.#visit) return;
      byId("request").replaceChildren(...describe(visit.call, request));
      visit.phase = "reading";
      this.#drawControls();
      setTimeout(() => {
        visit.phase = "ready";
        this.#drawControls();
      }, READING_MS);
    } catch (error) {
      if (visit !== this.#visit) return;
      const why = sentence(causeOf(error));
      byId("request").replaceChildren(callout("bad", "The call could not be loaded", why));
      setTimeout(() => this.#load(visit), RETRY_MS);
    }
  }

  /** @param {Visit} visit */
  #takesVote({ call, phase }) {
    const { isConnected, isListed } = this.#around;
    return phase === "ready" && isConnected && isListed && waitsForMe(call);
  }

  /** @param {Vote} vote */
  async #vote(vote) {
    const visit = this.#visit;
    if (!visit || !this.#takesVote(visit)) return;
    visit.phase = "voting";
    visit.failure = undefined;
    this.#drawControls();
    try {
      this.#onVoted(await castVote(visit.call.id, vote, this.#reason.value.trim()));
      this.#drafts.delete(visit.call.id);
      if (visit === this.#visit) byId("next").focus();
    } catch (error) {
      visit.failure = `Your vote was not confirmed: ${causeOf(error)}.`;
    }
    visit.phase = "ready";
    this.#drawControls();
  }

  async #saveReceipt() {
    const visit = this.#visit;
    if (!visit) return;
    try {
      const file = new Blob([await readReceipt(visit.call.id)], { type: "application/json" });
      const link = element("a", "");
      link.href = URL.createObjectURL(file);
      link.download = `receipt-${visit.call.id}.json`;
      link.click();
      URL.revokeObjectURL(link.href);
    } catch (error) {
      visit.failure = `There is no receipt to save: ${causeOf(error)}.`;
      this.#drawControls();
    }
  }

  #drawControls() {
    const visit = this.#visit;
    if (!visit) return;
    const { isListed, othersWaiting } = this.#around;
    const isMine = isListed && waitsForMe(visit.call);
    for (const vote of CHOICES) {
      byId(vote).hidden = !isMine || (vote === "approve" && visit.call.flaw !== null);
      // Unlike `disabled`, this lets the button keep the focus.
      byId(vote).ariaDisabled = String(!this.#takesVote(visit));
    }
    // A reason that is being typed stays, even if the call has just ended.
    const isTyping = this.#reason.value !== "" || document.activeElement === this.#reason;
    this.#reason.hidden = !isMine && (Boolean(myVote(visit.call)) || !isTyping);
    this.#reason.readOnly = !isMine;
    byId("next").hidden = isMine;
    setText(byId("next"), othersWaiting ? `Next call (${othersWaiting} waiting)` : "Close");
    setText(byId("note"), ...this.#note(visit));
  }

  /**
   * @param {Visit} visit
   * @returns {[string, Tone]}
   */
  #note({ call, failure }) {
    if (failure) return [failure, "bad"];
    if (!this.#around.isListed) return ["The runtime no longer lists this call.", "plain"];
    if (!waitsForMe(call)) return outcome(call);
    if (!this.#around.isConnected) return ["You can vote once the inbox is back.", "bad"];
    if (call.flaw) return ["This call cannot be approved.", "bad"];
    if (hasFolds(byId("request"))) return ["Part of this call is not shown yet.", "warn"];
    // Some systems draw no scroll bar.
    const bottom = (/** @type {string} */ id) => byId(id).getBoundingClientRect().bottom;
    if (bottom("request") > bottom("sheet")) return ["Scroll for the rest of the arguments.", "warn"];
    return ["An approval covers exactly these arguments.", "plain"];
  }
}

/**
 * @param {Summary} call
 * @returns {[string, Tone]}
 */
function outcome(call) {
  const vote = myVote(call);
  const mine = vote ? `You ${VOTES[vote][0].toLowerCase()}. ` : "";
  if (isOpen(call)) return [`${mine}The call is not decided yet.`, "plain"];
  const [word, tone] = status(call);
  const verb = word === "Expired" ? "has" : word === "Suspended" ? "is" : "was";
  return [`${mine}The call ${verb} ${word.toLowerCase()}.`, tone];
}

/** @param {Summary} call */
function drawRecord(call) {
  setText(byId("tally"), tally(call));
  const veto = call.veto ? [element("li", "nothing", "One rejection denies it.")] : [];
  byId("voters").replaceChildren(...call.voters.map(voterRow), ...veto);
  byId("receipt").hidden = !call.commitment_hash && call.state !== "denied";
  const record = { Session: call.id, Context: call.context_id, Commitment: call.commitment_hash };
  byId("record").replaceChildren(
    ...Object.entries(record).flatMap(([label, value]) =>
      value ? [element("dt", "", label), element("dd", "", value)] : [],
    ),
  );
}

/** @param {Voter} voter */
function voterRow({ name, vote, reason }) {
  const verdict = element("span", "vote");
  /** @type {[string, Tone]} */
  const [word, tone] = vote ? VOTES[vote] : ["No vote", "plain"];
  setText(verdict, word, tone);
  const row = element("li", "", element("span", "name", name), verdict);
  if (reason) row.append(element("q", "", reason));
  return row;
}
