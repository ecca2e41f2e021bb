// What the page says when it is cut off, and after.

import assert from "node:assert/strict";

import { hold, holdRequest, scenario, waitingTexts } from "./scenario.js";
import { ready, shows, waitingCount } from "./support.js";

scenario("a lost runtime and a lost inbox are each shown, and recovered from", async (world) => {
  const runtime = await world.serveRuntime();
  const page = await world.open();
  await runtime.stop();
  await shows(page, "#banner", "cannot reach");
  await shows(page, "#no-card", "Calls cannot be listed");
  await world.serveRuntime(runtime.address);
  await shows(page, "#connection", "Live");
  await hold(world, page, "after the outage");
  await ready(page);

  await world.inbox.stop();
  await shows(page, "#connection", "Disconnected");
  assert.equal(await page.isEnabled("#approve"), false);
  const { link } = await world.startInbox(["--no-open", "--port", new URL(page.url()).port]);
  await shows(page, "#locked", "needs the inbox's link");
  await page.evaluate((link) => void (location.href = link), link);
  await shows(page, ".row", "after the outage");
});

scenario("after a restart of the runtime the page matches the list", async (world) => {
  const runtime = await world.serveRuntime();
  const page = await world.open();
  world.call("deploy", { text: "voted" });
  await shows(page, ".row", "voted");
  const [{ session_id }] = await world.waitingFor("alice");
  await world.run("approvals", "approve", session_id, "--as", "bob");
  await hold(world, page, "cancelled");
  await runtime.stop();
  await shows(page, "#connection", "Out of date");
  await world.serveRuntime(runtime.address);
  await shows(page, "#connection", "Live");

  await world.run("approvals", "reject", session_id, "--as", "alice");
  await shows(page, "#voters li:has-text('alice')", "Rejected");
  assert.equal(await page.isVisible("#approve"), false);
  world.cancelLatest();
  await waitingCount(page, 0);
  assert.deepEqual(await waitingTexts(world), []);
});

scenario("a stalled link is not Live, and a call that ran meanwhile never Expired", async (world) => {
  const rules = [{ tool: "*", effect: "approve", participants: ["alice"], ttl_ms: 15_000 }];
  const page = await world.open(undefined, { rules });
  const [result] = await hold(world, page, "ran");
  await ready(page);
  world.inbox.child.kill("SIGSTOP");
  const [{ session_id }] = await world.waitingFor("alice");
  await world.run("approvals", "approve", session_id, "--as", "alice");
  await result;
  await shows(page, "#connection", "Stalled");
  assert.equal(await page.isEnabled("#approve"), false);
  await waitingCount(page, 0);
  assert.equal(await page.innerText("#status"), "Unknown");
  assert.doesNotMatch(await page.innerText("body"), /expired/i);
  world.inbox.child.kill("SIGCONT");
  await shows(page, "#run", /^Ran$/);
});

scenario("without the runtime a call whose time is up is unknown", async (world) => {
  const runtime = await world.serveRuntime();
  const page = await world.open();
  world.call("brief", {});
  await shows(page, "#title", "brief");
  await runtime.stop();
  await shows(page, "#connection", "Out of date");
  await waitingCount(page, 0);
  await page.click("#tab-history");
  await shows(page, ".row .state", "Unknown");
  assert.doesNotMatch(await page.innerText("body"), /expired/i);
});

scenario("an error leaves the card when it is no longer true", async (world) => {
  const runtime = await world.serveRuntime();
  const page = await world.open();
  await hold(world, page, "first");
  await runtime.stop();
  await shows(page, "#connection", "Out of date");
  await page.click("#approve");
  await shows(page, "#note", "Your vote was not confirmed");
  await world.serveRuntime(runtime.address);
  await shows(page, "#note", "You can vote again");
  const [{ session_id }] = await world.waitingFor("alice");
  await world.run("approvals", "approve", session_id, "--as", "alice");
  await shows(page, "#note", /^You approved\. The call was approved\.$/);
});

scenario("a vote that fails after you have moved on is reported", async (world) => {
  const page = await world.open();
  await hold(world, page, "first", "second");
  const { held } = await holdRequest(page, "**/vote");
  await page.fill("#reason", "kept");
  await page.click("#reject");
  await page.click(".row:has-text('second')");
  await (await held).abort();
  await page.unroute("**/vote");
  await shows(page, "#failures", "Your vote on notes/write_note was not confirmed");
  await page.click("#failures button:has-text('Open')");
  await shows(page, "#request", "first");
  assert.equal(await page.inputValue("#reason"), "kept");
  await page.click("#reject");
  await shows(page, "#note", "You rejected");
  await page.click("#next");
  assert.equal(await page.innerText("#failures"), "");
});

scenario("a revoked token is worded as that, not as an outage", async (world) => {
  const token = (await world.run("runtime", "token", "add", "alice")).trim();
  await world.run("runtime", "token", "add", "bob");
  await world.serveRuntime(undefined, []);
  const page = await world.visit((await world.startInbox(undefined, { MACP_AUTH_TOKEN: token })).link);
  await shows(page, "#connection", "Live");
  await world.run("runtime", "token", "revoke", "alice");
  await shows(page, "#connection", "Token refused");
  assert.match(await page.innerText("#banner"), /revoked/);
  assert.doesNotMatch(await page.innerText("body"), /until the runtime answers|keeps trying/);
});
