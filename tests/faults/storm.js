// One deployment's share of the run: traffic under faults, and then in peace.

import { once } from "node:events";
import { Agent } from "./agent.js";
import { FAULTS, faultsOf, inflict } from "./faults.js";
import { Random } from "./random.js";
import { Site } from "./site.js";
import { callAfresh, doEach, usePermitUp, work } from "./traffic.js";

const AGENTS = 5;
/** Only against a hang. */
const STALL_MS = 300_000;

export async function storm(folder, options) {
  const site = new Site(folder);
  const { promise: stalled, reject } = Promise.withResolvers();
  const watchdog = setTimeout(
    () => reject(new Error(`it stalled after ${site.ledger.faults.length} faults`)),
    STALL_MS,
  );
  for (const progress of ["fault", "use"]) site.on(progress, () => watchdog.refresh());
  const agents = [];
  const hire = (name) => agents[agents.push(new Agent(site, options.seed, name)) - 1];
  try {
    await Promise.race([
      stalled,
      options.interrupted,
      site.open(options).then(() => play(site, hire, options)),
    ]);
  } catch (error) {
    site.ledger.mishaps.push(error.stack);
  }
  clearTimeout(watchdog);
  agents.forEach((agent) => agent.quit());
  await site.close();
}

async function play(site, hire, { seed, faults, canMount, reachesLimit }) {
  const { way } = site.place;
  const [names, order] = [faultsOf(way, canMount), new Random(seed, way, "faults")];
  const { faults: struck } = site.ledger;
  const strike = (name) => inflict(site, name, new Random(seed, way, "fault", struck.length));
  /** Keeps agents at work for as long as `during` takes. */
  const amidTraffic = (name, length, during) => {
    const agents = Array.from({ length }, (_, at) => hire(`${name}${at}`));
    return Promise.all([during().then(() => agents.forEach((agent) => agent.quit())), ...agents.map(work)]);
  };
  // A permit ends with its gate, so it can reach its limit only under the faults that spare it.
  const spareOnePermit = async () => {
    await once(site, "use");
    await amidTraffic("early", 2, async () => {
      for (const name of names.filter((it) => FAULTS[it].sparesPermits)) await strike(name);
    });
  };

  await doEach(hire("before"));
  if (reachesLimit) await Promise.all([usePermitUp(hire("drain")), spareOnePermit()]);
  await amidTraffic("agent", AGENTS, async () => {
    for (const rounds = order.rounds(names); struck.length < faults;) await strike(rounds.next().value);
    await site.roomMade;
  });
  await callAfresh(hire("after"));
}
