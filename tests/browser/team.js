// A gateway, its agents and its chat, with a phone for each approver.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { Gateway } from "../gateway/gateway.js";
import { BIN, until } from "../peers/bench.js";
import { launchBrowser, shows, watchedPage } from "./support.js";

const PHONE = { viewport: { width: 375, height: 700 }, isMobile: true, hasTouch: true };
const AUTHENTICATOR = { protocol: "ctap2", transport: "internal", hasResidentKey: true, hasUserVerification: true, isUserVerified: true };

const POLICY = {
  version: 2,
  default: "deny",
  hold_ms: 0,
  servers: { notes: { command: BIN, args: ["upstream"] } },
  rules: [{ tool: "write_note", effect: "approve", owner: "ask", ttl_ms: 900_000 }],
};

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

export function teamScenario(name, play) {
  test(name, { timeout: 300_000 }, async (t) => {
    const team = await Team.open(t);
    await play(team);
    assert.deepEqual(team.faults, []);
  });
}

class Team {
  /** Script errors, and requests that left the gateway. */
  faults = [];
  gateway;
  #posts = [];

  static async open(t) {
    const team = new Team();
    const chat = createServer(async (request, response) => {
      team.#posts.push(await json(request));
      response.end();
    });
    await once(chat.listen(0, "127.0.0.1"), "listening");
    t.after(() => chat.close().closeAllConnections());
    const env = { CHAT: `http://127.0.0.1:${chat.address().port}/` };
    team.gateway = await Gateway.open(t, { policy: POLICY, args: ["--notify-env", "CHAT"], env });
    return team;
  }

  get origin() {
    return `http://${this.gateway.address.replace("127.0.0.1", "localhost")}`;
  }

  /** `runtime token`, on the gateway's machine. */
  admin(...args) {
    return this.gateway.bench.cli("runtime", "token", ...args);
  }

  async invite(name) {
    return (await this.admin("invite", name)).match(/http\S+/)[0];
  }

  /** Returns a way to write a note, which is put to `owner`. It gives the chat's message, and a promise of the result. */
  async agent(name, owner) {
    const headers = { authorization: `Bearer ${await this.gateway.token(name, "agent", owner)}` };
    const client = this.gateway.bench.own(new Client({ name: "test-host", version: "0" }));
    await client.connect(new StreamableHTTPClientTransport(new URL(this.gateway.url), { requestInit: { headers } }));
    return async (text) => {
      const earlier = this.#posts.length;
      const result = client.callTool({ name: "write_note", arguments: { text } }, undefined, { timeout: 300_000 });
      // A test may end with its call still held.
      result.catch(() => {});
      const post = await until("the webhook", () => this.#posts.slice(earlier).find(({ macp }) => macp.event === "held"));
      return { result, post, id: post.macp.session_id };
    };
  }

  /** A browser of its own, with an empty authenticator, that has opened `link`. */
  async phone(link) {
    const context = this.gateway.bench.own(await browser.newContext(PHONE));
    const page = await watchedPage(context, this.faults, (origin) => origin === this.origin);
    const devtools = await context.newCDPSession(page);
    await devtools.send("WebAuthn.enable");
    await devtools.send("WebAuthn.addVirtualAuthenticator", { options: AUTHENTICATOR });
    await page.goto(link);
    return page;
  }

  /** The phone of someone who has accepted an invitation. */
  async enrol(name) {
    const page = await this.phone(await this.invite(name));
    await enter(page, name, "Make a passkey");
    return page;
  }
}

/** Presses the sign-in page's button, and waits for the inbox of `name`. */
export async function enter(page, name, button = "Sign in with a passkey") {
  await page.getByRole("button", { name: button, exact: true }).tap();
  await shows(page, "#connection", "Live");
  assert.equal(await page.textContent("#me"), name);
}

export async function signOut(page) {
  await page.tap("#sign-out");
  await shows(page, "#sign-in-title", "Sign in");
}

export const secretOf = (page) => page.evaluate(() => localStorage.getItem("secret"));

/** What the inbox's API says to the holder of `secret`. */
export async function ask(team, secret, path, body) {
  const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
  const response = await fetch(`http://${team.gateway.address}/api/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  return { status: response.status, text: await response.text() };
}
