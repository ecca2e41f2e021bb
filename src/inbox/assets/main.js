// Puts the parts together, and moves between calls. Only a person replaces an open card.

/** @import {Summary} from "./api.js" */
/** @import {Place, Tab} from "./route.js" */
import { causeOf, readSummary } from "./api.js";
import { drawBanner, drawLocked } from "./banner.js";
import { Card } from "./card.js";
import { byId, sentence, setText } from "./dom.js";
import { offerEnrolment } from "./enrol.js";
import { Feed } from "./feed.js";
import { History } from "./history.js";
import { Keys } from "./keys.js";
import { List } from "./list.js";
import { Many } from "./many.js";
import { notify, offerNotifications } from "./notify.js";
import { Permits } from "./permits.js";
import { followAddress, onePane, readPlace, writePlace } from "./route.js";
import { takeSecret, team } from "./secret.js";
import { arrive, offerSignIn } from "./signin.js";
import { bySending, waitsForMe } from "./status.js";
import { Votes, drafts } from "./votes.js";

const TICK_MS = 500;

/** @type {Tab} */
let tab = readPlace().tab;
/** @type {{id: string, why: string} | undefined} A call that was asked for by id, and is not at hand. */
let sought;
let isLocked = false;

const feed = new Feed();
const past = new History(feed, draw);
const votes = new Votes(feed, draw, open);
const many = new Many(feed, votes);
const card = new Card(feed, votes);
const list = new List(open);
const permits = new Permits();

/** The first call sent is first, so an arrival moves no row. History has the newest first. */
const rows = () => (tab === "waiting" ? feed.waiting() : past.calls().map((call) => [call]));

/** @param {Summary[][]} shown */
const openRow = (shown) => shown.findIndex((row) => row.some(({ id }) => id === card.call?.id));

/** @param {Summary | undefined} call */
function show(call) {
  sought = undefined;
  if (call) card.open(call);
  else card.close();
  writePlace({ tab, id: call?.id });
  draw();
  const index = openRow(rows());
  if (index >= 0) list.reveal(index);
}

/** @param {string} id */
async function open(id) {
  const known = feed.call(id) ?? past.call(id);
  if (known) return show(known);
  const seeking = (sought = { id, why: "" });
  card.close();
  draw();
  try {
    const call = await readSummary(id);
    if (seeking === sought) show(call);
  } catch (error) {
    seeking.why = sentence(causeOf(error));
  }
}

/** @param {Place} place */
function goTo(place) {
  tab = place.tab;
  if (place.id) void open(place.id);
  else show(undefined);
}

/** @param {Tab} which */
function showTab(which) {
  if (which !== tab) byId("scroller").scrollTop = 0;
  tab = which;
  const keepsCard = onePane.matches || (card.call && waitsForMe(card.call));
  show(keepsCard ? card.call : rows()[0]?.[0]);
}

/**
 * The row after or before the open call, or after or before the place that it has left.
 * @param {1 | -1} step
 */
function neighbour(step) {
  const [shown, here] = [rows(), card.call];
  const firsts = shown.flatMap((row) => row.slice(0, 1));
  if (!here) return firsts[0];
  if (openRow(shown) >= 0) return firsts[openRow(shown) + step];
  const direction = tab === "waiting" ? step : -step;
  const beyond = firsts.filter((call) => direction * bySending(call, here) > 0);
  return waitsForMe(here) ? firsts[0] : beyond.at(step > 0 ? 0 : -1);
}

/** @param {1 | -1} step */
function move(step) {
  const next = neighbour(step);
  if (next) show(next);
  else if (step > 0 && tab === "history") past.loadMore();
  else if (openRow(rows()) < 0) show(rows().at(step > 0 ? -1 : 0)?.[0] ?? card.call);
}

function draw() {
  if (isLocked) return;
  past.draw(tab === "history");
  const waiting = feed.waiting();
  const [count, shown] = [waiting.flat().length, tab === "waiting" ? waiting : rows()];
  document.title = `${count ? `(${count}) ` : ""}Inbox · macp-mcp`;
  setText(byId("count"), count.toLocaleString("en"));
  byId("tab-waiting").ariaPressed = String(tab === "waiting");
  byId("tab-history").ariaPressed = String(tab === "history");
  byId("open-many").hidden = tab !== "waiting" || count < 2;
  drawBanner(feed);
  drawBlanks(shown.length);
  card.draw(waiting);
  list.show(shown, card.call?.id, feed.isCurrent);
  permits.draw(feed);
  votes.draw(card.call?.id);
  many.draw();
}

/** @param {number} count */
function drawBlanks(count) {
  const ofList = blank(count);
  const { glyph, title, text } = sought?.why ? { glyph: "?", title: "That call cannot be opened", text: sought.why } : ofList;
  byId("no-rows").hidden = count > 0;
  setText(byId("no-rows"), ofList.title);
  byId("no-card").hidden = card.call !== undefined;
  byId("no-card").classList.toggle("refused", Boolean(sought?.why));
  setText(byId("no-card-glyph"), glyph);
  setText(byId("no-card-title"), title);
  setText(byId("no-card-text"), text);
}

/** @param {number} count */
function blank(count) {
  if (count > 0) return { glyph: "‹", title: "Choose a call", text: "Click one, or press j." };
  if (feed.link === "connecting") return { glyph: "…", title: "Connecting", text: "" };
  if (!feed.isCurrent) {
    return { glyph: "!", title: "Calls cannot be listed", text: feed.link === "token" ? "" : "This page keeps trying." };
  }
  if (tab === "history") return { glyph: "≡", ...past.emptiness };
  const text = "When a gate holds a call for your approval, it shows up here.";
  return { glyph: "✓", title: "Nothing is waiting for you", text };
}

/**
 * @param {Summary[]} arrivals
 * @param {boolean} isFirst
 */
function onNews(arrivals, isFirst) {
  if (!isFirst) notify(arrivals, open);
  const hasRoom = !card.call && !sought && !many.isOpen && tab === "waiting" && !onePane.matches;
  if (isFirst && readPlace().id) goTo(readPlace());
  else if (sought && feed.call(sought.id)) show(feed.call(sought.id));
  else if (hasRoom && arrivals.length) show(rows()[0]?.[0]);
  else draw();
}

function bookmark() {
  const [wasOn, call, hadDialog, restoreCard] = [tab, card.call, many.isOpen, card.bookmark()];
  return () => {
    if (!hadDialog) many.close();
    tab = wasOn;
    show(call);
    restoreCard();
  };
}

byId("tab-waiting").addEventListener("click", () => showTab("waiting"));
byId("tab-history").addEventListener("click", () => showTab("history"));
byId("back").addEventListener("click", () => show(undefined));
byId("open-many").addEventListener("click", () => many.open());
byId("reject-identical").addEventListener("click", () => many.open(card.call?.group, drafts.get(card.call?.id ?? "")));
byId("next").addEventListener("click", (click) => {
  if (click.detail > 1) return;
  if (feed.waiting().length) tab = "waiting";
  show(feed.waiting().length ? (neighbour(1) ?? rows()[0]?.[0]) : undefined);
});
new Keys(
  {
    j: () => move(1),
    k: () => move(-1),
    w: () => showTab("waiting"),
    h: () => showTab("history"),
    f: () => card.toggleRaw(),
    p: () => card.toggleOffer(),
    m: () => many.open(),
    Escape: () => (byId("offer").hidden || !card.call ? show(undefined) : card.toggleOffer()),
  },
  bookmark,
);
followAddress(goTo);
offerNotifications();
if (!team) offerEnrolment();

draw();
setInterval(draw, TICK_MS);
isLocked = Boolean(team) && !(await arrive());
if (!isLocked) {
  await takeSecret();
  await feed.follow(onNews);
  isLocked = true;
  many.close();
  if (team) offerSignIn(`/${location.hash}`);
  else drawLocked("Locked", "locked");
}
