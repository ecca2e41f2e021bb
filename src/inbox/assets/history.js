// The calls that do not wait for this approver: the server's pages, kept current by the feed.

/** @import {HistoryPage, Summary} from "./api.js" */
/** @import {Feed} from "./feed.js" */
import { causeOf, readHistory } from "./api.js";
import { byId, sentence, setText } from "./dom.js";
import { bySending, waitsForMe } from "./status.js";

const TYPING_MS = 200;

/**
 * The pages of one search. An answer that arrives late finds its own search, not the next one.
 * @typedef {HistoryPage & {words: string, phase: "loading" | "failed" | "loaded", recoveries: number}} Search
 */

export class History {
  #box = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {Search | undefined} */
  #search;
  #feed;
  #onChange;

  /**
   * @param {Feed} feed
   * @param {() => void} onChange
   */
  constructor(feed, onChange) {
    this.#feed = feed;
    this.#onChange = onChange;
    let typing = 0;
    this.#box.value = sessionStorage.getItem("search") ?? "";
    this.#box.addEventListener("input", () => {
      sessionStorage.setItem("search", this.#box.value);
      clearTimeout(typing);
      typing = setTimeout(() => {
        this.#search = undefined;
        byId("scroller").scrollTop = 0;
        onChange();
      }, TYPING_MS);
    });
    byId("older").addEventListener("click", () => this.loadMore());
  }

  /** What to say if there are no calls to show. */
  get emptiness() {
    const { phase, words } = this.#search ?? { phase: "loading", words: "" };
    if (phase === "loading") return { title: "Looking", text: "" };
    if (phase === "failed") return { title: "History cannot be listed", text: "" };
    if (words) return { title: "No call matches", text: "Try a tool, a path or a name." };
    return { title: "No history yet", text: "Calls come here once you vote, or they end." };
  }

  /** @param {string} id */
  call(id) {
    return this.#search?.calls.find((call) => call.id === id);
  }

  /** The newest first. */
  calls() {
    const { calls = [], words = "", next = null } = this.#search ?? {};
    const known = new Map(calls.map((call) => [call.id, this.#feed.call(call.id) ?? call]));
    // The server cuts its pages by when a session started.
    const pagedTo = next === null ? 0 : calls.reduce((oldest, call) => Math.min(oldest, call.started_at), Infinity);
    for (const call of words ? [] : this.#feed.calls()) {
      if (call.started_at > pagedTo) known.set(call.id, call);
    }
    return [...known.values()].filter((call) => !waitsForMe(call)).sort(bySending).reverse();
  }

  loadMore() {
    const search = this.#search;
    if (search && (search.phase === "failed" || (search.phase === "loaded" && search.next))) void this.#load(search);
  }

  /** @param {boolean} isShown */
  draw(isShown) {
    const { recoveries, link } = this.#feed;
    if (!isShown || this.#search?.recoveries !== recoveries) this.#search = undefined;
    if (isShown && !this.#search && link !== "connecting") {
      const words = this.#box.value.trim();
      this.#search = { words, calls: [], next: null, note: null, phase: "loading", recoveries };
      void this.#load(this.#search);
    }
    const { next, note, phase } = this.#search ?? {};
    this.#box.hidden = !isShown;
    byId("older").hidden = !next && phase !== "failed";
    setText(byId("older"), phase === "loading" ? "Loading…" : phase === "failed" ? "Try again" : "Show older calls");
    setText(byId("history-note"), note ? sentence(note) : "");
  }

  /** @param {Search} search */
  async #load(search) {
    search.phase = "loading";
    try {
      const page = await readHistory(search.words, search.next);
      Object.assign(search, page, { calls: [...search.calls, ...page.calls], phase: "loaded" });
    } catch (error) {
      Object.assign(search, { note: `older calls could not be read: ${causeOf(error)}`, phase: "failed" });
    }
    this.#onChange();
  }
}
