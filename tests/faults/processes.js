// Processes that are started again whenever they end, and killing those that the gate has started.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readlinkSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Wire } from "../remote/wire.js";

export class Service {
  /** How often it has been started. */
  life = 0;
  #child;
  #ready;
  #isStopped = false;
  #running;

  /** `start` gives a `child`, and as `ready` a promise of what `up` is to give. */
  constructor(start, onStderr) {
    this.#running = this.#keepUp(start, onStderr);
  }

  async #keepUp(start, onStderr) {
    for (; !this.#isStopped; await sleep(30)) {
      this.life++;
      const { child, ready } = start();
      this.#child = child;
      createInterface(child.stderr).on("line", onStderr);
      const closed = once(child, "close").then(() => {});
      this.#ready = await Promise.race([ready.catch(() => void child.kill("SIGKILL")), closed]);
      await closed;
      this.#ready = undefined;
    }
  }

  async up() {
    while (!this.#ready || this.#child.killed) {
      if (this.#isStopped) throw new Error("it was stopped");
      await sleep(10);
    }
    return this.#ready;
  }

  /** Whether there was a process to kill. */
  kill(signal = "SIGKILL") {
    return !this.#child.killed && this.#child.kill(signal);
  }

  stop() {
    this.#isStopped = true;
    this.#child.kill("SIGKILL");
    return this.#running;
  }
}

/** Starts a server that prints its address, and points `relays` at it while it lives. */
export function listening([command, ...args], options, relays) {
  const child = spawn(command, args, options);
  const point = (port) => relays.forEach((relay) => (relay.port = port));
  child.on("exit", () => point(undefined));
  const ready = once(createInterface(child.stdout), "line").then(([line]) => {
    if (!child.killed) point(Number(line.match(/127\.0\.0\.1:(\d+)/)[1]));
    return true;
  });
  return { child, ready };
}

/** Starts an MCP server on stdio, and greets it. */
export function greeted(command, env) {
  const wire = new Wire(command, env);
  const ready = wire.greet().then(({ result, error }) => (result ? wire : Promise.reject(error)));
  return { child: wire.child, ready };
}

/** An id from a file may be stale, so only a process that works in our `folder` counts. */
export function worksIn(pid, folder) {
  try {
    return readlinkSync(`/proc/${pid}/cwd`) === folder;
  } catch {
    return false;
  }
}

export function killIn(pid, folder) {
  try {
    return worksIn(pid, folder) && process.kill(pid, "SIGKILL");
  } catch {
    return false;
  }
}
