// What lets this browser in. The server's side is guard.rs.

/** Moves the credential out of the address bar, to where a reload finds it. The rest of the fragment stays. */
export async function takeSecret() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const [ticket, given] = [fragment.get("ticket"), fragment.get("secret")];
  fragment.delete("ticket");
  fragment.delete("secret");
  history.replaceState(history.state, "", fragment.size ? `/#${fragment}` : "/");
  const taken = (ticket && (await exchange(ticket))) || given;
  if (taken) sessionStorage.setItem("secret", taken);
}

export const secret = () => sessionStorage.getItem("secret") ?? "";

/**
 * @param {string} credential
 * @returns {Promise<string | undefined>}
 */
async function exchange(credential) {
  const headers = { authorization: `Bearer ${encodeURIComponent(credential)}` };
  const answer = await fetch("/api/secret", { method: "POST", headers }).catch(() => null);
  return (await answer?.json())?.secret;
}
