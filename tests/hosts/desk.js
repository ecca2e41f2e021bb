// A scratch home and project in which one real host runs, with a model that follows a script.

import "./isolate.js";

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { json, text } from "node:stream/consumers";
import { BIN } from "../peers/bench.js";

/** Only against a hang. */
const LONGEST_RUN_MS = 300_000;

export class Desk {
  #root = realpathSync(mkdtempSync(join(tmpdir(), "macp-")));
  #env = {
    HOME: join(this.#root, "home"),
    USER: "alice",
    PATH: [join(this.#root, "bin"), dirname(process.execPath), "/usr/bin", "/bin"].join(":"),
    // The policy that `init` writes notifies the desktop, which must not be the real one.
    DBUS_SESSION_BUS_ADDRESS: `unix:path=${this.#root}/no-bus`,
  };
  #model = createServer();
  #running = new Set();
  #isClosed = false;
  #host;
  #url;
  project = join(this.#root, "project");
  file;

  static async open(test, host) {
    const desk = new Desk();
    test.after(() => desk.#close());
    await desk.#furnish(host);
    return desk;
  }

  async #furnish(host) {
    this.#host = host;
    this.file = join(this.#env.HOME, host.file);
    for (const folder of [dirname(this.file), this.project, join(this.#root, "bin")]) mkdirSync(folder, { recursive: true });
    symlinkSync(BIN, join(this.#root, "bin/macp-mcp"));
    await once(this.#model.listen(0, "127.0.0.1"), "listening");
    this.#url = `http://127.0.0.1:${this.#model.address().port}`;
    writeFileSync(this.file, host.config({ url: this.#url, project: this.project, path: this.#env.PATH }));
  }

  async #close() {
    this.#running.forEach(endGroup);
    this.#model.close().closeAllConnections();
    const stopped = this.cli("runtime", "stop");
    this.#isClosed = true;
    await stopped;
    rmSync(this.#root, { recursive: true, maxRetries: 10 });
  }

  /** What a command prints. It must succeed. */
  async run([command, ...args], env = {}) {
    // After a failure, a vote that is still under way must not start the runtime again.
    assert.ok(!this.#isClosed, "the test is over");
    // In a group of its own, because both hosts do their work in a child process.
    const options = { cwd: this.project, env: { ...this.#env, ...env }, stdio: ["ignore", "pipe", "pipe"], detached: true };
    const child = spawn(command, args, options);
    const timer = setTimeout(endGroup, LONGEST_RUN_MS, child).unref();
    this.#running.add(child);
    const [[status], stdout, stderr] = await Promise.all([once(child, "exit"), text(child.stdout), text(child.stderr)]);
    this.#running.delete(child);
    clearTimeout(timer);
    assert.equal(status, 0, `${command} ${args.join(" ")} ended with ${status}\n${stdout}\n${stderr}`);
    return stdout;
  }

  cli(...args) {
    return this.run(["macp-mcp", ...args]);
  }

  async list(...args) {
    return JSON.parse(await this.cli(...args, "--json"));
  }

  /**
   * Runs the host while its model makes `calls`, one a turn, and returns the tools and results that each turn was sent.
   * A call's `meanwhile` starts with the call, and the next turn waits for it, so that no call races a vote.
   */
  async work(calls, flags = []) {
    const host = this.#host;
    const [turns, sideWork] = [[], []];
    let fail;
    const failure = new Promise((_, reject) => (fail = reject));
    const answer = async (request, response) => {
      if (!host.isTurn(request.url)) return response.writeHead(404).end();
      const turn = host.read(await json(request));
      // The request says how far the task is, so a retried one gets the same answer.
      const step = turn.results.length;
      turns[step] = turn;
      if (calls[step]) assert.ok(turn.offered.includes(calls[step].tool), `the model was offered [${turn.offered}]`);
      await sideWork[step - 1];
      sideWork[step] ??= calls[step]?.meanwhile?.().catch(fail);
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.end(host.reply(`turn-${step}`, calls[step]).map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
    };
    this.#model.removeAllListeners("request").on("request", (request, response) => answer(request, response).catch(fail));
    await Promise.race([failure, this.run([process.execPath, ...host.command, ...flags], host.env(this.#url))]);
    assert.equal(turns.length, calls.length + 1, "the host left the task unfinished");
    return turns;
  }
}

function endGroup({ pid }) {
  try {
    process.kill(-pid, "SIGKILL");
  } catch {
    // It has ended by itself.
  }
}
