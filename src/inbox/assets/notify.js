// Browser notifications. They name the tool and who asked, never the arguments.

/** @import {Summary} from "./api.js" */
import { byId, counted } from "./dom.js";

/** The browser's permission cannot be given back, so turning them off is stored beside it. */
const TURNED_OFF = "notifications-off";

const HINTS = {
  off: "Turn on browser notifications for calls that arrive while this page is not in front",
  on: "Turn browser notifications off",
  blocked: "The browser blocks this page's notifications. Allow them in its site settings, left of the address",
  unsupported: "This browser cannot show this page's notifications. The tab's title has the count",
};

let isSupported = "Notification" in window;

/** @returns {keyof HINTS} */
function state() {
  if (!isSupported) return "unsupported";
  if (Notification.permission === "denied") return "blocked";
  return Notification.permission === "granted" && !localStorage.getItem(TURNED_OFF) ? "on" : "off";
}

function draw() {
  const [button, now] = [byId("notify"), state()];
  button.textContent = `Notify me: ${now}`;
  button.title = HINTS[now];
  button.ariaPressed = String(now === "on");
  button.ariaDisabled = String(now === "blocked" || now === "unsupported");
}

async function toggle() {
  const before = state();
  if (before === "on") localStorage.setItem(TURNED_OFF, "yes");
  if (before === "off") {
    localStorage.removeItem(TURNED_OFF);
    await Notification.requestPermission();
  }
  draw();
}

export function offerNotifications() {
  byId("notify").hidden = false;
  byId("notify").addEventListener("click", toggle);
  // Another tab, or the browser's settings, may change the state.
  addEventListener("storage", draw);
  addEventListener("focus", draw);
  navigator.permissions?.query({ name: "notifications" }).then(
    (permission) => permission.addEventListener("change", draw),
    () => {},
  );
  draw();
}

/**
 * @param {Summary[]} arrivals
 * @param {(id: string) => void} onPick
 */
export function notify(arrivals, onPick) {
  const [call] = arrivals;
  if (!call || state() !== "on" || document.hasFocus()) return;
  const more = arrivals.length > 1 ? `, with ${counted(arrivals.length - 1, "other call")}` : "";
  // One tag, so that a burst of calls replaces one notification and does not stack up a thousand.
  const options = { body: `Asked by ${call.asked_by}${more}`, tag: "held-call", renotify: true };
  try {
    const notification = new Notification(`Approval needed: ${call.title}`, options);
    notification.addEventListener("click", () => {
      window.focus();
      onPick(call.id);
    });
  } catch {
    // Some phones allow notifications only from a service worker.
    isSupported = false;
    draw();
  }
}
