// Follows the server, and keeps the two panes current. Only a person replaces an open card.

/** @import {Changes, Summary} from "./api.js" */
import { Locked, changesSince } from "./api.js";
import { Card } from "./card.js";
import { byId, setText } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { List } from "./list.js";
import { notify, offerNotifications } from "./notify.js";
import { takeSecret } from "./secret.js";
import { myVote, setClock, waitsForMe } from "./status.js";

const RECONNECT_MS = 1000;
const TICK_MS = 500;

/** @typedef {"waiting" | "history"} Tab */

const onePane = matchMedia("(max-width: 48rem)");
/** @type {Map<string, Summary>} */
const calls = new Map();
/** @type {Tab} */
let tab = "waiting";
/** @type {"connecting" | "connected" | "lost"} */
let connection = "connecting";
/** @type {string | null} */
let runtimeProblem = null;

const list = new List(open);
const card = new Card((call) => {
  remember(call);
  draw();
});

/**
 * The oldest waiting call is first, so an arrival moves no row. The history has the newest first.
 * @param {Tab} which
 */
function callsIn(which) {
  const chosen = [...calls.values()].filter((call) => waitsForMe(call) === (which === "waiting"));
  chosen.sort((a, b) => a.started_at - b.started_at || (a.id < b.id ? -1 : 1));
  return which === "waiting" ? chosen : chosen.reverse();
}

/** @param {Summary} call */
function remember(call) {
  // The answer to a vote and the poll may overtake each other.
  const known = calls.get(call.id);
  const isStale = call.state === "waiting" && known && hasOvertaken(known, call);
  if (!isStale) calls.set(call.id, call);
}

/**
 * @param {Summary} known
 * @param {Summary} open
 */
function hasOvertaken(known, open) {
  const hasEnded = known.state !== "waiting" && known.state !== "suspended";
  return hasEnded || Boolean(myVote(known) && !myVote(open));
}

/** @param {string | undefined} id */
function open(id) {
  const call = id && calls.get(id);
  if (call) card.open(call);
  else card.close();
  draw();
  const index = callsIn(tab).findIndex((other) => other.id === id);
  if (index >= 0) list.reveal(index);
}

/** @param {Tab} which */
function showTab(which) {
  tab = which;
  byId("scroller").scrollTop = 0;
  open(onePane.matches ? undefined : callsIn(tab)[0]?.id);
}

/** @param {1 | -1} step */
function move(step) {
  const shown = callsIn(tab);
  const index = shown.findIndex((call) => call.id === card.id);
  const next = shown[index < 0 ? 0 : index + step];
  if (next) open(next.id);
}

function draw() {
  const waiting = callsIn("waiting");
  const shown = tab === "waiting" ? waiting : callsIn(tab);
  document.title = `${waiting.length ? `(${waiting.length}) ` : ""}Inbox · macp-mcp`;
  setText(byId("count"), waiting.length.toLocaleString("en"));
  byId("tab-waiting").ariaPressed = String(tab === "waiting");
  byId("tab-history").ariaPressed = String(tab === "history");
  drawConnection();
  drawBlanks(shown.length);
  const around = { isConnected: connection === "connected", othersWaiting: waiting.length };
  card.update(calls.get(card.id ?? ""), around);
  list.show(shown, card.id);
}

function drawConnection() {
  let problem = "";
  if (connection === "lost") {
    setText(byId("connection"), "Disconnected", "bad");
    problem = "The inbox is not answering, so this page is out of date. If macp-mcp inbox has stopped, start it again and open its new link.";
  } else if (runtimeProblem) {
    setText(byId("connection"), "Out of date", "warn");
    problem = `Calls may be missing until the runtime answers. ${runtimeProblem}`;
  } else if (connection === "connected") {
    setText(byId("connection"), "Live", "good");
  }
  byId("banner").hidden = !problem;
  setText(byId("banner"), problem);
}

/** @param {number} count */
function drawBlanks(count) {
  const { glyph, title, text } = blank(count);
  byId("no-rows").hidden = count > 0;
  setText(byId("no-rows"), title);
  byId("no-card").hidden = card.id !== undefined;
  setText(byId("no-card-glyph"), glyph);
  setText(byId("no-card-title"), title);
  setText(byId("no-card-text"), text);
}

/** @param {number} count */
function blank(count) {
  if (count > 0) return { glyph: "‹", title: "Choose a call", text: "Click one, or press j." };
  if (connection === "connecting") return { glyph: "…", title: "Connecting", text: "" };
  if (connection === "lost" || runtimeProblem) {
    return { glyph: "!", title: "Calls cannot be listed", text: "This page keeps trying." };
  }
  if (tab === "history") {
    return { glyph: "≡", title: "No history yet", text: "Calls come here once you vote, or they end." };
  }
  const text = "When a gate holds a call for your approval, it shows up here.";
  return { glyph: "✓", title: "Nothing is waiting for you", text };
}

/** @param {Changes} changes */
function apply({ now, me, problem, changed, kept }) {
  setClock(now);
  setText(byId("me"), me);
  const arrivals = changed.filter((call) => !calls.has(call.id) && waitsForMe(call));
  if (connection !== "connecting") notify(arrivals, open);
  connection = "connected";
  runtimeProblem = problem;
  changed.forEach(remember);
  if (kept) {
    const ids = new Set(kept);
    for (const id of calls.keys()) if (!ids.has(id)) calls.delete(id);
  }
  const hasRoom = !card.id && tab === "waiting" && !onePane.matches;
  if (hasRoom && arrivals.length) open(callsIn(tab)[0]?.id);
  else draw();
}

async function follow() {
  for (let version = 0; ; ) {
    try {
      const changes = await changesSince(version);
      version = changes.version;
      apply(changes);
    } catch (error) {
      if (error instanceof Locked) return;
      // Asking for everything is answered at once, which shows that the server is back.
      version = 0;
      connection = "lost";
      draw();
      await new Promise((resume) => setTimeout(resume, RECONNECT_MS));
    }
  }
}

byId("tab-waiting").addEventListener("click", () => showTab("waiting"));
byId("tab-history").addEventListener("click", () => showTab("history"));
byId("back").addEventListener("click", () => open(undefined));
byId("next").addEventListener("click", (click) => {
  if (click.detail > 1) return;
  tab = "waiting";
  open(callsIn(tab)[0]?.id);
});
listenToKeys({
  j: () => move(1),
  k: () => move(-1),
  w: () => showTab("waiting"),
  h: () => showTab("history"),
  Escape: () => open(undefined),
});
// A new link pasted into this tab differs only in its fragment, which loads nothing by itself.
addEventListener("hashchange", () => location.reload());
offerNotifications();

draw();
const ticker = setInterval(draw, TICK_MS);
await takeSecret();
await follow();

clearInterval(ticker);
document.title = "Inbox · macp-mcp";
setText(byId("connection"), "Locked", "plain");
for (const id of ["panes", "banner", "notify", "me"]) byId(id).hidden = true;
byId("locked").hidden = false;
