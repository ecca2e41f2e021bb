// The faults, and the moments at which they strike.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { killIn } from "./processes.js";

export const FULL_DISK = "full disk";
const MOMENTS = ["request", "vote", "acknowledgement", "acknowledgement", "run", "run", "any time"];

/** It stays full until a write has failed, and a little longer, so the next fault may strike meanwhile. */
function fillDisk(site, random) {
  if (site.disk.isFull) return false;
  const lingerMs = random.below(300);
  site.disk.fill(random.below(4));
  site.roomMade = once(site, "no space")
    .then(() => sleep(lingerMs))
    .then(() => site.disk.makeRoom());
  return true;
}

/** Each gives whether it found something to strike. */
export const FAULTS = {
  "kill the gate": { ways: ["embedded", "networked"], strike: (site) => site.gate.kill() },
  "kill the gateway": { ways: ["gateway"], strike: (site) => site.gate.kill() },
  "kill the runtime": {
    ways: ["embedded", "networked"],
    sparesPermits: true,
    strike: (site) => (site.runtime ? site.runtime.kill() : site.place.killEmbedded()),
  },
  "kill the stdio server": { strike: ({ place }) => killIn(Number(place.read("child.pid")), place.folder) },
  "kill the remote server": { strike: (site) => site.remote.kill() },
  "kill an approver mid-vote": {
    moment: "vote",
    strike: (site) => site.approvers.some((approver) => approver.killMidVote()),
  },
  [FULL_DISK]: { strike: fillDisk },
  "cut host to gateway": {
    ways: ["gateway"],
    sparesPermits: true,
    strike: (site, random) => site.relays.host.cut(random),
  },
  "cut gate to remote server": { strike: (site, random) => site.relays.remote.cut(random) },
  "cut gate to runtime": {
    ways: ["networked"],
    sparesPermits: true,
    strike: (site, random) => site.relays.runtime.cut(random),
  },
};

export const faultsOf = (way, canMount) =>
  Object.keys(FAULTS).filter(
    (name) => (FAULTS[name].ways?.includes(way) ?? true) && (canMount || name !== FULL_DISK),
  );

/** It waits for a step of some call, not for the clock, so a slow machine meets the same moments. */
export async function inflict(site, name, random) {
  const { strike, moment = random.pick(MOMENTS) } = FAULTS[name];
  // With none, it strikes while the deployment recovers from the last.
  for (let results = random.below(4); results > 0; results--) await once(site, "gated result");
  for (let delayMs = random.pick([0, random.below(5), random.below(30)]); ; delayMs >>= 1) {
    await (moment === "any time" ? sleep(random.below(200)) : once(site, moment));
    if (delayMs) await sleep(delayMs);
    if (await strike(site, random)) break;
  }
  const inFlight = [...site.inFlight].map(({ marker }) => site.ledger.calls[marker]);
  site.ledger.faults.push({
    name,
    moment,
    hitCall: inFlight.length > 0,
    hitApproved: inFlight.some((it) => it.hasApproval),
  });
  site.emit("fault");
}
