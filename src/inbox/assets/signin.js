// How a gateway's approvers get in: once with an invitation, and from then on with their passkey.

import { acceptInvitation, askForChallenge, causeOf, readInvitation, signInWith, signOut } from "./api.js";
import { drawLocked } from "./banner.js";
import { byId, sentence, setText } from "./dom.js";
import { makePasskey, sign } from "./passkey.js";
import { keepSecret, team } from "./secret.js";

const go = /** @type {HTMLButtonElement} */ (byId("sign-in-go"));

/** Whether the inbox is to be shown. Otherwise this page is on its way elsewhere, or shows an invitation. */
export async function arrive() {
  // A passkey works at one origin alone.
  if (location.origin !== team) return location.replace(`${team}/${location.hash}`), false;
  byId("sign-out").hidden = false;
  byId("sign-out").addEventListener("click", () => void signOut().catch(() => {}).then(() => enter("", "/")));
  const invitation = new URLSearchParams(location.hash.slice(1)).get("invitation");
  if (!invitation) return true;
  try {
    const { name } = await readInvitation(invitation);
    const text = "Make a passkey. You will sign in with it, and it signs each approval that you give.";
    offer(`Welcome, ${name}`, text, "Make a passkey", async () => {
      enter((await acceptInvitation(invitation, await makePasskey(name))).secret, "/");
    });
  } catch (error) {
    offerSignIn("/");
    setText(byId("sign-in-failure"), sentence(causeOf(error)));
  }
  return false;
}

/** @param {string} place Where to be afterwards. */
export function offerSignIn(place) {
  const text = "Use the passkey that you made from your invitation. Without one, ask whoever runs this gateway for a link.";
  offer("Sign in to decide calls", text, "Sign in with a passkey", async () => {
    const { format, challenge } = await askForChallenge();
    enter((await signInWith(challenge, await sign(`${format} ${challenge}`, []))).secret, place);
  });
}

/** @type {(secret: string, place: string) => void} */
function enter(secret, place) {
  keepSecret(secret);
  history.replaceState(null, "", place);
  location.reload();
}

/** @type {(title: string, text: string, label: string, act: () => Promise<void>) => void} */
function offer(title, text, label, act) {
  drawLocked("Not signed in", "sign-in");
  setText(byId("sign-in-title"), title);
  setText(byId("sign-in-text"), text);
  setText(go, label);
  go.onclick = async () => {
    go.disabled = true;
    setText(byId("sign-in-failure"), "");
    await act().catch((error) => setText(byId("sign-in-failure"), sentence(causeOf(error))));
    go.disabled = false;
  };
  if (!("PublicKeyCredential" in globalThis)) {
    go.disabled = true;
    setText(byId("sign-in-failure"), "This browser has no passkeys. If an app has opened the link, copy it into your usual browser.");
  }
}
