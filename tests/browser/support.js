// A runtime, a gate and alice's inbox, all real, with Chromium looking at the inbox.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

const DEBUG_BUILD = fileURLToPath(new URL("../../target/debug/macp-mcp", import.meta.url));
const BIN = resolve(process.env.MACP_MCP_BIN ?? DEBUG_BUILD);
/** Only a bound on a hang. */
const PATIENCE_MS = 120_000;

export const launchBrowser = () => chromium.launch(launchOptions());

/** A browser that keeps its history and storage in `folder`, as a person's does. */
export async function launchWithProfile(folder) {
  const context = await chromium.launchPersistentContext(folder, launchOptions());
  context.setDefaultTimeout(PATIENCE_MS);
  return context;
}

function launchOptions() {
  const folders = process.env.PATH.split(delimiter);
  const executablePath =
    process.env.CHROMIUM ?? folders.map((folder) => join(folder, "chromium")).find(existsSync);
  if (!executablePath) throw new Error("put chromium on PATH, or its path in CHROMIUM");
  const args = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"];
  args.push("--disable-background-networking", "--disable-component-update");
  // Its notifications must not reach the user's desktop.
  return { executablePath, args, env: { ...process.env, DBUS_SESSION_BUS_ADDRESS: "disabled:" } };
}

/** A new page, whose script errors and requests to other origins are added to `faults`. */
export async function watchedPage(context, faults, isOurs) {
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (!isOurs(new URL(request.url()).origin)) faults.push(request.url());
  });
  return page;
}

const rule = (tool, changes) => ({
  tool,
  effect: "approve",
  participants: ["alice"],
  ttl_ms: 900_000,
  ...changes,
});

const RULES = [
  rule("deploy", { participants: ["alice", "bob", "carol"], description: "Deploys need <b>two</b>." }),
  rule("brief", { ttl_ms: 5000 }),
  rule("edit_file", { permit_ms: 3_600_000 }),
  rule("migrate", { participants: ["alice", "bob"], threshold: 2, permit_ms: 3_600_000 }),
  rule("*"),
];

export class World {
  folder = mkdtempSync(join(tmpdir(), "macp-mcp-browser-"));
  env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(MACP_|SSH_AUTH_SOCK)/.test(name))),
    MACP_MCP_HOME: join(this.folder, "home"),
    MACP_MCP_INBOX_PORT: "0",
  };
  /** Script errors, and requests that left the inbox. */
  faults = [];
  #children = [];
  #contexts = [];
  #replies = new Map();
  #lastId = 0;
  #gate;

  constructor(browser) {
    this.browser = browser;
  }

  /** Starts a process. `line` finds the next line of its output that matches. */
  start(args, env = {}, cwd = this.folder) {
    const stdio = ["pipe", "pipe", "ignore"];
    const child = spawn(BIN, args, { cwd, env: { ...this.env, ...env }, stdio });
    const lines = createInterface({ input: child.stdout });
    const unread = lines[Symbol.asyncIterator]();
    const exited = once(child, "exit");
    const started = {
      child,
      lines,
      async line(pattern) {
        for (let next = await unread.next(); !next.done; next = await unread.next()) {
          const found = next.value.match(pattern);
          if (found) return found[0];
        }
        throw new Error(`macp-mcp ${args[0]} ended without printing ${pattern}`);
      },
      async stop() {
        child.kill();
        child.kill("SIGCONT");
        await exited;
      },
    };
    this.#children.unshift(started);
    return started;
  }

  /** A runtime that a test can stop. Without it, the embedded one is used. */
  async serveRuntime(listen = "127.0.0.1:0", options = ["--dev"]) {
    const runtime = this.start(["runtime", "serve", ...options, "--listen", listen]);
    const address = await runtime.line(/127\.0\.0\.1:\d+/);
    Object.assign(this.env, { MACP_RUNTIME_TARGET: address, MACP_ALLOW_INSECURE: "1" });
    return { ...runtime, address };
  }

  async startInbox(options = ["--no-open"], env = {}) {
    const inbox = this.start(["inbox", "--as", "alice", ...options], env);
    // A link lets one browser context in. `nextLink` gives the one that is printed then.
    const nextLink = () => inbox.line(/http:\S+/);
    return { ...inbox, link: await nextLink(), nextLink };
  }

  async startGate({ server = "notes", rules = RULES, host = "test-host", project, ...settings } = {}) {
    const policy = { version: 2, default: "deny", hold_ms: 0, servers: { [server]: {} }, rules, ...settings };
    writeFileSync(join(this.folder, "gate.json"), JSON.stringify(policy));
    const args = ["gate", "--policy", join(this.folder, "gate.json"), "--upstream", BIN, "upstream"];
    this.#gate = this.start(args, { MACP_AGENT_ID: "coding-agent" }, project);
    this.#gate.lines.on("line", (line) => {
      const { id, result } = JSON.parse(line);
      this.#replies.get(id)?.(result);
    });
    const clientInfo = { name: host, version: "0" };
    await this.#request("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
    this.#send({ method: "notifications/initialized" });
    return this.#gate;
  }

  /** Lists the tools, which the server describes as `tools`. */
  listTools(tools) {
    return this.#request("tools/list", { script: { result: JSON.stringify({ tools }) } });
  }

  /** The host gives up on its latest call. */
  cancelLatest() {
    this.#send({ method: "notifications/cancelled", params: { requestId: this.#lastId } });
  }

  /** Makes a tool call through the gate. The promise is of its result. */
  call(name, args) {
    return this.#request("tools/call", { name, arguments: args });
  }

  #request(method, params) {
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    return new Promise((answer) => this.#replies.set(id, answer));
  }

  #send(message) {
    this.#gate.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  async run(...args) {
    return (await promisify(execFile)(BIN, args, { env: this.env, maxBuffer: 1 << 26 })).stdout;
  }

  async waitingFor(name) {
    return JSON.parse(await this.run("approvals", "list", "--json", "--as", name));
  }

  async visit(link, options = {}) {
    const context = await this.browser.newContext({ viewport: { width: 1280, height: 720 }, ...options });
    this.#contexts.push(context);
    const isOurs = (origin) => origin.replace("localhost", "127.0.0.1") === new URL(link).origin;
    const page = await watchedPage(context, this.faults, isOurs);
    await page.goto(link);
    return page;
  }

  /** A gate, an inbox, and a page that is connected to it. */
  async open(options, gate) {
    this.gate = await this.startGate(gate);
    this.inbox = await this.startInbox();
    const page = await this.visit(this.inbox.link, options);
    await shows(page, "#connection", "Live");
    return page;
  }

  async close() {
    for (const context of this.#contexts) await context.close();
    for (const child of this.#children) await child.stop();
    await this.run("runtime", "stop");
    rmSync(this.folder, { recursive: true });
  }
}

/** Waits until something that matches `selector` is visible and has `text`. */
export const shows = (page, selector, text) =>
  page.locator(selector, { hasText: text }).first().waitFor();

export const waitingCount = (page, count) =>
  page.waitForFunction((prefix) => document.title.startsWith(prefix), count ? `(${count}) ` : "Inbox");

/** Waits until the open card takes a vote. */
export const ready = (page) => page.locator('#reject[aria-disabled="false"]').waitFor();
