// Says whether the page is current, and if not, why.

/** @import {Tone} from "./dom.js" */
/** @import {Feed, Link} from "./feed.js" */
import { byId, sentence, setText } from "./dom.js";
import { team } from "./secret.js";

/** @type {Record<Link, [string, Tone, string]>} */
const LINKS = {
  connecting: ["Connecting", "plain", ""],
  live: ["Live", "good", ""],
  stalled: ["Stalled", "warn", "The inbox has not answered for some seconds, so this page may be out of date."],
  lost: [
    "Disconnected",
    "bad",
    `The inbox is not answering, so this page is out of date. ${team ? "It keeps trying." : "If macp-mcp inbox has stopped, start it again and open its new link."}`,
  ],
  outage: ["Out of date", "warn", "Calls may be missing until the runtime answers."],
  token: [
    "Token refused",
    "bad",
    "The runtime refuses your token, which may have been revoked. Start macp-mcp inbox again with one that it accepts.",
  ],
};

/** @param {Feed} feed */
export function drawBanner({ link, problem, me }) {
  const [word, tone, meaning] = LINKS[link];
  const isRuntimes = link === "outage" || link === "token";
  setText(byId("me"), me);
  setText(byId("connection"), word, tone);
  setText(byId("banner"), isRuntimes ? `${meaning} ${sentence(problem)}` : meaning);
  byId("banner").hidden = !meaning;
}

/** @type {(word: string, section: string) => void} */
export function drawLocked(word, section) {
  document.title = "Inbox · macp-mcp";
  setText(byId("connection"), word, "plain");
  for (const id of ["panes", "banner", "failures", "notify", "me"]) byId(id).hidden = true;
  byId(section).hidden = false;
}
