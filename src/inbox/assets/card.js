// The card pane: one call, and the controls that decide it.

/** @import {CallRequest, Notice, PermitTerms, Summary, Vote} from "./api.js" */
/** @import {Tone} from "./dom.js" */
/** @import {Feed} from "./feed.js" */
/** @import {Votes} from "./votes.js" */
import { Refused, causeOf, readRequest, readSummary } from "./api.js";
import { callout, describe } from "./arguments.js";
import { byId, element, prose, sentence, setChildren, setText, toned } from "./dom.js";
import { hasFolds, readOn } from "./folds.js";
import { READING_MS } from "./keys.js";
import { Offer } from "./offer.js";
import { howItIsSigned, moveToSign, signedText, signsHere } from "./passkey.js";
import { Proof } from "./record.js";
import { VOTES, askedAt, hasEnded, isOpen, myVote, run, status, titleOf, waitsForMe } from "./status.js";
import { drafts } from "./votes.js";

const RETRY_MS = 1000;

/** @type {Vote[]} */
const CHOICES = ["approve", "reject", "abstain"];

/** @type {Partial<Record<Notice["kind"], Tone>>} The notices that can change while a card is open. */
const NOTICE_TONES = { rejection: "bad", caller: "warn", repeat: "warn", permit: "warn", run: "plain" };

/**
 * One visit to one call. An answer that arrives late finds its own visit, not the next one.
 * @typedef {object} Visit
 * @property {Summary} call
 * @property {CallRequest} [request]
 * @property {boolean} isRead
 * @property {boolean} isRaw
 * @property {boolean} isForgotten The server no longer knows the call.
 * @property {number} [askedAfter] The recovery after which a call that the feed lacks was last read.
 */

export class Card {
  #reason = /** @type {HTMLInputElement} */ (byId("reason"));
  #offer = new Offer(() => this.#drawControls());
  #proof = new Proof();
  /** @type {Visit | undefined} */
  #visit;
  #waiting = { all: 0, identical: 0 };
  #feed;
  #votes;

  /**
   * @param {Feed} feed
   * @param {Votes} votes
   */
  constructor(feed, votes) {
    this.#feed = feed;
    this.#votes = votes;
    const onPress = (/** @type {string} */ id, /** @type {() => unknown} */ act) =>
      byId(id).addEventListener("click", (click) => click.detail <= 1 && act());
    for (const vote of CHOICES) onPress(vote, () => this.#vote(vote));
    onPress("grant", () => this.#offer.terms && this.#vote("approve", this.#offer.terms));
    onPress("permit", () => this.toggleOffer());
    this.#reason.addEventListener("input", () => this.call && drafts.set(this.call.id, this.#reason.value));
    byId("request").addEventListener("click", () => this.#drawControls());
    byId("sheet").addEventListener("scroll", () => this.#drawControls());
  }

  get call() {
    return this.#visit?.call;
  }

  /** @param {Summary} call */
  open(call) {
    if (call.id === this.call?.id) return;
    this.#visit = { call, isRead: false, isRaw: false, isForgotten: false };
    this.#offer.close();
    this.#reason.value = drafts.get(call.id);
    setText(byId("title"), titleOf(call));
    setText(byId("asked-by"), call.asked_by);
    setText(byId("asked-at"), `at ${askedAt(call)}`);
    byId("request").replaceChildren(element("p", "nothing", "Loading…"));
    byId("to-sign").replaceChildren();
    byId("card").hidden = false;
    byId("sheet").scrollTop = 0;
    readOn();
    void this.#load(this.#visit);
  }

  close() {
    this.#visit = undefined;
    this.#offer.close();
    byId("card").hidden = true;
  }

  /** Returns a way back to how this visit is shown now. */
  bookmark() {
    const [visit, wasRaw, wasOffering] = [this.#visit, this.#visit?.isRaw, this.#offer.isOpen];
    return () => {
      if (visit !== this.#visit) return;
      if (visit?.isRaw !== wasRaw) this.toggleRaw();
      if (this.#offer.isOpen !== wasOffering) this.toggleOffer();
    };
  }

  toggleRaw() {
    const visit = this.#visit;
    if (!visit?.request?.changes.length) return;
    visit.isRaw = !visit.isRaw;
    this.#drawRequest(visit, visit.request);
    readOn();
  }

  toggleOffer() {
    const { call, request } = this.#visit ?? {};
    if (this.#offer.isOpen) this.#offer.close();
    else if (call && request?.permit && waitsForMe(call)) this.#offer.open(call.id, request.permit);
    this.#drawControls();
    readOn();
  }

  /** @param {Summary[][]} waiting */
  draw(waiting) {
    const visit = this.#visit;
    if (!visit) return;
    const { isCurrent, recoveries } = this.#feed;
    const listed = this.#feed.call(visit.call.id);
    if (listed) Object.assign(visit, { call: listed, isForgotten: false, askedAfter: undefined });
    else if (visit.askedAfter !== recoveries) void this.#readUnlisted(visit);
    const { call } = visit;
    const identical = waiting.find(([first]) => first?.group === call.group)?.length ?? 0;
    this.#waiting = { all: waiting.flat().length, identical };
    const isKnown = isCurrent && !visit.isForgotten;
    setText(byId("status"), ...status(call, isKnown));
    setText(byId("run"), ...run(call, isKnown));
    this.#proof.draw(call, recoveries);
    // Cut off, what was said of the caller and the run may no longer hold.
    const notices = call.notices.filter(({ kind }) => NOTICE_TONES[kind] && (isKnown || kind === "rejection"));
    setChildren(byId("notices"), notices, ({ kind, text }) =>
      toned(NOTICE_TONES[kind] ?? "plain", element("li", kind, kind === "rejection" ? prose(text) : text)),
    );
    this.#drawControls();
  }

  /** @param {Visit} visit */
  async #readUnlisted(visit) {
    visit.askedAfter = this.#feed.recoveries;
    try {
      Object.assign(visit, { call: await readSummary(visit.call.id), isForgotten: false });
    } catch (error) {
      visit.isForgotten = error instanceof Refused;
    }
  }

  /** @param {Visit} visit */
  async #load(visit) {
    if (visit !== this.#visit) return;
    try {
      visit.request = await readRequest(visit.call.id);
    } catch (error) {
      if (visit !== this.#visit) return;
      byId("request").replaceChildren(callout("bad", "The call could not be loaded", sentence(causeOf(error))));
      return void setTimeout(() => this.#load(visit), RETRY_MS);
    }
    if (visit !== this.#visit) return;
    this.#drawRequest(visit, visit.request);
    // If this fails, Approve tries again and says why.
    if (visit.request.to_sign && waitsForMe(visit.call)) moveToSign(visit.request.to_sign).catch(() => {});
    setTimeout(() => {
      visit.isRead = true;
      this.#drawControls();
    }, READING_MS);
  }

  /**
   * @param {Visit} visit
   * @param {CallRequest} request
   */
  #drawRequest({ call, isRaw }, request) {
    byId("request").replaceChildren(...describe(call, request, { isRaw, toggle: () => this.toggleRaw() }));
    byId("to-sign").replaceChildren(request.to_sign && signsHere(request.to_sign) ? signedText(request.to_sign) : "");
    this.#drawControls();
  }

  /** @param {Visit} visit */
  #isMine({ call }) {
    return waitsForMe(call) && this.#feed.call(call.id) !== undefined;
  }

  /** @param {Visit} visit */
  #takesVote(visit) {
    return visit.isRead && this.#isMine(visit) && this.#feed.takesVotes && !this.#votes.isSending(visit.call.id);
  }

  /**
   * @param {Vote} vote
   * @param {PermitTerms} [permit]
   */
  async #vote(vote, permit) {
    const visit = this.#visit;
    if (!visit || !this.#takesVote(visit) || (vote === "approve" && this.#offer.isOpen && !permit)) return;
    readOn();
    const isConfirmed = await this.#votes.cast(visit.call, vote, this.#reason.value, permit, visit.request?.to_sign);
    if (!isConfirmed || visit !== this.#visit) return;
    this.#drawControls();
    if (document.activeElement === byId("sheet")) byId("next").focus();
  }

  #drawControls() {
    const visit = this.#visit;
    if (!visit) return;
    const call = (visit.call = this.#feed.call(visit.call.id) ?? visit.call);
    const [isMine, takesVote] = [this.#isMine(visit), this.#takesVote(visit)];
    if (!isMine) this.#offer.close();
    const isOffering = this.#offer.isOpen;
    const mayApprove = isMine && call.flaw === null;
    const isBarred = { abstain: false, reject: false, approve: isOffering, grant: !this.#offer.terms };
    for (const [id, barred] of Object.entries(isBarred)) {
      byId(id).hidden = !(id === "approve" ? mayApprove : isMine);
      // Unlike `disabled`, this lets the button keep the focus.
      byId(id).ariaDisabled = String(!takesVote || barred);
    }
    byId("permit").hidden = !mayApprove || !visit.request?.permit;
    byId("permit").ariaExpanded = String(isOffering);
    byId("offer").hidden = !isOffering;
    // A reason that is being typed stays, even if the call has just ended.
    const isTyping = this.#reason.value !== "" || document.activeElement === this.#reason;
    this.#reason.hidden = !isMine && (Boolean(myVote(call)) || !isTyping);
    this.#reason.readOnly = !isMine;
    const { all, identical } = this.#waiting;
    byId("next").hidden = isMine;
    setText(byId("next"), all ? `Next call (${all} waiting)` : "Close");
    byId("identical").hidden = !isMine || identical < 2;
    setText(byId("identical-text"), `${identical} identical calls are waiting. A vote here is on this one only.`);
    setText(byId("reject-identical"), `Reject all ${identical}…`);
    setText(byId("note"), ...this.#note(visit));
  }

  /**
   * @param {Visit} visit
   * @returns {[string, Tone]}
   */
  #note({ call, request, isForgotten }) {
    const failure = this.#votes.failure(call.id);
    if (failure) return [`Your vote ${failure} ${hasEnded(call) ? outcome(call)[0] : ""}`.trim(), "bad"];
    if (this.#votes.isSending(call.id)) return ["Sending your vote…", "plain"];
    if (isForgotten) return ["The runtime no longer lists this call.", "plain"];
    if (!this.#feed.isCurrent && !hasEnded(call)) {
      return ["This page is cut off, so what has become of this call is unknown.", "warn"];
    }
    if (!waitsForMe(call)) return outcome(call);
    if (call.flaw) return ["This call cannot be approved.", "bad"];
    if (hasFolds(byId("request"))) return ["Part of this call is not shown yet.", "warn"];
    // Some systems draw no scroll bar.
    const end = byId("request").lastElementChild?.getBoundingClientRect().bottom ?? 0;
    if (end > byId("sheet").getBoundingClientRect().bottom) return ["Scroll for the rest of the arguments.", "warn"];
    if (this.#offer.isOpen) return ["To approve this call alone, press Permit… again.", "plain"];
    if (request && call.voters.some((voter) => voter.is_me && voter.must_sign)) return howItIsSigned(request);
    return ["An approval covers exactly these arguments.", "plain"];
  }
}

/**
 * @param {Summary} call
 * @returns {[string, Tone]}
 */
function outcome(call) {
  const vote = myVote(call);
  const isVoid = call.voters.some((voter) => voter.is_me && voter.seal?.kind === "void");
  const mine = isVoid ? "A void approval has spent your vote. " : vote ? `You ${VOTES[vote][0].toLowerCase()}. ` : "";
  if (call.permit) return [`${mine}A permit released the call.`, "plain"];
  if (isOpen(call)) return [`${mine}The call is not decided yet.`, "plain"];
  if (call.state === "waiting") return [`${mine}The call's time is up.`, "plain"];
  const verb = call.state === "expired" ? "has" : call.state === "suspended" ? "is" : "was";
  return [`${mine}The call ${verb} ${call.state}.`, status(call, true)[1]];
}
