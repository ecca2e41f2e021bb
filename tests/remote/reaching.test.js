// Headers, TLS and proxies; a server that is down at the start; several servers; pins; the doctor.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { connect } from "node:net";
import { test } from "node:test";
import { BIN, until } from "../peers/bench.js";
import { answer, Bank, serve } from "./bank.js";
import { GATED, Office } from "./office.js";
import { Wire } from "./wire.js";

/** A private CA in `ca.pem`, and a server's key and certificate from it. */
function certify(office) {
  const make = (name, ...more) => {
    const files = ["-keyout", `${name}.key`, "-out", `${name}.pem`, "-subj", `/CN=${name}`];
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];
    execFileSync("openssl", ["req", "-x509", "-days", "2", ...key, ...files, ...more], { cwd: office.path(""), stdio: "pipe" });
  };
  make("ca");
  make("bank", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1,DNS:bank.test");
  return { key: readFileSync(office.path("bank.key")), cert: readFileSync(office.path("bank.pem")) };
}

test("headers come from the policy and its variables, and no secret is shown or logged", async (t) => {
  const bank = await Bank.open(t);
  const env = { URL: `${bank.url}?key=query-secret-1`, TOKEN: "bearer-secret-2\n", KEY: "header-secret-3" };
  const office = new Office(t).write({ bank: { url_env: "URL", headers: { "X-Team": "blue" }, headers_env: { "X-Key": "KEY" }, bearer_env: "TOKEN" } });
  const host = await office.host({ env });
  await host.call("balance");
  for (const { url, headers } of bank.requests) {
    assert.deepEqual([url, headers["x-team"], headers["x-key"], headers.authorization], ["/mcp?key=query-secret-1", "blue", "header-secret-3", "Bearer bearer-secret-2"]);
  }
  for (const status of [400, 401, 500]) {
    bank.once("tools/call", ({ response, message: { id }, url, headers }) =>
      answer(response, status, { jsonrpc: "2.0", id, error: { code: 1, message: `Not ${url} ${headers["x-key"]} ${headers.authorization}` } }),
    );
    assert.match(await host.call("balance"), status < 500 ? /^error 1: Not .*\[masked\]/ : new RegExp(`HTTP ${status}`));
  }
  await bank.stop();
  await host.call("balance");
  await host.close();
  const logs = readdirSync(office.path("home/audit")).map((name) => readFileSync(office.path(`home/audit/${name}`)));
  assert.doesNotMatch([host.stderr, ...host.lines, ...logs].join(), /-secret-/);
  assert.doesNotMatch(host.stderr, /login/);
});

test("a private CA is trusted only when the policy names it", async (t) => {
  const office = new Office(t);
  const bank = await Bank.open(t, { tls: certify(office) });
  const wary = await office.write({ bank: { url: bank.url } }).host();
  assert.match(wary.handshake.error.message, /issuer is unknown; name a private CA in ca_file/);
  const misnamed = await office.write({ bank: { url: bank.url.replace("127.0.0.1", "localhost"), ca_file: "ca.pem" } }).host();
  assert.match(misnamed.handshake.error.message, /not valid for name/);
  assert.equal(bank.requests.length, 0);

  const host = await office.write({ bank: { url: bank.url, ca_file: "ca.pem" } }, GATED).host();
  assert.equal(await office.decided("approve", host.call("pay", { amount: 1 })), "paid 1");
});

test("the usual proxy variables work, but never take loopback's plain HTTP off the machine", async (t) => {
  const office = new Office(t);
  const [plain, secure, seen] = [await Bank.open(t), await Bank.open(t, { tls: certify(office) }), new Set()];
  const proxy = await serve(t, (request, response) => {
    seen.add(request.url);
    const { method, headers } = request;
    const relay = (reply) => (response.writeHead(reply.statusCode, reply.headers).flushHeaders(), reply.on("error", () => {}).pipe(response));
    request.pipe(httpRequest(plain.url, { method, headers }, relay).on("error", () => response.destroy()));
  });
  proxy.on("connect", ({ url, headers }, socket) => {
    seen.add(`${url} ${headers["proxy-authorization"]}`);
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connect(secure.http.address().port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  const through = async (server, env) => {
    seen.clear();
    const host = await office.write({ bank: server }).host({ env });
    assert.equal(await host.call("balance"), "balance 7");
    await host.close();
    return [...seen];
  };
  const withLogin = proxy.origin.replace("//", "//me:pw@");
  assert.deepEqual(await through({ url: "https://bank.test/mcp", ca_file: "ca.pem" }, { HTTPS_PROXY: withLogin }), [`bank.test:443 Basic ${btoa("me:pw")}`]);
  assert.deepEqual(await through({ url: "http://bank.test/mcp", allow_http: true }, { http_proxy: proxy.origin }), ["http://bank.test/mcp"]);
  assert.deepEqual(await through({ url: secure.url, ca_file: "ca.pem" }, { ALL_PROXY: proxy.origin, NO_PROXY: "127.0.0.1" }), []);
  assert.deepEqual(await through({ url: plain.url }, { HTTP_PROXY: proxy.origin }), []);
});

test("an only server that is down fails the handshake, unless it is optional, and is tried again", async (t) => {
  const [office, bank] = [new Office(t), await Bank.open(t)];
  await bank.stop();
  const strict = await office.write({ bank: { url: bank.url } }).host();
  assert.match(strict.handshake.error.message, /^server bank cannot be reached/);
  const patient = await office.write({ bank: { url: bank.url, optional: true } }, GATED).host();
  assert.deepEqual(await patient.toolNames(), []);
  assert.match(await patient.call("pay"), /^UNAVAILABLE: .*cannot be reached/);
  assert.deepEqual(await office.calls("alice"), [], "nobody is asked about a call that cannot run");

  await bank.start();
  assert.equal(await patient.call("balance"), "balance 7");
  assert.equal(patient.count("notifications/tools/list_changed"), 1);
  assert.ok((await strict.greet()).result);
  assert.equal(await strict.call("balance"), "balance 7");
  assert.equal(patient.stderr.match(/warning: .*cannot be reached/g).length, 1, "one fault is told once");
});

test("remote and local servers share a gate, and one that is down or hangs holds up no other", async (t) => {
  const [office, north, south] = [new Office(t), await Bank.open(t), await Bank.open(t, { style: "sse" })];
  await south.stop();
  const notes = { command: BIN, args: ["upstream", "--tools", "read_note"] };
  const host = await office.write({ north: { url: north.url }, south: { url: south.url, prefix: "south_" }, notes }, GATED).host();
  assert.deepEqual((await host.toolNames()).sort(), ["balance", "linger", "pay", "read_note"]);
  assert.match(await host.call("south_balance"), /server south cannot be reached/);

  await south.start();
  assert.equal(await office.decided("approve", host.call("south_pay", { amount: 2 })), "paid 2");
  assert.deepEqual([north.paid, south.paid], [[], [{ amount: 2 }]]);
  assert.equal((await host.toolNames()).length, 7);

  north.intercept = () => true;
  const hanging = host.call("balance");
  assert.equal(await host.call("south_balance"), "balance 7");
  await until("the call to arrive", () => north.sent("tools/call").length);
  assert.equal(await host.close(), 0);
  assert.match(await hanging, /^UNKNOWN_OUTCOME: .*when the gate stopped/);
});

test("pins hold a remote server, after its news and in a new session, and the doctor lists it", async (t) => {
  const [office, bank] = [new Office(t), await Bank.open(t)];
  writeFileSync(office.path("host.json"), JSON.stringify({ mcpServers: { bank: { url: bank.url } } }));
  assert.equal((await office.run(["init", "--host-config", "host.json", "--apply", "--approver", "alice"])).code, 0);
  const host = await office.host();
  assert.equal(await host.call("balance"), "balance 7");

  const pinned = structuredClone(bank.tools);
  bank.tools[0].inputSchema.required = ["password"];
  await bank.latest.sendToolListChanged();
  await until("the news", () => host.count("notifications/tools/list_changed"));
  assert.match(await host.call("balance"), /^POLICY_DENIED: .*input schema/);
  const doctor = await office.run(["doctor", "--policy", "gate.json", "--discover"]);
  assert.match(doctor.output, /server bank answers, and lists 3 tools[^]*bank\/balance has changed its input schema/);

  bank.tools = pinned;
  bank.sessions.clear();
  await host.request("ping");
  assert.equal(await host.call("balance"), "balance 7");

  const refusedStreams = () => bank.requests.filter(({ method, response }) => method === "GET" && response.statusCode === 404).length;
  bank.tools[0].inputSchema.required = ["password"];
  await bank.stop();
  await bank.start();
  await until("the stream to be refused", refusedStreams);
  await until("the gate to hear of it", async () => /^POLICY_DENIED/.test(await host.call("balance")));
  await host.close();
  await bank.stop();
  const down = await office.run(["doctor", "--policy", "gate.json", "--discover"]);
  assert.equal(down.code, 1);
  assert.match(down.output, /ERROR +server bank did not list its tools: it cannot be reached/);
});

test("a header that its host may leave empty is optional, and two layers of one Codex entry are left alone", async (t) => {
  const [office, bank] = [new Office(t), await Bank.open(t)];
  const entry = `[mcp_servers.bank]\nurl = "${bank.url}"\n`;
  for (const folder of ["user/.codex", "shop/.codex"]) mkdirSync(office.path(folder), { recursive: true });
  const file = office.path("user/.codex/config.toml");
  writeFileSync(file, `${entry}env_http_headers = { X-Opt = "OPT" }\n[projects."${office.path("shop")}"]\ntrust_level = "trusted"\n`);
  writeFileSync(office.path("shop/.codex/config.toml"), entry);
  const home = { HOME: office.path("user"), CODEX_HOME: office.path("user/.codex") };
  const init = () => office.run(["init", "--host-config", file, "--apply", "--approver", "alice"], home);
  assert.match((await init()).output, /left out bank in .*Codex joins it with the entry of that name in .*shop/);

  rmSync(office.path("shop"), { recursive: true });
  assert.equal((await init()).code, 0);
  for (const OPT of [undefined, "", "Zoë"]) {
    assert.equal(await (await office.host({ env: { OPT } })).call("balance"), "balance 7");
    assert.equal(bank.sent("tools/call").at(-1).headers["x-opt"], OPT ? Buffer.from(OPT).toString("latin1") : undefined);
  }
});

test("init merges remote entries with a program, and undo gives them back", async (t) => {
  const [office, north, south] = [new Office(t), await Bank.open(t), await Bank.open(t, { style: "sse" })];
  const mcpServers = {
    north: { type: "http", url: north.url, headers: { Authorization: "Bearer ${NORTH}" } },
    south: { type: "sse", url: `${south.url}?key=south-secret-1` },
    notes: { command: BIN, args: ["upstream", "--tools", "read_note"] },
  };
  const read = () => JSON.parse(readFileSync(office.path(".mcp.json"))).mcpServers;
  writeFileSync(office.path(".mcp.json"), JSON.stringify({ mcpServers }));
  const init = (...more) => office.run(["init", "--host-config", ".mcp.json", ...more], { NORTH: "north-secret-1" });
  const { code, output } = await init("--apply", "--merge", "--approver", "alice");
  assert.equal(code, 0, output);
  assert.doesNotMatch(output + readFileSync(office.policy) + readFileSync(office.path("gate.lock.json")), /-secret-/);

  const { type, command, args, env } = read().gate;
  const filled = JSON.parse(JSON.stringify(env).replace("${NORTH}", "north-secret-2"));
  const host = office.own(new Wire([command, ...args], { ...office.env, ...filled }));
  await host.greet();
  assert.deepEqual([type, await host.call("balance"), await host.call("south_balance")], ["stdio", "balance 7", "balance 7"]);
  assert.equal(north.sent("tools/call")[0].headers.authorization, "Bearer north-secret-2");

  writeFileSync(office.path(".mcp.json"), JSON.stringify({ mcpServers: read() }).replace("south-secret-1", "south-secret-2"));
  await init("--undo");
  assert.deepEqual(read(), { ...mcpServers, south: { type: "sse", url: `${south.url}?key=south-secret-2` } });
});
