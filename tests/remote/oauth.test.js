// Logging in and out beside running gates. The official suite covers discovery and the kinds of client.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../peers/bench.js";
import { Authority } from "./authority.js";
import { answer, Bank, STYLES } from "./bank.js";
import { Office } from "./office.js";

const NEEDS_LOGIN = /^UNAVAILABLE: .* not run, because server bank needs a login: run `macp-mcp login bank --policy \/.*gate\.json`$/;

async function guarded(t, options) {
  const bank = await Bank.open(t, options);
  return { bank, authority: await Authority.open(t, bank), office: new Office(t).write({ bank: { url: bank.url } }) };
}

async function logIn(office, options) {
  const { code, output } = await office.logIn("bank", options);
  assert.equal(code, 0, output);
  return output;
}

const storeOf = (office) => office.path(`home/logins/${readdirSync(office.path("home/logins")).find((name) => name.endsWith(".json"))}`);

for (const style of STYLES) {
  test(`${style}: a gate starts without a login, names the command, and takes a login and a logout as they come`, async (t) => {
    const { authority, office } = await guarded(t, { style });
    const host = await office.host();
    assert.match(host.handshake.result.instructions, /tell the user that it needs a login: run `macp-mcp login bank/);
    assert.deepEqual(await host.toolNames(), []);
    assert.match(await host.call("balance"), NEEDS_LOGIN);
    assert.match(host.stderr, /server bank needs a login: run/);

    const said = await logIn(office);
    await until("the news", () => host.count("notifications/tools/list_changed"));
    assert.equal(await host.call("balance"), "balance 7");
    assert.deepEqual([storeOf(office), office.path("home/logins")].map((path) => statSync(path).mode & 0o777), [0o600, 0o700]);

    const { output } = await office.run(["logout", "bank", "--policy", "gate.json"]);
    assert.match(output, /deleted and revoked/);
    assert.deepEqual([authority.accessTokens.size, authority.refreshTokens.size], [0, 0]);
    assert.match(await host.call("balance"), NEEDS_LOGIN);
    assert.match((await office.run(["logout", "bank", "--policy", "gate.json"])).output, /Nobody was logged in/);
    await logIn(office);
    assert.equal(await host.call("balance"), "balance 7");
    assert.doesNotMatch([said, output, host.stderr, ...host.lines, JSON.stringify(await office.logged())].join(), /hush-/);
  });
}

test("gates that share a rotating refresh token refresh it once, and none erases the new one", async (t) => {
  const { bank, authority, office } = await guarded(t, { style: "json" });
  await logIn(office);
  const hosts = await Promise.all([1, 2, 3].map(() => office.host()));
  for (const round of [1, 2, 3]) {
    authority.accessTokens.clear();
    const results = await Promise.all(hosts.flatMap((host) => [1, 2, 3, 4].map(() => host.call("balance"))));
    assert.deepEqual(new Set(results), new Set(["balance 7"]));
    assert.deepEqual([authority.count("refresh"), authority.count("reuse")], [round, 0]);
  }
  assert.deepEqual(new Set(authority.journal.map(({ resource }) => resource)), new Set([bank.url]));
  assert.ok(authority.refreshTokens.has(JSON.parse(readFileSync(storeOf(office))).tokens.refresh_token));
});

test("a token is renewed before it is refused, and a cancelled request does not lose the renewal", async (t) => {
  const { bank, authority, office } = await guarded(t);
  authority.lifeSeconds = 1;
  await logIn(office);
  authority.lifeSeconds = 3600;
  await sleep(1000);
  bank.requests = [];
  const host = await office.host();
  assert.equal(await host.call("balance"), "balance 7");
  assert.equal(new Set(bank.requests.map(({ headers }) => headers.authorization)).size, 1);
  assert.equal(authority.count("refresh"), 1);

  authority.accessTokens.clear();
  const { promise, resolve } = Promise.withResolvers();
  authority.delay = () => promise;
  const call = host.request("tools/call", { name: "balance" });
  await until("the refresh", () => authority.count("refresh") === 2);
  host.cancel(call);
  await until("the cancellation", () => bank.sent("notifications/cancelled").length);
  resolve();
  assert.equal(await host.call("balance"), "balance 7");
  assert.deepEqual([authority.count("refresh"), authority.count("reuse")], [2, 0]);
});

test("a good token is used while its renewal hangs, and leaving starts no renewal", async (t) => {
  const { bank, authority, office } = await guarded(t);
  await logIn(office);
  const [leaving, staying] = [await office.host(), await office.host()];
  for (const host of [leaving, staying]) await host.call("balance");
  const record = JSON.parse(readFileSync(storeOf(office)));
  writeFileSync(storeOf(office), JSON.stringify({ ...record, tokens: { ...record.tokens, renew_at_unix_ms: 1 } }));
  await leaving.close();
  await until("the goodbye", () => bank.sessions.size === 1);
  assert.equal(authority.count("refresh"), 0);

  authority.delay = () => new Promise(() => {});
  assert.deepEqual(await Promise.all([1, 2, 3].map(() => staying.call("balance"))), Array(3).fill("balance 7"));
  assert.deepEqual([authority.count("refresh"), authority.count("reuse")], [1, 0]);
});

test("a tool's own 401 renews nothing, and a token that a server quotes is masked", async (t) => {
  const { bank, authority, office } = await guarded(t);
  await logIn(office);
  const host = await office.host();
  const quoting = ({ message, headers }) => ({ jsonrpc: "2.0", id: message.id, error: { code: 1, message: `No ${headers.authorization}` } });
  for (const status of [401, 200]) {
    bank.once("tools/call", (request) => answer(request.response, status, quoting(request)));
    assert.equal(await host.call("balance"), "error 1: No Bearer [masked]");
  }
  bank.once("tools/call", ({ response, headers }) => answer(response, 200, { ok: false, why: headers.authorization.slice(7) }));
  assert.match(await host.call("balance"), /^UNKNOWN_OUTCOME/);
  await until("the warning", () => host.stderr.includes("not passed on"));
  assert.doesNotMatch(host.stderr, /hush-/);
  assert.deepEqual([bank.sent("tools/call").length, authority.count("refresh")], [3, 0]);
});

test("another gate's refresh is not taken for a login", async (t) => {
  const { bank, authority, office } = await guarded(t);
  await logIn(office);
  const hosts = [await office.host(), await office.host()];
  for (const host of hosts) await host.call("balance");
  const guard = bank.intercept;
  bank.intercept = (request) => (request.message?.method === "tools/call" ? answer(request.response, 401, {}) : guard(request));
  for (const host of hosts) assert.match(await host.call("balance"), /needs a login/);
  await sleep(1500);
  assert.deepEqual([authority.count("refresh"), hosts[0].count("notifications/tools/list_changed")], [2, 0]);
});

test("a failing authorization server loses no login, and a revoked login is asked for again", async (t) => {
  const { authority, office } = await guarded(t);
  await logIn(office);
  const host = await office.host();
  await host.call("balance");
  authority.accessTokens.clear();
  authority.isBroken = true;
  assert.match(await host.call("balance"), /^UNAVAILABLE: .* not run, .*no token/);
  authority.isBroken = false;
  assert.equal(await host.call("balance"), "balance 7");

  authority.accessTokens.clear();
  authority.refreshTokens.clear();
  assert.match(await host.call("balance"), NEEDS_LOGIN);
  assert.match(await host.call("balance"), NEEDS_LOGIN);
  assert.equal(authority.count("reuse"), 1);
  await host.close();
  assert.match(host.stderr, /refused: server_error \(It cannot look up \[masked\]\)/);
  assert.doesNotMatch(host.stderr, /hush-/);
});

test("a call that needs more scopes does not run, and the next login asks for old and new", async (t) => {
  const { bank, authority, office } = await guarded(t);
  await logIn(office);
  const host = await office.host();
  assert.match(await host.call("pay", { amount: 1 }), /not run, because server bank needs a login with more scopes: run/);
  assert.equal(await host.call("balance"), "balance 7");
  assert.match(await logIn(office), /for the scopes write read|for the scopes read write/);
  assert.equal(await host.call("pay", { amount: 1 }), "paid 1");
  assert.deepEqual(authority.journal.map(({ scopes }) => scopes.sort()), [["read"], ["read", "write"]]);
  assert.equal(bank.paid.length, 1);
});

test("a token goes only to the URL that it was got for", async (t) => {
  const { bank, authority, office } = await guarded(t);
  await logIn(office);
  const other = await Bank.open(t);
  authority.guard(other);
  for (const url of [other.url, `${bank.url}/other`]) {
    bank.requests = [];
    assert.match(await (await office.write({ bank: { url } }).host()).call("balance"), NEEDS_LOGIN);
    assert.deepEqual([...bank.requests, ...other.requests].flatMap(({ headers }) => headers.authorization ?? []), []);
  }
});

test("a login takes only its own answer, from the browser or pasted", async (t) => {
  const { office } = await guarded(t);
  await logIn(office, {
    async browse(link) {
      const answer = new URL((await fetch(link, { redirect: "manual" })).headers.get("location"));
      assert.equal((await fetch(`${answer.origin}${answer.pathname}?code=x&state=another`)).status, 404);
      return `not an address\n${answer}`;
    },
  });
  const declined = await office.logIn("bank", {
    async browse(link) {
      const { redirect_uri, state } = Object.fromEntries(new URL(link).searchParams);
      await fetch(`${redirect_uri}?${new URLSearchParams({ state, error: "access_denied", error_description: "No\u001b[2J" })}`);
    },
  });
  assert.equal(declined.code, 1);
  assert.match(declined.output, /refused: access_denied/);
  assert.ok(!declined.output.includes("\u001b"));
  assert.equal(await (await office.host()).call("balance"), "balance 7", "the earlier login stays");
});

test("a registered client's secret goes to no other authorization server, and a link must be a web page", async (t) => {
  const { bank, authority, office } = await guarded(t);
  authority.clients.set("mine", { client_id: "mine", client_secret: "hush-mine", redirect_uris: ["http://127.0.0.1/callback"] });
  const env = { SECRET: "hush-mine" };
  office.write({ bank: { url: bank.url, oauth: { client_id: "mine", client_secret_env: "SECRET" } } });
  await logIn(office, { env });
  assert.doesNotMatch(readFileSync(storeOf(office), "utf8"), /hush-mine/);
  authority.accessTokens.clear();
  assert.equal(await (await office.host({ env })).call("balance"), "balance 7");

  const other = await Authority.open(t, bank);
  assert.match((await office.logIn("bank", { env })).output, /the client belongs to .* and the server now names/);
  assert.deepEqual(other.journal, []);
  assert.equal((await office.run(["logout", "bank", "--policy", "gate.json"])).code, 0);

  const { origin } = bank.http;
  const metadata = { issuer: origin, authorization_endpoint: "file:///bin/sh", token_endpoint: `${origin}/token` };
  bank.intercept = ({ url, response }) => answer(response, url === "/.well-known/oauth-authorization-server" ? 200 : 404, metadata);
  const refused = await office.logIn("bank", { env });
  assert.deepEqual([refused.code, refused.output.includes("file:")], [1, false], refused.output);
});

test("a store that is damaged is replaced by a login, and a server with no OAuth says so", async (t) => {
  const { bank, office } = await guarded(t);
  await logIn(office);
  writeFileSync(storeOf(office), '{"format": "macp-mcp-log');
  const host = await office.host();
  assert.match(await host.call("balance"), NEEDS_LOGIN);
  await logIn(office);
  assert.equal(await host.call("balance"), "balance 7");

  const open = await Bank.open(t);
  open.intercept = ({ url, response }) => url !== "/mcp" && response.writeHead(404).end();
  assert.match((await office.write({ bank: { url: open.url } }).logIn("bank")).output, /publishes no OAuth metadata/);
  await bank.stop();
  assert.match((await office.write({ bank: { url: bank.url } }).logIn("bank")).output, /cannot be reached/);
});

test("init wraps an entry that needs a login, and pins it once it has one", async (t) => {
  const [office, bank] = [new Office(t), await Bank.open(t)];
  await Authority.open(t, bank);
  writeFileSync(office.path(".mcp.json"), JSON.stringify({ mcpServers: { bank: { url: "${BANK}" } } }));
  const env = { BANK: bank.url };
  const init = (...more) => office.run(["init", "--host-config", ".mcp.json", ...more], env);
  assert.match((await init("--apply", "--approver", "alice")).output, /needs a login: run `macp-mcp login bank --policy .*, and then `macp-mcp init --update`/);
  await logIn(office, { env });
  assert.equal((await init("--update", "--yes")).code, 0);
  assert.match(await office.cli("explain", "--policy", office.policy, "balance"), /allow/);

  await office.run(["logout", "bank", "--policy", "gate.json"], env);
  const host = await office.host({ env: { MACP_REMOTE_BANK_URL: bank.url } });
  assert.match(await host.call("balance"), NEEDS_LOGIN);
});
