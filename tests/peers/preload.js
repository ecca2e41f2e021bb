// Loaded into a real server, so that two runs say the same and a test can see what it was sent.

import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { Server } from "node:net";

Math.random = () => 0.9;
Date.prototype.toLocaleTimeString = () => "12:00:00";
// Simulated logs and updates come once when switched on, and would then repeat by the clock.
const repeat = setInterval;
globalThis.setInterval = (action) => repeat(action, 3_600_000);

// It would listen on every address, and would not say which free port it got.
const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`port ${this.address().port}`));
};

const tap = process.env.TAP;
if (tap) {
  if (existsSync(`${tap}.broken`)) process.exit(1);
  writeFileSync(`${tap}.pid`, String(process.pid));
  const emit = process.stdin.emit.bind(process.stdin);
  process.stdin.emit = (event, ...rest) => {
    if (event === "data") appendFileSync(`${tap}.jsonl`, rest[0]);
    return emit(event, ...rest);
  };
}
