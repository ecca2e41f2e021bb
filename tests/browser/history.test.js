// What became of calls.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { scenario } from "./scenario.js";
import { shows, waitingCount } from "./support.js";

scenario("a call that expires goes to the history, without its buttons", async (world) => {
  const page = await world.open();
  await page.click("#tab-history");
  world.call("brief", {});
  await page.click(".row:has-text('Expired')");
  await shows(page, "#note", "The call has expired.");
  assert.equal(await page.isVisible("#approve"), false);
  assert.equal(await page.innerText("#count"), "0");
});

scenario("the card and History say whether an approved call ran", async (world) => {
  const page = await world.open();
  const failure = { result: JSON.stringify({ content: [], isError: true }) };
  for (const [text, script, run] of [["fine", {}, /^Ran$/], ["broken", failure, "Ran and failed"], ["slow", { silent: true }, "Running"]]) {
    world.call("write_note", { text, script });
    await page.click(`.row:has-text('${text}')`);
    await shows(page, "#run", "Not run");
    await page.click("#approve");
    await shows(page, "#run", run);
  }
  await page.click("#tab-history");
  await shows(page, ".row", "fine");
  assert.deepEqual(await page.locator(".row .remark").allTextContents(), ["Running", "Ran and failed", "Ran"]);
});

scenario("a caller that stopped waiting and a gate that is gone are each said", async (world) => {
  const page = await world.open(undefined, { hold_ms: 1000 });
  await world.call("write_note", {});
  await shows(page, ".row", "Caller stopped waiting");
  await shows(page, "#notices", "runs only if the caller repeats it");
  world.gate.child.kill("SIGKILL");
  await shows(page, ".row", "Its gate is gone");
  await shows(page, "#notices", "An approval will run nothing");
});

scenario("a decision that 200 calls have followed is found by paging and by search", async (world) => {
  const page = await world.open();
  const result = world.call("write_note", { path: "/the/needle" });
  await page.click("#approve");
  await result;
  await page.keyboard.press("Escape");
  const later = Array.from({ length: 210 }, (_, index) => world.call("write_note", { index }));
  await waitingCount(page, later.length);
  await page.click("#open-many");
  await page.check("#many-all");
  await page.click("#many-reject");
  await Promise.all(later);

  await page.click("#tab-history");
  const listed = (count) => page.locator(`#rows li[aria-setsize="${count}"]`).first().waitFor();
  for (const count of [50, 100, 150, 200]) {
    await listed(count);
    await page.click("#older");
  }
  await listed(211);
  assert.equal(await page.isVisible("#older"), false);

  await page.fill("#search", "approved");
  await listed(1);
  await page.fill("#search", "no such thing");
  await shows(page, "#no-rows", "No call matches");
  await page.fill("#search", "needle");
  await listed(1);
  await page.click(".row");
  await page.reload();
  await shows(page, ".target", "/the/needle");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#receipt")]);
  assert.equal(JSON.parse(readFileSync(await download.path(), "utf8")).call.arguments.path, "/the/needle");
});
