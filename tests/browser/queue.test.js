// The list of waiting calls, and deciding them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { COMMITMENT, REFUSAL, hold, scenario, waitingTexts } from "./scenario.js";
import { ready, shows, waitingCount } from "./support.js";

scenario("an approved call runs, and the history has its hash", async (world) => {
  const page = await world.open();
  await shows(page, "#no-card", "Nothing is waiting for you");
  const result = world.call("write_note", { text: "one\ntwo", count: 2 });
  await ready(page);
  assert.equal(await page.innerText("#title"), "notes/write_note");
  assert.equal(await page.innerText("#asked-by"), "coding-agent");
  assert.deepEqual(await page.locator(".field dd").allInnerTexts(), ["2", "one\ntwo"]);
  assert.match(await page.innerText("#status"), /^\d+m \d\ds left$/);

  await page.click("#approve");
  const { content, _meta } = await result;
  assert.equal(JSON.parse(content[0].text).arguments.count, 2);
  await page.reload();
  await page.click("#tab-history");
  await shows(page, ".row", "Approved");
  await page.click(".row");
  await shows(page, "#record", _meta[COMMITMENT].commitment_hash);
  assert.equal(await page.isVisible("#approve"), false);

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#receipt")]);
  const saved = JSON.parse(readFileSync(await download.path(), "utf8"));
  assert.deepEqual(saved.call.arguments, { text: "one\ntwo", count: 2 });
  assert.equal(saved.receipt.commitment_hash, _meta[COMMITMENT].commitment_hash);
});

scenario("arrivals and other votes leave the open card and its reason alone", async (world) => {
  const page = await world.open();
  world.call("deploy", { version: "1.2.3" });
  await shows(page, ".callout", "Deploys need <b>two</b>.");
  await page.fill("#reason", "half a thou");
  const layout = () =>
    Promise.all(["#title", ".fields", "#approve", ".row"].map((s) => page.locator(s).first().boundingBox()));
  const before = await layout();

  await hold(world, page, "second", "third");
  const [{ session_id }] = await world.waitingFor("bob");
  await world.run("approvals", "approve", session_id, "--as", "bob", "--reason", "<u>fine</u>\u200b");
  await shows(page, "#voters", "<u>fine</u>⟨U+200B⟩");
  assert.equal(await page.innerText("#tally"), "1 of 2 approved");
  assert.deepEqual(await layout(), before);
  await page.keyboard.type("ght");

  await page.click(".row:has-text('second')");
  assert.equal(await page.inputValue("#reason"), "");
  await page.click(".row:has-text('deploy')");
  await world.run("approvals", "approve", session_id, "--as", "carol");
  await shows(page, "#status", "Approved");
  assert.equal(await page.innerText("#title"), "notes/deploy");
  assert.equal(await page.inputValue("#reason"), "half a thought");
  assert.equal(await page.isVisible("#approve"), false);
});

scenario("the last of 1,000 waiting calls can be reached and approved", async (world) => {
  await world.serveRuntime();
  const page = await world.open();
  for (let index = 1; index < 1000; index++) world.call("write_note", { index });
  await waitingCount(page, 999);
  const last = world.call("write_note", { text: "the last" });
  await waitingCount(page, 1000);
  assert.ok((await page.locator(".row").count()) < 50);
  await page.locator("#scroller").evaluate((list) => list.scrollTo(0, list.scrollHeight));
  await page.click(".row:has-text('the last')");
  await page.click("#approve");
  assert.match((await last).content[0].text, /the last/);
  await waitingCount(page, 999);
});

scenario("calls are listed in the order sent", async (world) => {
  const page = await world.open();
  const paths = Array.from({ length: 12 }, (_, index) => `/made/${index}`);
  for (const path of paths) world.call("write_note", { path });
  await waitingCount(page, paths.length);
  assert.deepEqual(await page.locator(".row .preview").allTextContents(), paths);
});

scenario("edits of one file are told apart in the list", async (world) => {
  const page = await world.open();
  for (const newText of ["x = 2", ""]) world.call("edit_file", { path: "/a.js", oldText: "x = 1", newText });
  await waitingCount(page, 2);
  assert.deepEqual(await page.locator(".row .asked-line").allTextContents(), ["+ x = 2", "- x = 1"]);
});

scenario("identical calls share a row, and an approval is of one of them", async (world) => {
  const page = await world.open();
  const [first, ...others] = [1, 2, 3].map(() => world.call("write_note", { text: "same" }));
  await hold(world, page, "other");
  await shows(page, ".row .times", "×3");
  assert.equal(await page.locator(".row").count(), 2);
  await page.click(".row");
  await shows(page, "#identical", "3 identical calls");
  await page.click("#approve");
  await Promise.race([first, ...others]);
  await shows(page, ".row .times", "×2");
  assert.deepEqual(await waitingTexts(world), ["same", "same", "other"]);

  await page.click(".row");
  await shows(page, "#notices", "The same call");
  await page.click("#reject-identical");
  await page.click("#many-reject:has-text('Reject 2 calls')");
  await waitingCount(page, 1);
  assert.deepEqual(await waitingTexts(world), ["other"]);
});

scenario("many calls are rejected at once, but none that arrived meanwhile", async (world) => {
  const page = await world.open();
  const [first, , third] = await hold(world, page, "first", "second", "third");
  await page.keyboard.press("m");
  assert.equal(await page.isEnabled("#many-reject"), false);
  await page.check("#many-all");
  await page.uncheck("#many li:has-text('second') input");
  await hold(world, page, "late");
  await page.keyboard.type("wrong branch\n");
  await page.keyboard.type("r\n");
  for (const result of [first, third]) assert.equal((await result)._meta[REFUSAL].ballots[0].reason, "wrong branch");
  assert.deepEqual(await waitingTexts(world), ["second", "late"]);
});

scenario("a colleague's rejection is in the row and beside Approve", async (world) => {
  const page = await world.open();
  world.call("deploy", {});
  await ready(page);
  const [{ session_id }] = await world.waitingFor("bob");
  await world.run("approvals", "reject", session_id, "--as", "bob", "--reason", "not on a Friday");
  await shows(page, ".row", "Rejected by bob");
  await shows(page, "#card footer", "bob rejected this call: not on a Friday");
  assert.equal(await page.isEnabled("#approve"), true);
});

scenario("a rejection is not hidden behind an identical call, and a long one is not called arguments", async (world) => {
  const page = await world.open();
  for (let sent = 0; sent < 2; sent++) world.call("deploy", {});
  await shows(page, ".row .times", "×2");
  const [, { session_id }] = await world.waitingFor("bob");
  await world.run("approvals", "reject", session_id, "--as", "bob", "--reason", "not today ".repeat(50));
  await shows(page, ".row:has-text('Rejected by bob')", "deploy");
  assert.equal(await page.locator(".row").count(), 2);
  await page.click(".row");
  await shows(page, "#notices", "The same call was rejected");
  await page.click(".row:has-text('Rejected by bob')");
  await shows(page, "#voters", "not today");
  await shows(page, "#note", "exactly these arguments");
});
