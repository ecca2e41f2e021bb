// Long text, a part at a time. What is left is behind a button that says how much, and all the
// parts together are exactly the text.

import { RIGHT_TO_LEFT_WORD, byId, counted, element, prose, stored } from "./dom.js";

export const FIRST_CHARS = 3000;
const FIRST_LINES = 40;
export const MORE_CHARS = 100_000;
const MORE_LINES = 2000;
const LONGEST_MARK = "⟨U+10FFFF⟩".length;
const LONGEST_WORD = 60;

/** @param {HTMLElement} shown */
export const hasFolds = (shown) => shown.querySelector(".more") !== null;

/**
 * Each line is a box of its own, so that the style can mark the rows onto which it wraps.
 * @param {boolean} isProse
 */
export function lineBox(isProse) {
  const line = element("span", "line");
  if (isProse) line.dir = "auto";
  return line;
}

/**
 * Where a line goes on. The time to lay out one box grows faster than its text, so a very long line
 * wraps into another.
 * @param {HTMLElement} line
 */
export function withRoom(line) {
  if ((line.textContent?.length ?? 0) < MORE_CHARS) return line;
  const next = lineBox(line.dir === "auto");
  next.classList.add("wrapped");
  line.after(next);
  return next;
}

/**
 * @param {string} text
 * @param {boolean} isProse
 */
export function foldedText(text, isProse) {
  const box = element("div", "text");
  const write = isProse ? prose : stored;
  let line = box.appendChild(lineBox(isProse));
  let shown = 0;
  const more = unfolder(() => {
    const [chars, lines] = shown ? [MORE_CHARS, MORE_LINES] : [FIRST_CHARS, FIRST_LINES];
    const part = text.slice(shown, boundary(text, shown + chars)).split(/(?<=\n)/, lines);
    for (const piece of part) {
      line = text[shown - 1] === "\n" ? box.appendChild(lineBox(isProse)) : withRoom(line);
      line.append(write(piece));
      shown += piece.length;
    }
    if (shown === text.length && text.endsWith("\n")) box.append(lineBox(isProse));
    return [text.length - shown, "character"];
  });
  return element("div", "", box, more);
}

/**
 * @template Item
 * @param {HTMLElement} list
 * @param {Item[]} items
 * @param {(item: Item) => Node} build
 * @param {string} noun
 * @param {number} atFirst
 */
export function foldedList(list, items, build, noun, atFirst) {
  let shown = 0;
  const more = unfolder(() => {
    const part = items.slice(shown, shown + (shown ? 10 * atFirst : atFirst));
    list.append(...part.map(build));
    shown += part.length;
    return [items.length - shown, noun];
  });
  return element("div", "", list, more);
}

/**
 * The first place from `index` on that is inside no mark, surrogate pair or right-to-left word.
 * @param {string} text
 * @param {number} index
 */
export function boundary(text, index) {
  if (index >= text.length) return text.length;
  const before = text.slice(Math.max(0, index - LONGEST_MARK), index);
  if (/⟨[^⟩]*$/.test(before)) return text.indexOf("⟩", index) + 1;
  const whole = /[\ud800-\udbff]$/.test(before) ? index + 1 : index;
  const word = RIGHT_TO_LEFT_WORD.exec(text.slice(whole, whole + LONGEST_WORD));
  return word?.index === 0 ? whole + word[0].length : whole;
}

/**
 * Shows the first part now. Returns a button for the rest, if there is any.
 * @param {() => [number, string]} showPart Returns how many of what are left.
 */
export function unfolder(showPart) {
  const label = (/** @type {[number, string]} */ left) => `${counted(...left)} not shown. Show more`;
  const left = showPart();
  if (left[0] === 0) return "";
  const more = element("button", "more", label(left));
  more.addEventListener("click", () => {
    const left = showPart();
    if (left[0] === 0) more.remove();
    else more.textContent = label(left);
    readOn();
  });
  return more;
}

/** A pressed button that goes, or is pushed far down, would take the keyboard with it. */
export const readOn = () => byId("sheet").focus({ preventScroll: true });
