// The live permits. They let calls run unasked, so they are on show under either list.

/** @import {Permit} from "./api.js" */
/** @import {Feed} from "./feed.js" */
import { causeOf, revokePermit } from "./api.js";
import { button, byId, counted, element, sentence, setText } from "./dom.js";
import { duration, timeLeft } from "./status.js";

export class Permits {
  /** @type {Map<string, PermitRow>} */
  #rows = new Map();

  /** @param {Feed} feed */
  draw(feed) {
    const live = new Map(feed.permits.filter((it) => timeLeft(it) > 0).map((it) => [it.id, it]));
    for (const [id, row] of this.#rows) {
      if (live.has(id)) continue;
      row.item.remove();
      this.#rows.delete(id);
    }
    for (const [id, permit] of live) {
      const row = this.#rows.get(id) ?? new PermitRow(permit);
      if (!this.#rows.has(id)) byId("permit-rows").append(row.item);
      this.#rows.set(id, row);
      row.draw(permit, feed);
    }
    byId("permits").hidden = live.size === 0;
    setText(byId("permit-count"), String(live.size));
  }
}

class PermitRow {
  #standing = element("p", "standing");
  #failure = element("p", "failed");
  #recoveries = 0;

  /** @param {Permit} permit */
  constructor({ id, scope, granted_by, caller, host, project }) {
    const revoke = button("revoke", "Revoke", async () => {
      if (revoke.ariaDisabled === "true") return;
      revoke.ariaDisabled = "true";
      setText(this.#failure, "");
      try {
        await revokePermit(id);
        setText(revoke, "Revoked");
      } catch (error) {
        revoke.ariaDisabled = "false";
        setText(this.#failure, `It was not revoked: ${causeOf(error)}.`);
      }
    });
    const origin = [`Given by ${granted_by.join(", ")}`, (caller ?? host) && `to ${caller ?? host}`, project && `in ${project}`];
    const [what, who] = [element("p", "scope", sentence(scope)), element("p", "origin", origin.filter(Boolean).join(" "))];
    this.item = element("li", "permit", what, who, this.#standing, revoke, this.#failure);
  }

  /**
   * @param {Permit} permit
   * @param {Feed} feed
   */
  draw(permit, { isCurrent, recoveries }) {
    if (recoveries !== this.#recoveries && this.#failure.textContent) {
      setText(this.#failure, "It was not revoked. You can try again.");
    }
    this.#recoveries = recoveries;
    const standing = `${counted(permit.uses, "use")} · ${duration(timeLeft(permit))} left`;
    setText(this.#standing, isCurrent ? standing : `Last known: ${standing}`, isCurrent ? "open" : "warn");
  }
}
