// Building the page. Strings become text nodes, never markup.

/** @typedef {"plain" | "open" | "good" | "warn" | "bad"} Tone */

/** The server writes a hidden character as such a mark, and escapes any `⟨` of the text's own. */
const MARKS = /((?:⟨U\+[0-9A-F]+⟩)+|␍)/;
const RIGHT_TO_LEFT = "[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufeff\\u{10800}-\\u{10fff}\\u{1e800}-\\u{1efff}]";
const HAS_RIGHT_TO_LEFT = new RegExp(RIGHT_TO_LEFT, "u");
export const RIGHT_TO_LEFT_WORD = new RegExp(`((?:(?=\\p{L})${RIGHT_TO_LEFT}(?:\\p{M}|\\u200c|\\u200d)*)+)`, "u");

/** @param {string} text */
export const hasMarks = (text) => text.includes("⟨");

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children A string is shown in its stored order.
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? stored(child) : child)));
  return made;
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => void} onPress
 */
export function button(className, label, onPress) {
  const made = element("button", className, label);
  made.type = "button";
  made.addEventListener("click", onPress);
  return made;
}

/**
 * Text in its stored order, from the left. A browser would let an Arabic or Hebrew word pull the
 * numbers and slashes near it into its own direction. Here only the word's own letters turn.
 * @param {string} text
 * @returns {Node}
 */
export function stored(text) {
  if (!HAS_RIGHT_TO_LEFT.test(text)) return prose(text);
  const fixed = document.createElement("bdo");
  fixed.dir = "ltr";
  text.split(RIGHT_TO_LEFT_WORD).forEach((part, index) => {
    if (index % 2 === 0) fixed.append(prose(part));
    else fixed.appendChild(document.createElement("bdi")).append(part);
  });
  return fixed;
}

/**
 * Text in the order in which its language is read.
 * @param {string} text
 * @returns {Node}
 */
export function prose(text) {
  const fragment = document.createDocumentFragment();
  text.split(MARKS).forEach((part, index) => {
    if (index % 2 === 0) return fragment.append(part);
    const isReturn = part === "␍";
    const mark = fragment.appendChild(document.createElement(isReturn ? "span" : "mark"));
    mark.textContent = part;
    if (isReturn) mark.className = "return";
    mark.title = isReturn ? "This line ends with CR LF" : "A character that would otherwise be invisible";
  });
  return fragment;
}

/**
 * Leaves equal text alone, which keeps a selection, and keeps a screen reader quiet.
 * @param {HTMLElement} target
 * @param {string} text
 * @param {Tone} [tone]
 */
export function setText(target, text, tone) {
  if (target.textContent !== text) target.replaceChildren(stored(text));
  if (tone) target.dataset.tone = tone;
}

/** @type {WeakMap<HTMLElement, string>} */
const drawnFrom = new WeakMap();

/**
 * Builds the children again only if `data` has changed, so that they keep the focus and a click.
 * @template Data
 * @param {HTMLElement} target
 * @param {Data[]} data
 * @param {(item: Data) => Node} build
 */
export function setChildren(target, data, build) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(target) !== key) target.replaceChildren(...data.map(build));
  drawnFrom.set(target, key);
}

/**
 * @template {HTMLElement} Made
 * @param {Tone} tone
 * @param {Made} made
 */
export function toned(tone, made) {
  made.dataset.tone = tone;
  return made;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} clause */
export const sentence = (clause) =>
  `${clause.charAt(0).toUpperCase()}${clause.slice(1)}${clause.endsWith(".") ? "" : "."}`;
