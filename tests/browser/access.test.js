// How a browser gets into the inbox and stays in, and its notifications.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { scenario } from "./scenario.js";
import { launchWithProfile, shows } from "./support.js";

async function newTab(context, url, connection) {
  const page = await context.newPage();
  await page.goto(url);
  await shows(page, "#connection", connection);
  return page;
}

/** An inbox, with the link that it gave to the browser's command line. */
async function inboxWithTicket(world) {
  writeFileSync(join(world.folder, "browser.sh"), 'echo "$1" > opening && mv opening opened');
  const inbox = await world.startInbox([], { BROWSER: "sh browser.sh" });
  const opened = join(world.folder, "opened");
  while (!existsSync(opened)) await sleep(25);
  return { ...inbox, ticket: readFileSync(opened, "utf8").trim(), bare: new URL("/", inbox.link).href };
}

const statusFor = async (bare, secret) =>
  (await fetch(`${bare}api/calls`, { headers: { authorization: `Bearer ${secret}` } })).status;

scenario("nothing in a profile's history opens the inbox, and the profile stays in", async (world) => {
  const { link, ticket, bare } = await inboxWithTicket(world);
  const profile = join(world.folder, "profile");
  let person = await launchWithProfile(profile);
  try {
    // The second link comes to a browser that is already in.
    for (const url of [ticket, link]) assert.equal((await newTab(person, url, "Live")).url(), bare);
    await person.close();

    const history = readFileSync(join(profile, "Default", "History"), "latin1");
    const kept = new Set(history.match(/#(secret|ticket)=[0-9a-f]{64}/g));
    assert.deepEqual(kept, new Set([new URL(ticket).hash, new URL(link).hash]));
    for (const fragment of kept) {
      assert.equal(await statusFor(bare, fragment.split("=")[1]), 401);
      await shows(await world.visit(bare + fragment), "#connection", "Locked");
    }

    person = await launchWithProfile(profile);
    const page = await newTab(person, bare, "Live");
    const held = await page.evaluate(() => localStorage.getItem("secret"));
    assert.equal(await statusFor(bare, held), 200);
    assert.ok(!history.includes(held));
    await newTab(person, link, "Live");
  } finally {
    await person.close();
  }
});

scenario("a second browser gets in by the link that is printed next", async (world) => {
  const first = await world.open();
  await shows(await world.visit(await world.inbox.nextLink()), "#connection", "Live");
  await first.reload();
  await shows(first, "#connection", "Live");
});

scenario("after a restart a bookmark says how to get in, and one link lets every tab in", async (world) => {
  const page = await world.open();
  const bare = new URL("/", world.inbox.link);
  await world.inbox.stop();
  const { link } = await world.startInbox(["--no-open"], { MACP_MCP_INBOX_PORT: bare.port });
  const bookmark = await newTab(page.context(), bare.href, "Locked");
  await shows(bookmark, "#locked", "Run macp-mcp inbox");
  await newTab(page.context(), link, "Live");
  for (const tab of [page, bookmark]) await shows(tab, "#connection", "Live");
});

/** Records the page's notifications in `window.notified`. */
const watchNotifications = (page) =>
  page.evaluate(() => {
    // A headless page always has the focus.
    document.hasFocus = () => false;
    window.notified = [];
    window.Notification = class extends Notification {
      constructor(...args) {
        super(...args);
        window.notified.push([this.title, this.body]);
      }
    };
  });

async function notifiedAfter(world, page, text) {
  world.call("write_note", { text });
  await shows(page, ".row", text);
  return page.evaluate(() => window.notified);
}

scenario("Notify me announces an arrival without arguments, and stays off once turned off", async (world) => {
  const page = await world.open({ permissions: ["notifications"] });
  await shows(page, "#notify", "Notify me: on");
  await page.click("#notify");
  await page.reload();
  await shows(page, "#connection", "Live");
  await shows(page, '#notify[aria-pressed="false"]', "Notify me: off");
  await watchNotifications(page);
  assert.deepEqual(await notifiedAfter(world, page, "unheard"), []);

  await page.click("#notify");
  await shows(page, '#notify[aria-pressed="true"]', "Notify me: on");
  assert.deepEqual(await notifiedAfter(world, page, "private"), [
    ["Approval needed: notes/write_note", "Asked by coding-agent"],
  ]);
});

scenario("Notify me says when the browser blocks notifications, or has none", async (world) => {
  const page = await world.open();
  await shows(page, "#notify", "Notify me: off");
  // Granting none refuses all.
  await page.context().grantPermissions([]);
  await shows(page, '#notify[aria-disabled="true"]', "Notify me: blocked");
  await page.addInitScript(() => delete window.Notification);
  await page.reload();
  await shows(page, '#notify[aria-disabled="true"]', "Notify me: unsupported");
  await shows(page, "#connection", "Live");
});
