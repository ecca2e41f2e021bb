// Phones, links, Back and reloads.

import assert from "node:assert/strict";

import { PHONE, hold, scenario } from "./scenario.js";
import { ready, shows } from "./support.js";

scenario("a dark phone shows one pane at a time, with nothing off its edge", async (world) => {
  const page = await world.open({ ...PHONE, colorScheme: "dark" });
  await hold(world, page, "x".repeat(100));
  assert.equal(await page.isVisible("#card"), false);
  await page.click(".row");
  await ready(page);
  assert.equal(await page.isVisible(".queue"), false);
  const { widest, background } = await page.evaluate(() => ({
    widest: Math.max(...[...document.querySelectorAll("body *")].map((e) => e.getBoundingClientRect().right)),
    background: getComputedStyle(document.body).backgroundColor.match(/\d+/g).map(Number),
  }));
  assert.equal(widest, PHONE.viewport.width);
  assert.ok(Math.max(...background) < 64);
  await page.click("#back");
  world.call("tall", { text: "line\n".repeat(30) });
  await page.click(".row:has-text('tall')");
  await shows(page, "#note", "Scroll for the rest");
  await page.keyboard.press("End");
  await shows(page, "#note", "exactly these arguments");
});

scenario("Back on a phone goes from the card to the list", async (world) => {
  const page = await world.open(PHONE);
  await hold(world, page, "first", "second");
  for (const leave of [() => page.goBack(), () => page.click("#back"), () => page.goBack()]) {
    await page.click(".row:has-text('first')");
    await page.keyboard.press("j");
    await shows(page, "#request", "second");
    await leave();
    await shows(page, ".row", "first");
    await page.waitForFunction(() => location.hash === "");
  }
  await page.goForward();
  await shows(page, "#request", "second");
});

scenario("a reload keeps the card and its reason", async (world) => {
  const page = await world.open();
  await hold(world, page, "first", "second");
  await page.click(".row:has-text('second')");
  await page.fill("#reason", "half a thought");
  await page.reload();
  await shows(page, "#request", "second");
  assert.equal(await page.inputValue("#reason"), "half a thought");
});

scenario("a link opens its call, with the list behind it", async (world) => {
  const page = await world.open();
  await hold(world, page, "first", "second");
  const [, { session_id }] = await world.waitingFor("alice");
  const phone = await world.visit(`${await world.inbox.nextLink()}&call=${session_id}`, PHONE);
  await shows(phone, "#request", "second");
  await phone.goBack();
  await shows(phone, ".row", "first");

  await page.evaluate((id) => void (location.hash = `call=${id}`), session_id);
  await shows(page, "#request", "second");
  await page.evaluate(() => void (location.hash = "call=nothing"));
  await shows(page, "#no-card", "That call cannot be opened");
});
