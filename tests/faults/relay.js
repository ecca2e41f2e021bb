// A fixed address for a server that comes and goes, at which a connection can be cut.

import { once } from "node:events";
import { connect, createServer } from "node:net";

export class Relay {
  /** The server's port while it is up. */
  port;
  #sockets = new Set();
  #listener = createServer((near) => this.#join(near));
  #order;

  static async open() {
    const relay = new Relay();
    await once(relay.#listener.listen(0, "127.0.0.1"), "listening");
    return Object.assign(relay, { address: `127.0.0.1:${relay.#listener.address().port}` });
  }

  /** Cuts the next connection on which bytes go one way, after none, some or all of them. */
  cut(random) {
    const share = random.pick([0, random.below(100) / 100, 1]);
    return new Promise(
      (done) => (this.#order = { isReply: random.oneIn(2), isReset: random.oneIn(2), share, done }),
    );
  }

  close() {
    this.#listener.close();
    this.#sockets.forEach((socket) => socket.destroy());
  }

  #join(near) {
    if (!this.port) return near.destroy();
    const far = connect(this.port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      this.#sockets.add(from.setNoDelay().on("error", () => {}));
      from.on("close", () => (this.#sockets.delete(from), to.end()));
      from.on("data", (bytes) => {
        if (!to.writable) return;
        if (this.#order?.isReply !== (from === far)) return to.write(bytes);
        const { share, isReset, done } = this.#order;
        this.#order = undefined;
        to.write(bytes.subarray(0, Math.floor(bytes.length * share)));
        for (const socket of [near, far])
          isReset && !socket.connecting ? socket.resetAndDestroy() : socket.end();
        done(true);
      });
    }
  }
}
