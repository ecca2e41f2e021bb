// What lets this browser in. The server's side is access.rs.

const STORED = "secret";
const RETRY_MS = 1000;

/** The origin of a gateway's inbox, where people sign in with a passkey and not with a link. */
export const team = document.body.dataset.team;

let held = "";

/**
 * Trades the link's credential, which the browser's history keeps, for one that was never in a URL.
 * That one is stored for this address, where a new tab finds it. The rest of the fragment stays.
 */
export async function takeSecret() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const credential = fragment.get("ticket") ?? fragment.get("secret");
  fragment.delete("ticket");
  fragment.delete("secret");
  history.replaceState(history.state, "", fragment.size ? `/#${fragment}` : "/");
  // Also in a browser that is already in, since only the trade uses the link up.
  const traded = credential && !team && (await trade(credential));
  if (traded) localStorage.setItem(STORED, traded);
  held = localStorage.getItem(STORED) ?? "";
  // Another tab has been let into a new inbox at this address, which may be another approver's.
  addEventListener("storage", ({ key }) => {
    if (key === STORED) location.reload();
  });
}

export const secret = () => held;

/** @param {string} given */
export const keepSecret = (given) => localStorage.setItem(STORED, given);

/**
 * @param {string} credential
 * @returns {Promise<string | undefined>}
 */
async function trade(credential) {
  const headers = { authorization: `Bearer ${encodeURIComponent(credential)}` };
  for (;;) {
    try {
      return (await (await fetch("/api/secret", { method: "POST", headers })).json()).secret;
    } catch {
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}
