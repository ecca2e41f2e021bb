// One deployment at work, and the ledger of all that its host and approvers did and were told.

import { EventEmitter } from "node:events";
import { appendFileSync, mkdirSync, watch, writeFileSync } from "node:fs";
import { BIN } from "../peers/bench.js";
import { Approver } from "./approver.js";
import { Disk } from "./disk.js";
import { HttpHost, StdioHost } from "./hosts.js";
import { JOURNAL } from "./journal.js";
import { PEOPLE, Place, script } from "./place.js";
import { greeted, listening, Service } from "./processes.js";
import { Relay } from "./relay.js";

const UNLIMITED = ["held", "asks", "rate"].flatMap((limit) => [`--caller-${limit}`, "100000"]);

/** Its events are the steps of calls, for which approvers and faults wait. */
export class Site extends EventEmitter {
  ledger = { calls: {}, attempts: [], votes: [], faults: [], mishaps: [] };
  /** Requests that await their reply. */
  inFlight = new Set();
  relays = {};
  #services = [];
  #watcher;

  constructor(folder) {
    super();
    this.place = new Place(folder);
  }

  async open({ canMount }) {
    const { place, relays } = this;
    mkdirSync(place.home, { recursive: true, mode: 0o700 });
    if (canMount) this.disk = new Disk(place.home);
    for (const name of ["host", "remote", "runtime", "approvers"]) relays[name] = await Relay.open();
    place.address = relays.approvers.address;
    place.furnish(`http://${relays.remote.address}/mcp`);
    writeFileSync(place.path(JOURNAL), "");
    this.#watcher = watch(place.path(JOURNAL), () => this.emit("run"));

    let starts = 0;
    const options = { cwd: place.folder, env: { NODE_COMPILE_CACHE: place.path("../compiled") } };
    const remote = () => [process.execPath, script("remote-server.js"), starts++ % 2 ? "json" : "stream"];
    this.remote = this.keep("remote", () => listening(remote(), options, [relays.remote]));
    await this.remote.up();
    await (place.way === "gateway" ? this.#openGateway() : this.#openGate());
    this.approvers = PEOPLE.map((name) => new Approver(this, name));
  }

  async #openGate() {
    const { place, relays } = this;
    if (place.way === "networked") {
      const command = [BIN, "runtime", "serve", "--listen", "127.0.0.1:0"];
      this.runtime = this.keep("runtime", () =>
        listening(command, { env: place.env() }, [relays.runtime, relays.approvers]),
      );
      await this.runtime.up();
    }
    const env = place.env("gate", relays.runtime.address);
    this.gate = this.keep("gate", () => greeted([BIN, "gate", "--policy", place.policy], env));
    this.host = new StdioHost(this.gate);
  }

  #openGateway() {
    const { place, relays } = this;
    const url = `http://${relays.host.address.replace("127.0.0.1", "localhost")}`;
    const command = [
      BIN,
      "serve",
      "--policy",
      place.policy,
      "--listen",
      "127.0.0.1:0",
      "--url",
      url,
      ...UNLIMITED,
    ];
    // Small parts, so that faults also meet the log as it goes on in a new file.
    command.push("--log-part-bytes", "65536");
    this.gate = this.keep("gateway", () =>
      listening(command, { env: place.env() }, [relays.host, relays.approvers]),
    );
    this.host = new HttpHost(this.gate, `${url}/mcp`, place.read("agent.token"));
  }

  keep(name, start) {
    const service = new Service(start, (line) => {
      appendFileSync(this.place.path(`${name}.stderr`), `${line}\n`);
      this.hear(line);
      // Approvers go by this, since polling for calls would take most of the run's time.
      const [, tool, session] = line.match(/holding \w+\/(\w+) .*in session ([\w-]{36})/) ?? [];
      if (session) this.emit("held", tool, session);
    });
    this.#services.push(service);
    return service;
  }

  hear(text) {
    if (text.includes("No space left")) this.emit("no space");
    if (text.includes("panicked at")) this.ledger.mishaps.push(text);
  }

  /** Kills everything, so that what is judged is only what a kill leaves. */
  async close() {
    this.#watcher?.close();
    await Promise.all([...(this.approvers ?? []), ...this.#services].map((it) => it.stop()));
    Object.values(this.relays).forEach((relay) => relay.close());
    this.disk?.makeRoom();
    await this.place.endEmbedded();
    this.disk?.unmount();
    writeFileSync(this.place.path("ledger.json"), JSON.stringify(this.ledger));
  }
}
