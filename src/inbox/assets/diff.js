// A pair of old and new text, as a diff.

/** @import {Change, Line} from "./api.js" */
import { button, counted, element, prose, stored } from "./dom.js";
import { FIRST_CHARS, MORE_CHARS, boundary, foldedList, lineBox, readOn, unfolder, withRoom } from "./folds.js";

const CONTEXT_LINES = 3;
/** A fold takes a row itself. */
const FEWEST_LINES_FOLDED = 3;
const FIRST_ROWS = 80;
const CONTEXT_CHARS = 120;
const SIGNS = { same: " ", removed: "−", added: "+" };
/** All white space but a single space between words, which can be seen as it is. */
const BLANKS = /(\t|^ +| {2,}| (?=␍?$)|[^\S \t\n])/;

/** @param {Line} line */
const textOf = (line) => line.parts.map((part) => part.text).join("");

/** @param {Change} change */
export function diffSize({ lines }) {
  const count = (/** @type {Line["kind"]} */ kind) => lines.filter((line) => line.kind === kind).length;
  const [removed, added] = [count("removed"), count("added")];
  return removed + added ? `−${removed} +${added}` : "no change";
}

/** @param {Change} change */
export function diff({ lines, is_prose }) {
  const changedBreaks = linesWithChangedBreak(lines);
  /** @param {Line} line */
  const row = (line) => lineRow(line, is_prose, changedBreaks.has(line));
  /** @param {Line[]} run */
  const fold = (run) => {
    const folded = button("unchanged", counted(run.length, "unchanged line"), () => {
      folded.replaceWith(foldedList(element("div", ""), run, row, "line", 10 * FIRST_ROWS));
      readOn();
    });
    return folded;
  };
  const build = (/** @type {Line | Line[]} */ item) => (Array.isArray(item) ? fold(item) : row(item));
  return foldedList(element("div", "diff"), withRunsFolded(lines), build, "row", FIRST_ROWS);
}

/**
 * @param {Line[]} lines
 * @returns {(Line | Line[])[]} A list stands for unchanged lines that are far from any change.
 */
function withRunsFolded(lines) {
  /** @type {(Line | Line[])[]} */
  const rows = [];
  /** @type {Line[]} */
  let run = [];
  const endRun = () => {
    if (run.length < FEWEST_LINES_FOLDED) rows.push(...run);
    else rows.push(run);
    run = [];
  };
  lines.forEach((line, index) => {
    const near = lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1);
    if (near.every((other) => other.kind === "same")) return void run.push(line);
    endRun();
    rows.push(line);
  });
  endRun();
  return rows;
}

/**
 * Most snippets end without a line break, so one is shown only where it is what differs.
 * @param {Line[]} lines
 */
function linesWithChangedBreak(lines) {
  const sides = ["added", "removed"].map((other) => lines.filter((line) => line.kind !== other));
  const found = sides.flatMap((side, index) => {
    const otherEnd = sides[1 - index]?.at(-1);
    if (!otherEnd || otherEnd.ends_line) return [];
    const text = textOf(otherEnd);
    return side.filter((line) => line === side.at(-1) || (line.kind !== "same" && textOf(line) === text));
  });
  return new Set(found.filter((line) => line.ends_line));
}

/**
 * @param {Line} line
 * @param {boolean} isProse
 * @param {boolean} showsBreak
 */
function lineRow({ kind, parts }, isProse, showsBreak) {
  const write = isProse ? prose : stored;
  let box = lineBox(isProse);
  const rest = parts.filter((part) => part.text).reverse();
  const more = unfolder(() => {
    let room = box.hasChildNodes() ? MORE_CHARS : FIRST_CHARS;
    box = withRoom(box);
    for (let part; room > 0 && (part = rest.pop()); ) {
      const text = part.changed ? part.text.slice(0, boundary(part.text, room)) : part.text;
      if (text.length < part.text.length) rest.push({ ...part, text: part.text.slice(text.length) });
      box.append(part.changed ? changedPart(text, kind, write) : unchangedPart(text, write));
      room -= part.changed ? text.length : Math.min(text.length, 3 * CONTEXT_CHARS);
    }
    box.classList.toggle("with-break", showsBreak && rest.length === 0);
    return [rest.reduce((sum, part) => sum + part.text.length, 0), "character"];
  });
  const row = element("div", `diff-row ${kind}`, element("div", "", box, more));
  row.dataset.sign = SIGNS[kind];
  return row;
}

/**
 * @param {string} text
 * @param {Line["kind"]} kind
 * @param {(text: string) => Node} write
 */
function changedPart(text, kind, write) {
  const part = element(kind === "added" ? "ins" : "del", "");
  text.split(BLANKS).forEach((piece, index) => {
    const blank = piece === "\t" ? "tab" : piece.startsWith(" ") ? "spaces" : "odd-space";
    if (piece) part.append(index % 2 ? element("span", blank, piece) : write(piece));
  });
  return part;
}

/**
 * The middle of a long one is folded, or a change could hide far along a line.
 * @param {string} text
 * @param {(text: string) => Node} write
 */
function unchangedPart(text, write) {
  if (text.length < 3 * CONTEXT_CHARS) return write(text);
  const [from, to] = [boundary(text, CONTEXT_CHARS), boundary(text, text.length - CONTEXT_CHARS)];
  const folded = button("unchanged", counted(to - from, "unchanged character"), () => {
    folded.replaceWith(write(text.slice(from, to)));
    readOn();
  });
  return element("span", "", write(text.slice(0, from)), folded, write(text.slice(to)));
}
