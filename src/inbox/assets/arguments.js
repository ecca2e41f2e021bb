// What a call asks for. Whatever is too long to lay out at once is folded behind a button that
// says how much is left.

/** @import {CallRequest, Field, Summary} from "./api.js" */
/** @import {Tone} from "./dom.js" */
import { counted, element, hasMarks, marked } from "./dom.js";

const FIRST_CHARS = 3000;
const FIRST_LINES = 40;
const MORE_CHARS = 100_000;
const FIELDS_AT_ONCE = 100;
const LONGEST_MARK = "⟨U+10FFFF⟩".length;

/**
 * @param {Summary} call
 * @param {CallRequest} request
 * @returns {Node[]}
 */
export function describe(call, { server, tool, description, fields }) {
  if (!fields) {
    const tone = call.state === "waiting" ? "bad" : "warn";
    return [callout(tone, "This call cannot be verified", sentence(call.flaw ?? ""))];
  }
  const parts = [];
  if (description) parts.push(callout("open", "Why it needs approval", description));
  const texts = [server ?? "", tool ?? "", ...fields.flatMap(({ name, value }) => [name, value])];
  if (texts.some(hasMarks)) {
    const text = "Each is shown as a highlighted code. They can make one text pass for another.";
    parts.push(callout("warn", "This call has hidden characters", text));
  }
  if (call.title !== `${server}/${tool}`) {
    parts.push(callout("warn", "Its whole name", `${server}/${tool}`));
  }
  parts.push(element("h3", "", "Arguments", element("span", "", counted(fields.length, "field"))));
  parts.push(fields.length ? fieldList(fields) : element("p", "nothing", "This call has none."));
  return parts;
}

/** @param {HTMLElement} shown */
export const hasFolds = (shown) => shown.querySelector(".more") !== null;

/** @param {string} clause */
export const sentence = (clause) => `${clause.charAt(0).toUpperCase()}${clause.slice(1)}.`;

/**
 * @param {Tone} tone
 * @param {string} heading
 * @param {string} text
 */
export function callout(tone, heading, text) {
  const box = element("div", "callout", element("strong", "", heading), folded(text));
  box.dataset.tone = tone;
  return box;
}

/** @param {Field[]} fields */
function fieldList(fields) {
  const list = element("dl", "fields");
  const more = unfolder(() => {
    const shown = list.childElementCount;
    list.append(...fields.slice(shown, shown + FIELDS_AT_ONCE).map(field));
    return [fields.length - list.childElementCount, "field"];
  });
  return element("div", "", list, more);
}

/** @param {Field} field */
function field({ name, is_text, value }) {
  const lines = value.split("\n").length;
  const textKind = lines > 1 ? `text, ${counted(lines, "line")}` : value ? "text" : "empty text";
  const kind = element("span", "kind", is_text ? textKind : "JSON");
  const label = element("dt", "", element("span", "key", folded(name)), kind);
  const style = !is_text ? "json" : lines > 1 ? "lines" : "";
  return element("div", "field", label, element("dd", style, folded(value)));
}

/** @param {string} text */
function folded(text) {
  const box = element("div", "");
  const opening = text.slice(0, FIRST_CHARS).split("\n", FIRST_LINES).join("\n");
  let shown = 0;
  const more = unfolder(() => {
    const end = boundary(text, shown ? shown + MORE_CHARS : opening.length);
    // A block for each part, so that the earlier ones are not laid out again.
    box.append(element("div", "", marked(text.slice(shown, end))));
    shown = text[end] === "\n" && end + 1 < text.length ? end + 1 : end;
    return [text.length - shown, "character"];
  });
  return element("div", "", box, more);
}

/**
 * The first place from `index` on that is inside neither a mark nor a surrogate pair.
 * @param {string} text
 * @param {number} index
 */
function boundary(text, index) {
  const before = text.slice(Math.max(0, index - LONGEST_MARK), index);
  if (/⟨[^⟩]*$/.test(before)) return text.indexOf("⟩", index) + 1;
  return Math.min(text.length, /[\ud800-\udbff]$/.test(before) ? index + 1 : index);
}

/**
 * Shows the first part now. Returns a button for the rest, if there is any.
 * @param {() => [number, string]} showPart Returns how many of what are left.
 */
function unfolder(showPart) {
  const label = (/** @type {[number, string]} */ left) => `${counted(...left)} not shown. Show more`;
  const left = showPart();
  if (left[0] === 0) return "";
  const button = element("button", "more", label(left));
  button.addEventListener("click", () => {
    const left = showPart();
    if (left[0] === 0) button.remove();
    else button.textContent = label(left);
  });
  return button;
}
