// What the page's tests share: a browser, and a world for each test.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { World, launchBrowser, shows } from "./support.js";

export const COMMITMENT = "io.multiagentcoordinationprotocol/commitment";
export const REFUSAL = "io.multiagentcoordinationprotocol/refusal";
export const PHONE = { viewport: { width: 375, height: 700 } };

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

export function scenario(name, play) {
  test(name, { timeout: 300_000 }, async (t) => {
    const world = new World(browser);
    t.after(() => world.close());
    await play(world);
    assert.deepEqual(world.faults, []);
  });
}

/** Holds one call for each text, in that order. */
export async function hold(world, page, ...texts) {
  const results = [];
  for (const text of texts) {
    results.push(world.call("write_note", { text }));
    await shows(page, ".row", text);
  }
  return results;
}

export const waitingTexts = async (world) =>
  (await world.waitingFor("alice")).map((call) => call.arguments.text);

/** The text of each field's value, as the page holds it. */
export const values = (page) => page.locator(".field dd").allTextContents();

/** Keeps the next request to `url` from being sent. `held` is a promise of its route. */
export async function holdRequest(page, url) {
  let keep;
  const held = new Promise((resolve) => (keep = resolve));
  await page.route(url, (route) => keep(route));
  return { held };
}

export const unfoldAll = (page) =>
  page.evaluate(() => {
    for (let fold; (fold = document.querySelector(".more, .unchanged")); ) fold.click();
  });
