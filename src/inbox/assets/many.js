// Rejecting many calls at once. The dialog lists those that waited when it opened, so a call that
// arrives meanwhile is never among them.

/** @import {Summary} from "./api.js" */
/** @import {Feed} from "./feed.js" */
/** @import {Votes} from "./votes.js" */
import { byId, counted, element, setText } from "./dom.js";
import { pathEnd } from "./list.js";
import { titleOf, waitsForMe } from "./status.js";

/** A browser has six connections to a server, and the poll holds one. */
const VOTES_AT_ONCE = 4;

export class Many {
  #dialog = /** @type {HTMLDialogElement} */ (byId("many"));
  #all = /** @type {HTMLInputElement} */ (byId("many-all"));
  #reason = /** @type {HTMLInputElement} */ (byId("many-reason"));
  /** @type {{tick: HTMLInputElement, calls: Summary[]}[]} */
  #choices = [];
  #feed;
  #votes;

  /**
   * @param {Feed} feed
   * @param {Votes} votes
   */
  constructor(feed, votes) {
    this.#feed = feed;
    this.#votes = votes;
    this.#all.addEventListener("change", () => {
      for (const { tick } of this.#choices) tick.checked = this.#all.checked;
    });
    this.#dialog.addEventListener("change", () => this.draw());
    byId("many-cancel").addEventListener("click", () => this.close());
    byId("many-reject").addEventListener("click", (click) => {
      if (click.detail <= 1) this.#reject();
    });
  }

  get isOpen() {
    return this.#dialog.open;
  }

  /** @param {string} [group] The identical calls to start with. */
  open(group, reason = "") {
    this.#choices = this.#feed.waiting().map((calls) => {
      const tick = Object.assign(element("input", ""), { type: "checkbox", checked: calls[0]?.group === group });
      return { tick, calls };
    });
    if (this.#choices.length === 0) return;
    byId("many-rows").replaceChildren(...this.#choices.map(({ tick, calls }) => choiceRow(tick, calls)));
    this.#reason.value = reason;
    this.#dialog.showModal();
    this.draw();
  }

  close() {
    this.#dialog.close();
  }

  draw() {
    if (!this.isOpen) return;
    const count = this.#chosen().length;
    this.#all.checked = this.#choices.every(({ tick }) => tick.checked);
    setText(byId("many-reject"), `Reject ${counted(count, "call")}`);
    byId("many-reject").ariaDisabled = String(count === 0 || !this.#feed.takesVotes);
  }

  #chosen() {
    return this.#choices.flatMap(({ tick, calls }) => (tick.checked ? calls : [])).filter((call) => this.#waits(call));
  }

  /** @param {Summary} call */
  #waits({ id }) {
    const call = this.#feed.call(id);
    return call !== undefined && waitsForMe(call) && !this.#votes.isSending(id);
  }

  #reject() {
    if (byId("many-reject").ariaDisabled === "true") return;
    const [rest, reason] = [this.#chosen().reverse(), this.#reason.value];
    this.close();
    const work = async () => {
      for (let call; (call = rest.pop()); ) if (this.#waits(call)) await this.#votes.cast(call, "reject", reason);
    };
    for (let worker = 0; worker < VOTES_AT_ONCE; worker++) void work();
  }
}

/**
 * @param {HTMLInputElement} tick
 * @param {Summary[]} calls
 */
function choiceRow(tick, calls) {
  const label = element("label", "", tick);
  for (const call of calls.slice(0, 1)) {
    const times = calls.length > 1 ? element("span", "times", `×${calls.length}`) : "";
    const what = call.target ? pathEnd(call.target) : element("span", "preview", call.preview);
    label.append(element("span", "name", titleOf(call)), times, what);
    if (call.first_change) label.append(element("span", "preview", call.first_change));
  }
  return element("li", "", label);
}
