// The list pane. Only the rows near the viewport exist, so its length costs little.

/** @import {Summary} from "./api.js" */
/** @import {Tone} from "./dom.js" */
import { byId, element, setChildren, setText } from "./dom.js";
import { askedAt, hasEnded, isOpen, run, status, tally, titleOf } from "./status.js";

const ROW_REM = 5;
const SPARE_ROWS = 8;

const rowHeight = () => ROW_REM * parseFloat(getComputedStyle(document.documentElement).fontSize);

export class List {
  #scroller = byId("scroller");
  #list = byId("rows");
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {Summary[][]} */
  #groups = [];
  #isCurrent = true;
  /** @type {string | undefined} */
  #selected;
  #onPick;

  /** @param {(id: string) => void} onPick */
  constructor(onPick) {
    this.#onPick = onPick;
    this.#scroller.addEventListener("scroll", () => this.#draw());
    addEventListener("resize", () => this.#draw());
  }

  /**
   * @param {Summary[][]} groups The calls of each row.
   * @param {string | undefined} selected
   * @param {boolean} isCurrent
   */
  show(groups, selected, isCurrent) {
    this.#groups = groups;
    this.#isCurrent = isCurrent;
    this.#selected = selected;
    this.#draw();
  }

  /** @param {number} index */
  reveal(index) {
    const { scrollTop, clientHeight } = this.#scroller;
    const top = index * rowHeight();
    this.#scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + rowHeight() - clientHeight));
  }

  #draw() {
    const height = rowHeight();
    this.#list.style.height = `${this.#groups.length * height}px`;
    const count = Math.ceil(innerHeight / height) + 2 * SPARE_ROWS;
    const top = Math.floor(this.#scroller.scrollTop / height) - SPARE_ROWS;
    const first = Math.max(0, Math.min(top, this.#groups.length - count));
    const groups = this.#groups.slice(first, first + count);
    const near = groups.flatMap((group) => group.find(({ id }) => id === this.#selected) ?? group.slice(0, 1));
    this.#list.style.paddingTop = `${first * height}px`;

    // A row that stays is not moved, or it would lose the focus or a click in progress.
    const ids = new Set(near.map((call) => call.id));
    for (const [id, row] of this.#rows) {
      if (ids.has(id)) continue;
      row.item.remove();
      this.#rows.delete(id);
    }
    near.forEach((call, index) => {
      const row = this.#rows.get(call.id) ?? new Row(() => this.#onPick(call.id));
      this.#rows.set(call.id, row);
      row.show(call, groups[index]?.length ?? 1, call.id === this.#selected, this.#isCurrent);
      row.item.ariaPosInSet = String(first + index + 1);
      row.item.ariaSetSize = String(this.#groups.length);
      const there = this.#list.children.item(index);
      if (there !== row.item) this.#list.insertBefore(row.item, there);
    });
  }
}

/**
 * Cut short at its start, if it must be.
 * @param {string} target
 */
export const pathEnd = (target) => element("span", "preview path-end", element("span", "", target));

class Row {
  #name = element("span", "name");
  #times = element("span", "times");
  #state = element("span", "state");
  #what = element("span", "what");
  #asked = element("span", "asked-line");
  #remark = element("span", "remark");
  #button = element(
    "button",
    "row",
    element("span", "", this.#name, this.#times, this.#state),
    this.#what,
    element("span", "", this.#asked, this.#remark),
  );
  item = element("li", "", this.#button);

  /** @param {() => void} onPick */
  constructor(onPick) {
    this.#button.addEventListener("click", onPick);
  }

  /**
   * @param {Summary} call
   * @param {number} times
   * @param {boolean} isSelected
   * @param {boolean} isCurrent
   */
  show(call, times, isSelected, isCurrent) {
    setText(this.#name, titleOf(call));
    setText(this.#times, times > 1 ? `×${times}` : "");
    setText(this.#state, ...status(call, isCurrent));
    setChildren(this.#what, [call.flaw ?? call.target ?? call.preview], (text) =>
      text === call.target ? pathEnd(text) : element("span", "preview", text || "no arguments"),
    );
    // Edits of one file differ in nothing else that a row has.
    setText(this.#asked, call.first_change ?? `${call.asked_by} · ${askedAt(call)}`);
    this.#asked.classList.toggle("preview", call.first_change !== null);
    setText(this.#remark, ...remark(call, isCurrent));
    this.#button.classList.toggle("flawed", call.flaw !== null && isOpen(call));
    this.#button.ariaCurrent = String(isSelected);
  }
}

/**
 * The one thing most worth knowing before the call is opened.
 * @param {Summary} call
 * @param {boolean} isCurrent
 * @returns {[string, Tone]}
 */
function remark(call, isCurrent) {
  if (hasEnded(call)) return run(call, isCurrent);
  const against = call.voters.filter(({ vote }) => vote === "reject").map(({ name }) => name);
  if (against.length) return [`Rejected by ${against.join(", ")}`, "bad"];
  if (call.caller === "gone") return ["Its gate is gone", "warn"];
  if (call.caller === "left") return ["Caller stopped waiting", "warn"];
  if (call.threshold !== 1) return [tally(call), "plain"];
  if (call.notices.some(({ kind }) => kind === "repeat")) return ["Repeat", "warn"];
  return [call.destructive ? "Destructive" : "", "plain"];
}
