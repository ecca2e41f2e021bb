// Beside a call's arguments: who voted how, and what proves it.

/** @import {Summary, Voter} from "./api.js" */
/** @import {Tone} from "./dom.js" */
import { causeOf, readReceipt } from "./api.js";
import { byId, element, prose, setChildren, setText, toned } from "./dom.js";
import { VOTES, tally } from "./status.js";

export class Proof {
  #id = "";
  /** A failure to save the receipt is dropped when this changes. */
  #circumstances = "";

  constructor() {
    byId("receipt").addEventListener("click", () => void this.#saveReceipt());
  }

  /**
   * @param {Summary} call
   * @param {number} recoveries
   */
  draw(call, recoveries) {
    const circumstances = `${call.id} ${call.run} ${recoveries}`;
    if (circumstances !== this.#circumstances) setText(byId("receipt-failure"), "");
    [this.#id, this.#circumstances] = [call.id, circumstances];
    setText(byId("tally"), tally(call));
    setChildren(byId("voters"), call.voters, voterRow);
    byId("veto").hidden = !call.veto;
    byId("receipt").hidden = !call.commitment_hash && call.state !== "denied";
    const record = Object.entries({
      "Gave a permit for": call.granted_permit?.scope,
      "Released by permit": call.permit,
      Session: call.id,
      Context: call.context_id,
      Commitment: call.commitment_hash,
    });
    setChildren(byId("record"), record.filter(([, value]) => value), ([label, value]) =>
      element("div", "", element("dt", "", label), element("dd", "", value ?? "")),
    );
  }

  async #saveReceipt() {
    const id = this.#id;
    setText(byId("receipt-failure"), "");
    try {
      const link = element("a", "");
      link.href = URL.createObjectURL(new Blob([await readReceipt(id)], { type: "application/json" }));
      link.download = `receipt-${id}.json`;
      link.click();
      URL.revokeObjectURL(link.href);
    } catch (error) {
      if (id === this.#id) setText(byId("receipt-failure"), `The receipt was not saved: ${causeOf(error)}.`);
    }
  }
}

/** @param {Voter} voter */
function voterRow({ name, vote, reason, permit, must_sign, seal }) {
  /** @type {[string, Tone]} */
  const [word, tone] = seal?.kind === "void" ? ["Void", "bad"] : vote ? VOTES[vote] : ["No vote", "plain"];
  const row = element("li", "", element("span", "name", name), toned(tone, element("span", "vote", word)));
  if (seal?.kind === "signed") row.append(toned("good", element("p", "seal", "✓ Signed")));
  else if (seal) row.append(element("p", "", `${seal.kind === "void" ? "Not counted" : "Not verified"}: ${seal.why}`));
  else if (must_sign && !vote) row.append(element("p", "", "Must sign to approve"));
  if (permit) row.append(element("p", "", `With a permit ${permit}`));
  if (reason) row.appendChild(element("q", "", prose(reason))).dir = "auto";
  return row;
}
