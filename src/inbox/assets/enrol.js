// Making a passkey. It counts only once someone has put its line in a policy.

import { announcePasskey, causeOf } from "./api.js";
import { byId, sentence, setText } from "./dom.js";
import { isAtLocalhost, makePasskey, moveToLocalhost } from "./passkey.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("enrol"));

/** Before anything rewrites the address. */
export function offerEnrolment() {
  byId("open-enrol").hidden = !("PublicKeyCredential" in globalThis);
  byId("open-enrol").addEventListener("click", () => void reporting(open));
  byId("enrol-make").addEventListener("click", () => void reporting(isAtLocalhost() ? make : open));
  byId("enrol-copy").addEventListener("click", () => void reporting(copy));
  byId("enrol-close").addEventListener("click", () => dialog.close());
  if (new URLSearchParams(location.hash.slice(1)).has("passkey")) dialog.showModal();
}

/** @param {() => Promise<void>} step */
async function reporting(step) {
  setText(byId("enrol-failure"), "");
  try {
    await step();
  } catch (error) {
    setText(byId("enrol-failure"), sentence(causeOf(error)));
    dialog.showModal();
  }
}

async function open() {
  if (isAtLocalhost()) dialog.showModal();
  else await moveToLocalhost({ passkey: "new" });
}

async function make() {
  const line = await makePasskey(byId("me").textContent ?? "");
  await announcePasskey(line);
  setText(byId("enrol-line"), `"${line}"`);
  byId("enrol-done").hidden = byId("enrol-copy").hidden = false;
  byId("enrol-make").hidden = true;
  byId("enrol-copy").focus();
}

async function copy() {
  await navigator.clipboard.writeText(byId("enrol-line").textContent ?? "");
  setText(byId("enrol-copy"), "Copied");
}
