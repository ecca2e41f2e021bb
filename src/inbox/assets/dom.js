// Building the page. Strings become text nodes, never markup.

/** The server writes a hidden character as such a mark, and escapes any `⟨` of the text's own. */
const MARKS = /((?:⟨U\+[0-9A-F]+⟩)+)/;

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
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? marked(child) : child)));
  return made;
}

/** @param {string} text */
export function marked(text) {
  const fragment = document.createDocumentFragment();
  text.split(MARKS).forEach((part, index) => {
    if (index % 2 === 0) return fragment.append(part);
    const mark = fragment.appendChild(document.createElement("mark"));
    mark.textContent = part;
    mark.title = "A character that would otherwise be invisible";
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
  if (target.textContent !== text) target.replaceChildren(marked(text));
  if (tone) target.dataset.tone = tone;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @typedef {"plain" | "open" | "good" | "warn" | "bad"} Tone */
