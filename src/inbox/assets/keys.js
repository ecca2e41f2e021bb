// The keyboard. A vote takes its own letter, standing alone, and then Enter. Any other typing is
// words, which go to the reason's box, and whatever their first letters did as keys is undone.

import { byId } from "./dom.js";

/** A press that comes sooner than this after something appears was meant for something else. */
export const READING_MS = 600;
/** Letters that follow each other within this time may be one word. */
const WORD_GAP_MS = 1200;
const SCROLLING_KEYS = [" ", "ArrowDown", "ArrowUp", "PageDown", "PageUp", "Home", "End"];
/** A button that votes names one of these in `data-key`. */
const VOTE_LETTERS = ["a", "r", "b"];

/** @typedef {{text: string, at: number, undo: () => void, isWord: boolean}} Run Characters typed in a row. */

const scope = () => document.querySelector("dialog[open]") ?? document.body;

/** @param {string} selector */
const shown = (selector) =>
  [.../** @type {NodeListOf<HTMLElement>} */ (scope().querySelectorAll(selector))].find((it) => it.offsetParent);

/** Where the keyboard rests: nothing there takes Enter. */
const rest = () => (shown("[data-rest]") ?? byId("scroller")).focus({ preventScroll: true });

/** @param {EventTarget | null} target */
const isVoteButton = (target) => target instanceof HTMLElement && target.dataset.key !== undefined;

/** @param {EventTarget | null} target */
const isTextBox = (target) => target instanceof HTMLInputElement && target.type !== "checkbox";

function wordsBox() {
  const box = shown("input.reason:read-write") ?? shown("#search");
  return box instanceof HTMLInputElement ? box : undefined;
}

export class Keys {
  /** @type {Run | undefined} */
  #run;
  /** Tab, Enter is how people leave a form, so a button that Tab reached still needs its letter. */
  #cameByTab = false;
  #actions;
  #bookmark;

  /**
   * @param {Record<string, () => void>} actions By key.
   * @param {() => () => void} bookmark Returns a way back to what is on show now.
   */
  constructor(actions, bookmark) {
    this.#actions = actions;
    this.#bookmark = bookmark;
    addEventListener("keydown", (event) => this.#press(event));
    addEventListener("pointerdown", () => (this.#run = undefined));
    addEventListener("focusin", () => this.#drawHint());
    addEventListener("focusout", () => this.#drawHint());
    addEventListener("keyup", () => (this.#cameByTab &&= isVoteButton(document.activeElement)));
    // An Enter on coming back to this window is meant for another.
    addEventListener("blur", () => isVoteButton(document.activeElement) && rest());
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key, target } = event;
    if (key === "Tab") this.#cameByTab = true;
    const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isChord || event.isComposing || key === "Shift" || key === "AltGraph") return;
    const run = this.#run && event.timeStamp - this.#run.at < WORD_GAP_MS ? this.#run : undefined;
    this.#run = undefined;

    if (isTextBox(target)) {
      if (key !== "Escape" && key !== "Enter") return;
      event.preventDefault();
      rest();
    } else if (key === "Enter") {
      this.#enter(event, run);
    } else if (key === " " && run && !run.isWord && !isVoteButton(target)) {
      // It scrolls what a key has just opened, unless more letters follow.
      this.#run = { ...run, text: `${run.text} ` };
    } else if ([...key].length === 1 && (key !== " " || run)) {
      event.preventDefault();
      this.#character(event, run);
    } else if (key === "Escape" && isVoteButton(target)) {
      event.preventDefault();
      rest();
    } else if (key === "Escape") {
      if (scope() === document.body) this.#actions[key]?.();
    } else if (key !== "Tab") {
      const isAdrift = target === document.body || target === byId("next");
      if (isVoteButton(target) || (isAdrift && SCROLLING_KEYS.includes(key))) rest();
    }
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Run | undefined} run
   */
  #enter(event, run) {
    // A held key would press each button that the focus moves to.
    if (event.repeat) return event.preventDefault();
    if (!isVoteButton(event.target)) return;
    const endsWord = run && run.text.length > 1 && event.timeStamp - run.at < READING_MS;
    if (endsWord || this.#cameByTab) event.preventDefault();
    if (!endsWord) return;
    this.#write(run);
    rest();
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Run | undefined} earlier
   */
  #character({ key, timeStamp: at, target }, earlier) {
    if (key === "/") return (wordsBox() ?? shown("input.reason"))?.focus();
    const isVote = VOTE_LETTERS.includes(key);
    const action = scope() === document.body ? this.#actions[key] : undefined;
    // After a pause to read, a vote's letter stands alone.
    const before = isVote && earlier && !earlier.isWord && at - earlier.at >= READING_MS ? undefined : earlier;
    const text = `${before?.text ?? ""}${key}`;
    // A second vote's letter is a change of mind. A third, as in "bar", makes a word.
    const isChoice = text.length <= 2 && [...text].every((letter) => VOTE_LETTERS.includes(letter));
    const isWord = before?.isWord || (isVote ? !isChoice : !action);
    this.#run = { text, at, isWord, undo: before?.undo ?? this.#bookmark() };

    if (isVoteButton(target)) rest();
    if (isWord) return this.#write(this.#run);
    if (!isVote) return action?.();
    this.#cameByTab = false;
    shown(`[data-key="${key}"]`)?.focus();
  }

  /** @param {Run} run */
  #write(run) {
    run.undo();
    run.undo = () => {};
    const box = wordsBox();
    if (!box) return;
    const gap = /\S$/.test(box.value) ? " " : "";
    box.value = `${box.value}${gap}${run.text}`.slice(0, box.maxLength);
    box.dispatchEvent(new Event("input"));
    box.focus();
  }

  #drawHint() {
    const focused = document.activeElement;
    const letter = focused instanceof HTMLElement && focused.matches(":focus-visible") && focused.dataset.key;
    const presses = this.#cameByTab ? `${letter}, then Enter` : "Enter";
    for (const hint of document.querySelectorAll(".hint")) {
      hint.textContent = letter ? `Press ${presses} to ${focused.textContent?.toLowerCase()}` : "";
    }
  }
}
