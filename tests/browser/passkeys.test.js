// Enrolling a passkey and signing with it, on Chromium's virtual authenticator.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { COMMITMENT, PHONE, scenario } from "./scenario.js";
import { ready, shows } from "./support.js";

const SECOND_VERIFIER = fileURLToPath(new URL("../peers/second_verifier.py", import.meta.url));

/** Gives the page an authenticator, and returns a way to change how it behaves. */
async function plugIn(page) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("WebAuthn.enable");
  const options = { protocol: "ctap2", transport: "internal", hasUserVerification: true, isUserVerified: true };
  const { authenticatorId } = await devtools.send("WebAuthn.addVirtualAuthenticator", { options });
  return (method, params) => devtools.send(`WebAuthn.${method}`, { authenticatorId, ...params });
}

async function enrol(page) {
  await page.click("#open-enrol");
  await page.waitForURL(/localhost/);
  await shows(page, "#connection", "Live");
  await page.click("#enrol-make");
  await shows(page, "#enrol-line", "passkey http://localhost:");
  const line = JSON.parse(await page.textContent("#enrol-line"));
  await page.click("#enrol-close");
  return line;
}

async function listKey(world, line) {
  const approvers = { alice: { keys: [line] } };
  const file = join(world.folder, "gate.json");
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), approvers }));
  await world.run("reload", "--policy", file);
  return file;
}

scenario("a passkey is enrolled once, and then signs each approval and its permit", async (world) => {
  const page = await world.open(PHONE);
  await plugIn(page);
  const line = await enrol(page);
  assert.equal(await world.inbox.line(/passkey http[^"]*/), line);
  const policy = await listKey(world, line);

  const result = world.call("edit_file", { path: join(world.folder, "a\u202eb.txt"), size: 0.5, text: "größer 😀" });
  await shows(page, ".row", "edit_file");
  // The next link is to 127.0.0.1 again, where no passkey works.
  const [{ session_id }] = await world.waitingFor("alice");
  await page.goto(`${page.url().replace("localhost", "127.0.0.1").split("#")[0]}#call=${session_id}`);
  await page.waitForURL(/localhost/);
  await page.click(".signed-text summary");
  await shows(page, ".signed-text", String.raw`a\u202eb.txt","size":0.5`);
  await page.fill("#reason", ' "gut" \u2028 😀 ');
  await page.click("#permit");
  await page.click("#grant");
  assert.ok((await result)._meta[COMMITMENT]);
  await shows(page, "#voters li", /Approved.*Signed.*With a permit/);

  const receipt = join(world.folder, "receipt.json");
  writeFileSync(receipt, await world.run("receipt", "export", session_id, "--as", "alice"));
  const shown = await world.run("receipt", "verify", receipt, "--policy", policy, "--require", "signed");
  assert.match(shown, /\[signed\] alice approved, with a permit.*\n.*passkey SHA256:/);
  const python = process.env.MACP_MCP_PYTHON ?? "python3";
  assert.equal(execFileSync(python, ["-B", SECOND_VERIFIER, receipt, policy], { encoding: "utf8" }), "alice\n");
});

scenario("an approval that cannot be signed is not sent, and a rejection needs no passkey", async (world) => {
  const page = await world.open();
  const authenticator = await plugIn(page);
  const line = await enrol(page);
  await listKey(world, line);
  const result = world.call("write_note", { text: "one" });
  await shows(page, "#voters", "Must sign");
  await assert.rejects(async () => {
    const [{ session_id }] = await world.waitingFor("alice");
    await world.run("approvals", "approve", session_id, "--as", "alice");
  }, /their passkey in `macp-mcp inbox` at http:\/\/localhost/);

  await authenticator("setUserVerified", { isUserVerified: false });
  await page.click("#approve");
  await shows(page, "#note", "the browser got no passkey");
  await authenticator("setUserVerified", { isUserVerified: true });
  await authenticator("setResponseOverrideBits", { isBadUV: true });
  await page.click("#approve");
  await shows(page, "#note", "did not confirm its user");
  assert.deepEqual((await world.waitingFor("alice"))[0].ballots, []);

  await listKey(world, line.replace(/localhost:\d+/, "localhost:1"));
  await page.click("#next");
  await ready(page);
  await shows(page, "#note", "counts only at http://localhost:1.");
  await page.click("#approve");
  await shows(page, "#note", "No vote was cast");
  await page.click("#reject");
  assert.equal((await result).content[1].text, "alice rejected (not signed)");
});

scenario("no ticket goes to a localhost that another program may answer", async (world) => {
  const other = createServer().listen(0, "::1");
  const hasAddress = await once(other, "listening").then(Boolean, () => false);
  const inbox = await world.startInbox(["--no-open", "--port", `${other.address()?.port ?? 0}`]);
  const page = await world.visit(inbox.link);
  await shows(page, "#connection", "Live");
  await page.click("#open-enrol");
  // A machine without ::1 has only the one localhost.
  await (hasAddress ? shows(page, "#enrol-failure", "another program listens") : page.waitForURL(/localhost/)).finally(() => other.close());
});

scenario("the demo takes a passkey into its policy", async (world) => {
  const demo = world.start(["demo", "--inbox", "--no-open"]);
  const page = await world.visit(await demo.line(/http:\S+/));
  await shows(page, "#connection", "Live");
  await plugIn(page);
  await page.click(".row:has-text('push')");
  const open = new URL(page.url()).hash.slice(1);
  const moved = page.waitForURL((url) => url.hostname === "localhost" && url.hash.includes(open));
  await enrol(page);
  await moved;
  await demo.line(/now need your signature/);
  await page.reload();
  await page.click(".row:has-text('push')");
  await shows(page, "#note", "with your passkey");
  await page.click("#approve");
  await demo.line(/git\/push was approved, and ran/);
  await shows(page, "#voters", "Signed");
});
