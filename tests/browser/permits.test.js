// Giving, using and revoking a permit.

import assert from "node:assert/strict";
import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { COMMITMENT, hold, holdRequest, scenario } from "./scenario.js";
import { ready, shows, waitingCount } from "./support.js";

function project(world) {
  const root = join(realpathSync(world.folder), "project");
  mkdirSync(join(root, "src"), { recursive: true });
  return { root, edit: (file) => world.call("edit_file", { path: join(root, file), oldText: "a", newText: "b" }) };
}

scenario("a permit says what it covers, counts its uses, and can be revoked", async (world) => {
  const page = await world.open();
  const { root, edit } = project(world);
  const [first, second] = [edit("src/a.js"), edit("src/b.js"), edit("outside.js")];
  await waitingCount(page, 3);
  await page.click(".row:has-text('a.js')");
  await page.click("#permit");
  await shows(page, "#permit-covers", /For 15m.*calls of notes\/edit_file/);
  await shows(page, "#permit-covers", `path inside ${root}/src run`);
  assert.equal(await page.locator("#permit-for option").last().textContent(), "for 1 hour");
  await page.selectOption("#permit-for", "for 30 minutes");
  await shows(page, "#permit-covers", "For 30m");
  await page.click("#grant");
  assert.ok((await first)._meta[COMMITMENT]);
  assert.notEqual((await second).isError, true);
  await edit("src/c.js");
  await shows(page, ".permit", /2 uses · (29m|30m)/);
  await shows(page, ".permit", `${root}/src`);
  await waitingCount(page, 1);

  await page.click("#tab-history");
  await shows(page, ".row:has-text('b.js')", /Under a permit.*Ran/);
  await page.click(".revoke");
  await page.locator("#permits").waitFor({ state: "hidden" });
  edit("src/d.js");
  await waitingCount(page, 2);
});

scenario("the project is among a permit's folders, however deep the file lies", async (world) => {
  const page = await world.open();
  project(world).edit("a/b/c/d/e/f.js");
  await ready(page);
  await page.click("#permit");
  const folders = await page.locator("#permit-under option").allTextContents();
  assert.deepEqual(folders.slice(4), [`inside ${realpathSync(world.folder)}`, "with any arguments"]);
});

scenario("the keyboard gives a permit only once its sentence is on show", async (world) => {
  const page = await world.open();
  const result = project(world).edit("src/a.js");
  await ready(page);
  const { held } = await holdRequest(page, /permit\?/);
  await page.keyboard.press("p");
  await sleep(700);
  await page.keyboard.type("a\n");
  assert.equal((await world.waitingFor("alice")).length, 1);
  await (await held).continue();
  await page.locator('#grant[aria-disabled="false"]').waitFor();
  await page.keyboard.type("a\n");
  await result;
  await shows(page, ".permit", "0 uses");
});

scenario("a rule that offers no permit has no button, and Approve gives none", async (world) => {
  const page = await world.open();
  await hold(world, page, "plain");
  await ready(page);
  assert.equal(await page.isVisible("#permit"), false);
  const result = project(world).edit("src/a.js");
  await page.click(".row:has-text('a.js')");
  await page.click("#permit");
  await page.keyboard.press("Escape");
  await page.click("#approve");
  await result;
  await shows(page, "#voters", "Approved");
  assert.doesNotMatch(await page.innerText("aside"), /permit/);
});

scenario("no permit is promised once a colleague has approved without one", async (world) => {
  const page = await world.open();
  const result = world.call("migrate", {});
  await ready(page);
  const [{ session_id }] = await world.waitingFor("bob");
  await world.run("approvals", "approve", session_id, "--as", "bob");
  await shows(page, "#tally", "1 of 2");
  await page.click("#permit");
  await shows(page, "#permit-covers", "No permit can come about, since bob approved without one");
  await page.click("#grant");
  await result;
  await shows(page, "#notices", "No permit came about, since bob approved without one");
});

scenario("the demo shows a diff, and its permit releases the second edit", async (world) => {
  const demo = world.start(["demo", "--inbox", "--no-open"]);
  const page = await world.visit(await demo.line(/http:\S+/));
  await page.click(".row:has-text('api.yaml')");
  await shows(page, ".diff ins", "6");
  await page.click("#permit");
  await page.click("#grant");
  await demo.line(/ran under your permit/);
  await shows(page, ".permit", "1 use");
  await shows(page, "#run", /^Ran$/);
});
