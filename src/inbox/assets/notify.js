// Browser notifications. They name the tool and who asked, never the arguments.

/** @import {Summary} from "./api.js" */
import { byId, counted } from "./dom.js";

const isSupported = "Notification" in window;

export function offerNotifications() {
  if (!isSupported) return;
  const button = byId("notify");
  const draw = () => {
    button.hidden = Notification.permission !== "default";
  };
  button.addEventListener("click", () => Notification.requestPermission().then(draw));
  draw();
}

/**
 * @param {Summary[]} arrivals
 * @param {(id: string) => void} onPick
 */
export function notify(arrivals, onPick) {
  const [call] = arrivals;
  if (!call || !isSupported || Notification.permission !== "granted" || document.hasFocus()) return;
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
    // Some phones allow notifications only from a service worker. The title still has the count.
  }
}
