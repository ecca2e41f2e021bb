// Writes pictures of the inbox's states into a folder. `light.png` is docs/inbox.png.
//
//   node tests/browser/screenshots.js FOLDER

import { existsSync } from "node:fs";
import { join } from "node:path";

import { World, launchBrowser, ready, shows, waitingCount } from "./support.js";

const folder = process.argv[2];
if (!folder) throw new Error("name a folder for the pictures");

const alone = { effect: "approve", participants: ["alice"], ttl_ms: 600_000 };
const RULES = [
  { ...alone, tool: "execute_sql", participants: ["alice", "bob", "carol"], description: "Writes to production need two of the on-call team." },
  { ...alone, tool: "*", permit_ms: 3_600_000 },
];
const retry = (attempts, delay) => `export async function charge(order) {
  for (let attempt = 1; attempt <= ${attempts}; attempt++) {
    const reply = await gateway.charge(order);
${delay}
  }
  log.warn("charge failed", order.id);
  metrics.count("charge.failed");
  await orders.release(order);
  await mail.apologise(order.customer);
  throw new ChargeError(order);
}
`;
const EDIT = {
  path: "/srv/shop/src/payments/charge.js",
  edits: [{
    oldText: retry(3, "    if (reply.ok) return reply;"),
    newText: retry(5, "    if (reply.ok) return reply.receipt;\n    await sleep(200 * attempt);"),
  }],
};
const CALLS = [
  ["edit_file", EDIT],
  ["execute_sql", { database: "production", sql: "DELETE FROM sessions\nWHERE last_seen < now() - interval '90 days';" }],
  ["write_file", { path: "/srv/shop/src/payments/providers/tests/charge.test.js", content: "test.todo('retries');\n" }],
  ...Array(3).fill(["git_push", { remote: "origin", branch: "main" }]),
];
const HOSTILE = {
  "<b>key</b>": "<img src=x onerror=alert(1)>",
  path: "files/عام/2024/10/invoice\u202efdp.exe",
  command: `echo ${"harmless ".repeat(12)}rm -rf ~`,
  message: "سلام دنیا، این یک پیام است.",
  oldText: "if ok:\r\n\treturn 1",
  newText: "if ok: \r\n    return 1\n",
  log: "line\n".repeat(500),
};

const browser = await launchBrowser();
const world = new World(browser);
try {
  const gate = { server: "shop", rules: RULES, host: "codex", project: existsSync("/srv") ? "/srv" : undefined };
  const page = await world.open({ viewport: { width: 1200, height: 760 } }, gate);
  const shoot = (name, of = page) => of.screenshot({ path: join(folder, `${name}.png`), animations: "disabled" });
  await shoot("empty");

  await world.listTools([{ name: "execute_sql", inputSchema: { type: "object" }, annotations: { destructiveHint: true } }]);
  for (const [tool, args] of CALLS) world.call(tool, args);
  await waitingCount(page, CALLS.length);
  const [{ session_id }] = await world.waitingFor("bob");
  await world.run("approvals", "reject", session_id, "--as", "bob", "--reason", "The backup has not run yet.");
  await shows(page, ".row", "Rejected by bob");
  await page.click(".row:has-text('edit_file')");
  await ready(page);
  await shoot("light");
  await page.emulateMedia({ colorScheme: "dark" });
  await page.click("#permit");
  await page.locator('#grant[aria-disabled="false"]').waitFor();
  await shoot("dark-permit");
  await page.emulateMedia({ colorScheme: "light" });

  const phone = await world.visit(await world.inbox.nextLink(), { viewport: { width: 375, height: 700 } });
  await phone.click(".row");
  await ready(phone);
  await shoot("phone-card", phone);
  await phone.click("#permit");
  await shows(phone, "#permit-covers", "For");
  await shoot("phone-permit", phone);
  await phone.click("#back");

  await page.click("#grant");
  await shows(page, ".permit", "left");
  await shoot("phone-list", phone);
  await page.click("#tab-history");
  await shows(page, ".row", "Ran");
  await shoot("history");

  await page.click("#tab-waiting");
  await ready(page);
  await page.keyboard.press("r");
  await shoot("rejected");
  await page.click(".row:has-text('git_push')");
  await page.click("#reject-identical");
  await shoot("many");
  await page.click("#many-cancel");

  world.call("<script>alert(1)</script>", HOSTILE);
  await page.click(".row:has-text('script')");
  await ready(page);
  await page.setViewportSize({ width: 1200, height: 1900 });
  await shoot("hostile");

  await page.setViewportSize({ width: 1200, height: 760 });
  await world.inbox.stop();
  await shows(page, "#connection", "Disconnected");
  await shoot("disconnected");
} finally {
  await world.close();
  await browser.close();
}
