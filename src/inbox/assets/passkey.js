// Making a passkey, and signing an approval with it. The challenge is worked out here, from the text on the card.

/** @import {Assertion, CallRequest, PermitTerms, ToSign} from "./api.js" */
/** @import {Tone} from "./dom.js" */
import { Refused, ticketForLocalhost } from "./api.js";
import { element } from "./dom.js";
import { foldedText } from "./folds.js";
import { team } from "./secret.js";

/** ES256, EdDSA and RS256, as COSE numbers them. */
const ALGORITHMS = [-7, -8, -257];
const LOCALHOST = new URL(`http://localhost:${location.port}`).origin;
/** Each of these is shown as the JSON escape that means the same. */
const HIDDEN = /[⟨␍\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** @param {ArrayBuffer} bytes */
const encode = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

/** @param {string} text */
const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (it) => it.charCodeAt(0));

/** @param {string} text */
const sha256 = (text) => crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));

/** @type {(toSign: ToSign, origin: string) => ToSign["passkeys"]} */
const listedAt = ({ passkeys }, origin) => passkeys.filter((passkey) => passkey.origin === origin);

/** A browser offers no passkey at an address in numbers. */
export const isAtLocalhost = () => location.origin === LOCALHOST;

/** @param {Record<string, string>} place */
export async function moveToLocalhost(place) {
  const { ticket } = await ticketForLocalhost();
  const here = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  location.replace(`${LOCALHOST}/#${new URLSearchParams({ ...here, ticket, ...place })}`);
}

/** @param {ToSign} toSign */
export const signsHere = (toSign) => listedAt(toSign, location.origin).length > 0;

/** @param {ToSign} toSign */
export async function moveToSign(toSign) {
  if (!team && !signsHere(toSign) && listedAt(toSign, LOCALHOST).length) await moveToLocalhost({ call: toSign.session_id });
}

/**
 * What Approve will do, for someone who must sign.
 * @param {CallRequest} request
 * @returns {[string, Tone]}
 */
export function howItIsSigned({ to_sign, has_key }) {
  if (has_key) return ["Approve signs exactly these arguments with this inbox's SSH key.", "plain"];
  if (!to_sign && team) return ["You must sign, and this call lists no passkey of yours.", "warn"];
  if (!to_sign) return ["You must sign. This inbox has no --key, so Approve asks ssh-agent.", "warn"];
  if (signsHere(to_sign)) return ["Approve signs exactly these arguments with your passkey.", "plain"];
  return [`You must sign, and your passkey counts only at ${to_sign.passkeys[0]?.origin}.`, "warn"];
}

/** @param {ToSign} toSign */
export function signedText({ preimage }) {
  const escape = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const shown = preimage.replace(HIDDEN, (hidden) => hidden.split("").map(escape).join(""));
  return element("details", "signed-text", element("summary", "", "The call, as it is hashed for signing"), foldedText(shown, false));
}

/**
 * Nothing, if no passkey is listed for this page. The server then signs, or says why it cannot.
 * @param {ToSign} toSign
 * @param {string} reason
 * @param {PermitTerms} [terms]
 * @returns {Promise<Assertion | undefined>}
 */
export async function signApproval(toSign, reason, terms) {
  await moveToSign(toSign);
  if (!signsHere(toSign)) return undefined;
  const { expires_at_unix_ms, format, session_id, voter } = toSign;
  const digits = [...new Uint8Array(await sha256(toSign.preimage))].map((byte) => byte.toString(16).padStart(2, "0"));
  const permit = terms && { for_ms: terms.for_ms, under: terms.under };
  // With its keys in this order, the text is in RFC 8785 form.
  const statement = { context_id: `sha256:${digits.join("")}`, expires_at_unix_ms, format, permit, reason, session_id, vote: "approve", voter };
  return sign(JSON.stringify(statement), listedAt(toSign, location.origin));
}

/**
 * @param {string} statement
 * @param {ToSign["passkeys"]} passkeys With none, the browser offers all that it has for this site.
 * @returns {Promise<Assertion>}
 */
export async function sign(statement, passkeys) {
  const credential = await asked(
    navigator.credentials.get({
      publicKey: {
        challenge: await sha256(statement),
        allowCredentials: passkeys.map((it) => ({ type: "public-key", id: decode(it.credential_id) })),
        userVerification: "required",
      },
    }),
  );
  const response = /** @type {AuthenticatorAssertionResponse} */ (credential.response);
  return {
    credential_id: credential.id,
    authenticator_data: encode(response.authenticatorData),
    client_data_json: encode(response.clientDataJSON),
    signature: encode(response.signature),
  };
}

/**
 * Gives its line.
 * @param {string} name
 */
export async function makePasskey(name) {
  // With a new user id, it replaces no passkey that a policy still lists.
  const random = () => crypto.getRandomValues(new Uint8Array(32));
  const credential = await asked(
    navigator.credentials.create({
      publicKey: {
        rp: { name: "macp-mcp" },
        user: { id: random(), name: `${name} (macp-mcp)`, displayName: name },
        challenge: random(),
        pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
        // Signing in to a gateway asks for no name, so the passkey must be one that the browser can find.
        authenticatorSelection: { userVerification: "required", residentKey: team ? "required" : "discouraged" },
      },
    }),
  );
  const key = /** @type {AuthenticatorAttestationResponse} */ (credential.response).getPublicKey();
  if (!key) throw new Error("the browser does not give this passkey's public key");
  return `passkey ${location.origin} ${credential.id} ${encode(key)}`;
}

/**
 * A browser does not tell a page whether the person declined, or has no such passkey.
 * @param {Promise<Credential | null>} asking
 */
async function asked(asking) {
  const credential = await asking.catch(() => null);
  if (credential instanceof PublicKeyCredential) return credential;
  throw new Refused("the browser got no passkey with a fingerprint, face or PIN");
}
