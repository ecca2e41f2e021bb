// The address names the list and the call on show, so a reload, a link and Back all find them.

/**
 * @typedef {"waiting" | "history"} Tab
 * @typedef {{tab: Tab, id: string | undefined}} Place
 */

/** page.css has the same width. */
export const onePane = matchMedia("(max-width: 48rem)");

/** @type {Place | undefined} Where to be once a step back, which takes a moment, is done. */
let afterBack;

/** @returns {Place} */
export function readPlace() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  return { tab: fragment.get("tab") === "history" ? "history" : "waiting", id: fragment.get("call") ?? undefined };
}

/** @param {Place} place */
function address({ tab, id }) {
  const fragment = new URLSearchParams({ ...(tab === "history" && { tab }), ...(id && { call: id }) });
  return fragment.size ? `/#${fragment}` : "/";
}

/**
 * Where a card covers the list, it is an entry of its own in the browser's history, above the list's.
 * @param {Place} place
 */
export function writePlace(place) {
  const coversList = history.state?.coversList === true;
  if (afterBack || (coversList && !place.id)) {
    if (!afterBack) history.back();
    return void (afterBack = place);
  }
  try {
    if (coversList || !place.id || !onePane.matches) return history.replaceState(history.state, "", address(place));
    history.replaceState(null, "", address({ ...place, id: undefined }));
    history.pushState({ coversList: true }, "", address(place));
  } catch {
    // Safari refuses more than a few changes a second, as from a held key. The next one catches up.
  }
}

/** @param {(place: Place) => void} onMove */
export function followAddress(onMove) {
  addEventListener("hashchange", () => {
    // A new link pasted into this tab differs only in its fragment, which loads nothing by itself.
    if (/[#&](secret|ticket|invitation)=/.test(location.hash)) location.reload();
    else if (!afterBack) onMove(readPlace());
    const place = afterBack;
    afterBack = undefined;
    if (place) writePlace(place);
  });
}
