// Prints how long a new call takes to show in the page: from writing `tools/call` to the gate, to
// the first frame that counts it. The runtime is the embedded one.
//
//   MACP_MCP_BIN=target/release/macp-mcp node tests/browser/latency.js

import { setTimeout as sleep } from "node:timers/promises";

import { World, launchBrowser, waitingCount } from "./support.js";

const SAMPLES = 40;
/** Pauses vary in steps of this, so that some samples coincide with a listing. */
const PAUSE_MS = 170;

/** The page and this script read the same clock. */
async function sample(world, page, pending) {
  await page.evaluate((prefix) => {
    window.shownAt = new Promise((done) => {
      const observer = new MutationObserver(() => {
        if (!document.title.startsWith(prefix)) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(Date.now())));
      });
      observer.observe(document.querySelector("title"), { childList: true });
    });
  }, `(${pending + 1}) `);
  const sentAt = Date.now();
  const result = world.call("write_note", { text: "measured" });
  const elapsed = (await page.evaluate(() => window.shownAt)) - sentAt;

  await page.locator("#scroller").evaluate((list) => list.scrollTo(0, list.scrollHeight));
  await page.click(".row:has-text('measured')");
  await page.click("#reject");
  await result;
  await page.keyboard.press("Escape");
  await waitingCount(page, pending);
  return elapsed;
}

const browser = await launchBrowser();
const world = new World(browser);
try {
  const page = await world.open();
  for (const pending of [0, 1000]) {
    for (let index = 0; index < pending; index++) world.call("write_note", { index });
    await waitingCount(page, pending);
    const times = [];
    while (times.length < SAMPLES) {
      await sleep(PAUSE_MS * (times.length % 6));
      times.push(await sample(world, page, pending));
    }
    times.sort((a, b) => a - b);
    const at = (share) => times[Math.ceil(share * SAMPLES) - 1];
    console.log(
      `${pending} pending: median ${at(0.5)} ms, p95 ${at(0.95)} ms, max ${at(1)} ms (${SAMPLES} calls)`,
    );
  }
} finally {
  await world.close();
  await browser.close();
}
