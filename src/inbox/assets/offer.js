// The permit that a call's rule offers: its terms, and the server's word on what they would cover.

/** @import {PermitOffer, PermitTerms} from "./api.js" */
import { Refused, causeOf, readCover } from "./api.js";
import { byId, counted, sentence, setText } from "./dom.js";
import { READING_MS } from "./keys.js";
import { duration } from "./status.js";

const MINUTE_MS = 60_000;
const SPANS_MS = [5, 15, 30, 60, 240, 480].map((minutes) => minutes * MINUTE_MS);
const USUAL_SPAN_MS = 15 * MINUTE_MS;
const RETRY_MS = 1000;

export class Offer {
  #span = /** @type {HTMLSelectElement} */ (byId("permit-for"));
  #folder = /** @type {HTMLSelectElement} */ (byId("permit-under"));
  /** @type {{id: string, terms: PermitTerms, isRead: boolean} | undefined} */
  #asked;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    for (const choice of [this.#span, this.#folder]) {
      choice.addEventListener("change", () => this.#asked && void this.#ask(this.#asked.id));
    }
  }

  get isOpen() {
    return this.#asked !== undefined;
  }

  /** Only terms whose sentence has been on show can be voted for. */
  get terms() {
    return this.#asked?.isRead ? this.#asked.terms : undefined;
  }

  /**
   * @param {string} id
   * @param {PermitOffer} offer
   */
  open(id, { max_ms, folders }) {
    const spans = [...SPANS_MS.filter((ms) => ms < max_ms), max_ms];
    this.#span.replaceChildren(...spans.map((ms) => new Option(spanName(ms), String(ms))));
    this.#span.value = String(Math.min(USUAL_SPAN_MS, max_ms));
    const inside = folders.map((folder) => new Option(`inside ${folder}`, folder));
    this.#folder.replaceChildren(...inside, new Option("with any arguments", ""));
    this.#folder.hidden = folders.length === 0;
    void this.#ask(id);
  }

  close() {
    this.#asked = undefined;
  }

  /** @param {string} id */
  async #ask(id) {
    const terms = { for_ms: Number(this.#span.value), under: this.#folder.value || undefined };
    const asked = (this.#asked = { id, terms, isRead: /** @type {boolean} */ (false) });
    const pause = (/** @type {number} */ ms) => new Promise((resume) => setTimeout(resume, ms));
    setText(byId("permit-covers"), "Working out what that covers…", "plain");
    this.#onChange();
    while (asked === this.#asked) {
      try {
        const { covers } = await readCover(id, terms);
        if (asked !== this.#asked) return;
        setText(byId("permit-covers"), covers, "open");
        await pause(READING_MS);
        asked.isRead = true;
        return this.#onChange();
      } catch (error) {
        if (asked === this.#asked) setText(byId("permit-covers"), sentence(causeOf(error)), "bad");
        if (error instanceof Refused) return;
        await pause(RETRY_MS);
      }
    }
  }
}

/** @param {number} ms */
function spanName(ms) {
  const minutes = ms / MINUTE_MS;
  if (minutes % 60 === 0) return `for ${counted(minutes / 60, "hour")}`;
  return `for ${Number.isInteger(minutes) ? counted(minutes, "minute") : duration(ms)}`;
}
