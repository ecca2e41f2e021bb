// What a call asks for: its target, what the gate says of it, and then its other arguments.

/** @import {CallRequest, Change, Field, Summary} from "./api.js" */
/** @import {Tone} from "./dom.js" */
import { diff, diffSize } from "./diff.js";
import { button, counted, element, hasMarks, sentence, toned } from "./dom.js";
import { foldedList, foldedText } from "./folds.js";

const FIRST_FIELDS = 100;

/**
 * @param {Summary} call
 * @param {CallRequest} request
 * @param {{isRaw: boolean, toggle: () => void}} view Whether pairs of old and new text stay apart.
 * @returns {Node[]}
 */
export function describe(call, request, view) {
  const { server, tool, description, fields, target_field, changes } = request;
  if (!fields) {
    const tone = call.state === "waiting" ? "bad" : "warn";
    return [callout(tone, "This call cannot be verified", sentence(call.flaw ?? ""))];
  }
  const parts = [];
  const target = fields.find(({ name }) => name === target_field);
  if (target) parts.push(element("dl", "fields target", field(target)));
  const texts = [server ?? "", tool ?? "", ...fields.flatMap(({ name, value }) => [name, value])];
  if (texts.some(hasMarks)) {
    const text = "Each is shown as a highlighted code. They can make one text pass for another.";
    parts.push(callout("warn", "This call has hidden characters", text));
  }
  if (call.title !== `${server}/${tool}`) {
    parts.push(callout("warn", "Its whole name", `${server}/${tool}`));
  }
  parts.push(...gatesWord(call, description));

  const others = fields.filter((other) => other !== target);
  if (target && others.length === 0) return parts;
  const aside = changes.length ? rawToggle(view) : element("span", "", counted(others.length, "field"));
  const isAllChange = changes.length > 0 && others.length === 2 * changes.length;
  parts.push(element("h3", "", isAllChange ? "The change" : target ? "Other arguments" : "Arguments", aside));
  const items = view.isRaw ? others : withChanges(others, changes);
  const build = (/** @type {Field | Change} */ item) => ("lines" in item ? change(item) : field(item));
  const list = foldedList(element("dl", "fields"), items, build, "field", FIRST_FIELDS);
  return [...parts, items.length ? list : element("p", "nothing", "This call has none.")];
}

/**
 * @param {Tone} tone
 * @param {string} heading
 * @param {string} text
 */
export const callout = (tone, heading, text) =>
  toned(tone, element("div", "callout", element("strong", "", heading), foldedText(text, false)));

/**
 * @param {Summary} call
 * @param {string | null} description
 */
function gatesWord({ destructive, host, project }, description) {
  const from = [];
  if (host) from.push("From ", element("b", "", host));
  if (project) from.push(host ? " in " : "In ", element("code", "", project));
  const said = [
    ...(destructive ? [element("p", "destructive", "The tool calls itself destructive.")] : []),
    ...(description ? [foldedText(description, true)] : []),
    ...(from.length ? [element("p", "source", ...from)] : []),
  ];
  const heading = element("strong", "", "The gate says", element("span", "unhashed", "not covered by the hash"));
  return said.length ? [toned("open", element("div", "callout gates-word", heading, ...said))] : [];
}

/** @param {{isRaw: boolean, toggle: () => void}} view */
function rawToggle({ isRaw, toggle }) {
  const made = button("quiet raw", isRaw ? "Show the diff" : "Show raw fields", toggle);
  made.append(element("kbd", "wide", "f"));
  return made;
}

/**
 * Each change takes the place of the first of its two fields.
 * @param {Field[]} fields
 * @param {Change[]} changes
 */
function withChanges(fields, changes) {
  const byField = new Map(changes.flatMap((it) => [[it.old_field, it], [it.new_field, it]]));
  return [...new Set(fields.map((it) => byField.get(it.name) ?? it))];
}

/** @param {Change} it */
function change(it) {
  const ending = (/** @type {string} */ name) => (name.startsWith(`${it.name}.`) ? name.slice(it.name.length + 1) : name);
  const name = `${it.old_field} → ${ending(it.new_field)}`;
  return entry(name, diffSize(it), element("dd", "change", diff(it)));
}

/** @param {Field} field */
function field({ name, is_text, is_prose, value }) {
  const lines = value.split("\n").length - Number(value.endsWith("\n"));
  const isBlock = value.includes("\n");
  const textKind = isBlock ? `text, ${counted(lines, "line")}` : value ? "text" : "empty text";
  const style = !is_text ? "json" : isBlock ? "lines" : "";
  return entry(name, is_text ? textKind : "JSON", element("dd", style, foldedText(value, is_prose)));
}

/**
 * @param {string} name
 * @param {string} kind
 * @param {HTMLElement} value
 */
function entry(name, kind, value) {
  const label = element("dt", "", element("div", "key", foldedText(name, false)), element("span", "kind", kind));
  return element("div", "field", label, value);
}
