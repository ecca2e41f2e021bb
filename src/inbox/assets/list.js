// The list pane. Only the rows near the viewport exist, so its length costs little.

/** @import {Summary} from "./api.js" */
import { byId, element, setText } from "./dom.js";
import { askedAt, isOpen, status, tally } from "./status.js";

const ROW_REM = 5;
const SPARE_ROWS = 8;

const rowHeight = () => ROW_REM * parseFloat(getComputedStyle(document.documentElement).fontSize);

export class List {
  #scroller = byId("scroller");
  #list = byId("rows");
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {Summary[]} */
  #calls = [];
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
   * @param {Summary[]} calls
   * @param {string | undefined} selected
   */
  show(calls, selected) {
    this.#calls = calls;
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
    this.#list.style.height = `${this.#calls.length * height}px`;
    const count = Math.ceil(innerHeight / height) + 2 * SPARE_ROWS;
    const top = Math.floor(this.#scroller.scrollTop / height) - SPARE_ROWS;
    const first = Math.max(0, Math.min(top, this.#calls.length - count));
    const near = this.#calls.slice(first, first + count);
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
      row.show(call, call.id === this.#selected);
      row.item.ariaPosInSet = String(first + index + 1);
      row.item.ariaSetSize = String(this.#calls.length);
      const there = this.#list.children.item(index);
      if (there !== row.item) this.#list.insertBefore(row.item, there);
    });
  }
}

class Row {
  #name = element("span", "name");
  #state = element("span", "state");
  #preview = element("span", "preview");
  #asked = element("span", "");
  #tally = element("span", "tally");
  #button = element("button", "row", this.#name, this.#state, this.#preview, this.#asked, this.#tally);
  item = element("li", "", this.#button);

  /** @param {() => void} onPick */
  constructor(onPick) {
    this.#button.addEventListener("click", onPick);
  }

  /**
   * @param {Summary} call
   * @param {boolean} isSelected
   */
  show(call, isSelected) {
    setText(this.#name, call.flaw ? "Unverified call" : call.title);
    setText(this.#state, ...status(call));
    setText(this.#preview, call.flaw ?? (call.preview || "no arguments"));
    setText(this.#asked, `${call.asked_by} · ${askedAt(call)}`);
    setText(this.#tally, tally(call));
    this.#button.classList.toggle("flawed", call.flaw !== null && isOpen(call));
    this.#button.ariaCurrent = String(isSelected);
  }
}
