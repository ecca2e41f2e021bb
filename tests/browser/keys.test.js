// No vote by accident.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { PHONE, REFUSAL, hold, scenario, waitingTexts } from "./scenario.js";
import { ready, shows } from "./support.js";

scenario("the keyboard alone rejects with a reason", async (world) => {
  const page = await world.open();
  const [, second] = await hold(world, page, "first", "second");
  await ready(page);
  await page.keyboard.type("j/not a good day\n");
  await shows(page, "#request", "second");
  await ready(page);
  await page.keyboard.type("r\n");
  assert.deepEqual((await second)._meta[REFUSAL].ballots, [
    { voter: "alice", vote: "reject", reason: "not a good day" },
  ]);
  assert.deepEqual(await waitingTexts(world), ["first"]);
});

scenario("repeated clicks and a held key decide one call only", async (world) => {
  // At this width, "Next call" takes the place of Approve.
  const page = await world.open(PHONE);
  const [first, second] = await hold(world, page, "first", "second", "third");
  await page.click(".row");
  await ready(page);
  const { x, y } = await page.locator("#approve").boundingBox();
  await page.mouse.move(x + 20, y + 20);
  const press = async (clickCount) => {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
  };
  await press(1);
  await first;
  await shows(page, "#next", "Next call");
  await press(2);
  await shows(page, "#request", "first");
  await press(1);
  await shows(page, "#request", "second");
  await ready(page);
  await press(2);
  assert.deepEqual(await waitingTexts(world), ["second", "third"]);

  await page.focus("#approve");
  await page.keyboard.down("Enter");
  await second;
  await shows(page, "#next", "Next call");
  await page.keyboard.down("Enter");
  await shows(page, "#request", "second");
  await page.click("#next");
  await shows(page, "#request", "third");
  await ready(page);
  await page.focus("#approve");
  await page.keyboard.down("Enter");
  assert.deepEqual(await waitingTexts(world), ["third"]);
});

scenario("a call takes no vote in the moment that it appears", async (world) => {
  const page = await world.open();
  await page.evaluate(() => {
    const approve = () => document.querySelector("#approve").click();
    new MutationObserver(approve).observe(document.querySelector("#request"), { childList: true });
  });
  await hold(world, page, "sudden");
  await ready(page);
  assert.deepEqual(await waitingTexts(world), ["sudden"]);
});

scenario("words typed outside the box become the open call's reason", async (world) => {
  const page = await world.open();
  const [, second] = await hold(world, page, "first", "second", "third");
  await page.click(".row:has-text('second')");
  const phrases = ["a bad idea", "r bad idea", "just no", "keep it", "k thanks", "hold on", "make it so", "please", "far too much"];
  for (const words of [...phrases, "war", "jar", "ha", "bar", "ra", "Ar", "?", "wrong folder"]) {
    await page.fill("#reason", "");
    await page.keyboard.press("Escape");
    await ready(page);
    await page.keyboard.type(`${words}\n`);
    assert.equal(await page.inputValue("#reason"), words);
    await shows(page, "#request", "second");
    assert.equal(await page.getAttribute("#tab-waiting", "aria-pressed"), "true");
  }
  await ready(page);
  await page.keyboard.type("r\n");
  assert.equal((await second)._meta[REFUSAL].ballots[0].reason, "wrong folder");
  assert.deepEqual(await waitingTexts(world), ["first", "third"]);
});

scenario("no mix of words, Tab, Space and Enter votes", async (world) => {
  const page = await world.open();
  world.call("edit_file", { path: "/a/b", text: "only" });
  await ready(page);
  const votes = [];
  page.on("request", (request) => request.url().endsWith("/vote") && votes.push(request.postData()));
  for (const words of ["no", "/no", "a b", "pa", "hair"]) {
    for (const ending of ["Tab Enter", "Tab Tab Enter Enter", "Tab Tab Tab Tab Enter", "Tab Space Enter", "Enter Enter"]) {
      await page.focus("#sheet");
      await page.keyboard.type(words);
      for (const key of ending.split(" ")) await page.keyboard.press(key);
    }
  }
  await page.keyboard.type("/because");
  await page.keyboard.press("Tab");
  await shows(page, "#card .hint", "Press b, then Enter to abstain");
  assert.deepEqual(votes, []);
  await page.keyboard.type("b\n");
  await shows(page, "#voters", "Abstained");
});

scenario("the keys stay on after Space, and after one vote's letter follows another's", async (world) => {
  const page = await world.open();
  const [, second] = await hold(world, page, "first", "second");
  await page.keyboard.type(" j");
  await shows(page, "#request", "second");
  await ready(page);
  await page.keyboard.type("a");
  await shows(page, "#card .hint", "Press Enter to approve");
  await page.keyboard.type("r");
  await shows(page, "#card .hint", "Press Enter to reject");
  // Sooner than this, Enter would end the word "ar".
  await sleep(700);
  await page.keyboard.press("Enter");
  assert.equal((await second)._meta[REFUSAL].ballots[0].vote, "reject");
});

scenario("the keyboard scrolls after Show more", async (world) => {
  const page = await world.open();
  world.call("write_note", { text: "line\n".repeat(300) });
  await page.click(".more");
  const before = await page.locator("#sheet").evaluate((sheet) => sheet.scrollTop);
  await page.keyboard.press("PageDown");
  await page.waitForFunction((before) => document.querySelector("#sheet").scrollTop > before + 200, before);
});

scenario("after a vote the next call is the one that follows, and then the first", async (world) => {
  const page = await world.open();
  await hold(world, page, "first", "second", "third", "fourth");
  await page.click(".row:has-text('second')");
  for (const [key, next] of [["Enter", "third"], ["j", "fourth"], ["Enter", "first"]]) {
    await ready(page);
    await page.keyboard.type("a\n");
    await page.locator("#next:focus").waitFor();
    await page.keyboard.press(key);
    await shows(page, "#request", next);
  }
});

scenario("a word made of votes' letters is no vote, however late its Enter comes", async (world) => {
  const page = await world.open();
  await hold(world, page, "only");
  await ready(page);
  await page.keyboard.type("bar");
  await sleep(700);
  await page.keyboard.press("Enter");
  assert.equal(await page.inputValue("#reason"), "bar");
  assert.deepEqual(await waitingTexts(world), ["only"]);
});
