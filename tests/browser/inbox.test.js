import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";

import { World, launchBrowser, ready, shows, waitingCount } from "./support.js";

const COMMITMENT = "io.multiagentcoordinationprotocol/commitment";
const REFUSAL = "io.multiagentcoordinationprotocol/refusal";
const PHONE = { viewport: { width: 375, height: 700 } };

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

function scenario(name, play) {
  test(name, { timeout: 300_000 }, async (t) => {
    const world = new World(browser);
    t.after(() => world.close());
    await play(world);
    assert.deepEqual(world.faults, []);
  });
}

/** Holds one call for each text, in that order. */
async function hold(world, page, ...texts) {
  const results = [];
  for (const text of texts) {
    results.push(world.call("write_note", { text }));
    await shows(page, ".row", text);
  }
  return results;
}

const waitingTexts = async (world) =>
  (await world.waitingFor("alice")).map((call) => call.arguments.text);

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

scenario("the keyboard alone rejects with a reason, and stray words do not vote", async (world) => {
  const page = await world.open();
  const [, second] = await hold(world, page, "first", "second");
  await ready(page);
  await page.keyboard.type("a bad idea or a fault\n");
  await page.keyboard.type("r bad idea\n");
  await page.keyboard.type("ra\n");
  await page.keyboard.type("j/not a good day\n");
  await shows(page, "#request", "second");
  await ready(page);
  await page.keyboard.type("r\n");
  assert.deepEqual((await second)._meta[REFUSAL].ballots, [
    { voter: "alice", vote: "reject", reason: "not a good day" },
  ]);
  assert.deepEqual(await waitingTexts(world), ["first"]);
});

scenario("markup and hidden characters stay text", async (world) => {
  const page = await world.open();
  const markup = `<img src=x onerror="document.title='owned'"><script>alert(1)</script>`;
  world.call("<i>tool</i>\u202e", { [markup]: markup, path: "a\u202etxt.exe ⟨U+0041⟩" });
  await ready(page);
  assert.equal(await page.innerText("#title"), "notes/<i>tool</i>⟨U+202E⟩");
  assert.deepEqual(await page.locator(".field dd").allInnerTexts(), [
    markup,
    "a⟨U+202E⟩txt.exe ⟨U+27E8⟩U+0041⟩",
  ]);
  assert.deepEqual(await page.locator(".field mark").allInnerTexts(), ["⟨U+202E⟩", "⟨U+27E8⟩"]);
  await shows(page, ".callout", "hidden characters");
  assert.equal(await page.locator("main :is(img, script, i)").count(), 0);
  assert.doesNotMatch(await page.textContent("body"), /\u202e/);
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

scenario("a call that expires goes to the history, without its buttons", async (world) => {
  const page = await world.open();
  await page.click("#tab-history");
  world.call("brief", {});
  await page.click(".row:has-text('Expired')");
  await shows(page, "#note", "The call has expired.");
  assert.equal(await page.isVisible("#approve"), false);
  assert.equal(await page.innerText("#count"), "0");
});

scenario("a flawed call is flagged and has no Approve", async (world) => {
  const page = await world.open();
  // No gate sends such a call, so the fault is injected. The e2e suite forges a real session.
  const flaw = "the request does not match the session's context_id";
  await page.route("**/api/calls**", async (route) => {
    const json = await route.fetch().then((response) => response.json(), () => null);
    if (!json) return;
    json.changed?.forEach((call) => Object.assign(call, { flaw, preview: "" }));
    await route.fulfill({ json: json.changed ? json : { fields: null } });
  });
  await page.reload();
  world.call("write_note", {});
  await shows(page, ".callout", "does not match");
  await ready(page);
  assert.equal(await page.innerText(".row .name"), "Unverified call");
  assert.equal(await page.isVisible("#approve"), false);
});

scenario("a huge call says what is folded, and unfolds to all of it", async (world) => {
  const page = await world.open();
  const text = `${"word 😀\u200b ".repeat(79_000)}THE END`;
  const items = Array.from({ length: 150 }, (_, index) => `item ${index}`);
  const result = world.call("write_note", { body: text, items });
  await shows(page, "#note", "Part of this call is not shown yet.");
  await shows(page, ".more", /[\d,]+ characters not shown/);
  await shows(page, ".more", "51 fields not shown");
  await page.evaluate(() => {
    for (let more; (more = document.querySelector(".more")); ) more.click();
  });
  const shown = await page.locator(".field dd").allTextContents();
  assert.ok(shown[0] === text.replaceAll("\u200b", "⟨U+200B⟩"), "the text differs");
  assert.deepEqual(shown.slice(1), items);
  assert.equal(await page.evaluate(() => document.querySelectorAll(".field mark").length), 79_000);
  assert.doesNotMatch(await page.innerText("#note"), /not shown/);
  await ready(page);
  await page.keyboard.type("a\n");
  assert.notEqual((await result).isError, true);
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

scenario("a lost runtime and a lost inbox are each shown, and recovered from", async (world) => {
  const runtime = await world.serveRuntime();
  const page = await world.open();
  await runtime.stop();
  await shows(page, "#banner", "cannot reach");
  await shows(page, "#no-card", "Calls cannot be listed");
  await world.serveRuntime(runtime.address);
  await shows(page, "#connection", "Live");
  await hold(world, page, "after the outage");
  await ready(page);

  await world.inbox.stop();
  await shows(page, "#connection", "Disconnected");
  assert.equal(await page.isEnabled("#approve"), false);
  const { link } = await world.startInbox(["--no-open", "--port", new URL(page.url()).port]);
  await shows(page, "#locked", "needs the inbox's link");
  await page.evaluate((link) => void (location.href = link), link);
  await shows(page, ".row", "after the outage");
});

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
