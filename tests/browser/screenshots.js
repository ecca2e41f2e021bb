// Writes pictures of the inbox's states into a folder. `light.png` is docs/inbox.png.
//
//   node tests/browser/screenshots.js FOLDER

import { join } from "node:path";

import { World, launchBrowser, ready, shows } from "./support.js";

const folder = process.argv[2];
if (!folder) throw new Error("name a folder for the pictures");

const team = { effect: "approve", participants: ["alice", "bob", "carol"], ttl_ms: 600_000 };
const description = "Writes to the production database need two of the on-call team.";
const CALLS = [
  ["execute_sql", {
    database: "production",
    sql: "DELETE FROM sessions\nWHERE last_seen < now() - interval '90 days'\n  AND user_id NOT IN (SELECT id FROM admins);",
    timeout_seconds: 30,
  }],
  ["drop_index", { name: "orders_created_at_idx", concurrently: true }],
  ["grant_role", { role: "admin", user: "report\u200bing" }],
  ["restore_backup", { backup: "nightly", target: "staging" }],
];
const HOSTILE = {
  "<b>key</b>": "<img src=x onerror=alert(1)>",
  file: "invoice\u202efdp.exe",
  log: "line\n".repeat(500),
};

const browser = await launchBrowser();
const world = new World(browser);
try {
  await world.startGate({ server: "database", rules: [{ tool: "*", description, ...team }] });
  const inbox = await world.startInbox();
  const page = await world.visit(inbox.link, { viewport: { width: 1200, height: 660 } });
  const shoot = (name, of = page) =>
    of.screenshot({ path: join(folder, `${name}.png`), animations: "disabled" });
  await shows(page, "#connection", "Live");
  await shoot("empty");

  for (const [tool, args] of CALLS) {
    world.call(tool, args);
    await shows(page, ".row", tool);
  }
  const [{ session_id }] = await world.waitingFor("bob");
  await world.run("approvals", "approve", session_id, "--as", "bob", "--reason", "The backup ran at noon.");
  await shows(page, "#voters", "Approved");
  await ready(page);
  await shoot("light");
  await page.emulateMedia({ colorScheme: "dark" });
  await shoot("dark");
  await page.emulateMedia({ colorScheme: "light" });

  const phone = await world.visit(await inbox.nextLink(), { viewport: { width: 375, height: 660 } });
  await shows(phone, ".row", "execute_sql");
  await shoot("phone-list", phone);
  await phone.click(".row");
  await ready(phone);
  await shoot("phone-card", phone);

  await page.click("#approve");
  await shows(page, "#record", "Commitment");
  await page.click("#tab-history");
  await shoot("history");

  await page.click("#tab-waiting");
  world.call("<script>alert(1)</script>", HOSTILE);
  await page.click(".row:has-text('script')");
  await ready(page);
  await shoot("hostile");

  await inbox.stop();
  await shows(page, "#connection", "Disconnected");
  await shoot("disconnected");
} finally {
  await world.close();
  await browser.close();
}
