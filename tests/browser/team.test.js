// A gateway's approvers, who have only a link and a phone, on Chromium's virtual authenticator.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

import { COMMITMENT, textOf } from "../peers/bench.js";
import { ready, shows, waitingCount } from "./support.js";
import { ask, enter, secretOf, signOut, teamScenario } from "./team.js";

async function press(page, button) {
  await ready(page);
  await page.tap(button);
}

const fitsTheScreen = (page) => page.evaluate(() => document.documentElement.scrollWidth <= 375);

teamScenario("an invitation leads to a signed approval, whose receipt verifies with the published keys", async (team) => {
  const { gateway } = team;
  const page = await team.phone(await team.invite("alice"));
  await shows(page, "#sign-in-title", "Welcome, alice");
  assert.ok(await fitsTheScreen(page));
  await enter(page, "alice", "Make a passkey");
  assert.equal(page.url(), `${team.origin}/`);

  const write = await team.agent("release-bot", "alice");
  const { result, id } = await write("größer 😀");
  await page.tap(".row:has-text('größer 😀')");
  await shows(page, "#note", "with your passkey");
  assert.match(await page.innerText("#card"), /release-bot.*alice/);
  assert.equal(await page.textContent("#run"), "Not run");
  assert.ok(await fitsTheScreen(page));
  await press(page, "#approve");
  assert.ok((await result)._meta[COMMITMENT]);
  assert.deepEqual(JSON.parse(textOf(await result)).arguments, { text: "größer 😀" });
  await shows(page, "#voters li", /Approved.*Signed/);
  await shows(page, "#run", /^Ran$/);

  const [receipt, keys] = [gateway.bench.path("receipt.json"), gateway.bench.path("keys.json")];
  const [download] = await Promise.all([page.waitForEvent("download"), page.tap("#receipt")]);
  await download.saveAs(receipt);
  assert.ok(readFileSync(receipt, "utf8").includes(id));
  await gateway.token("audrey", "auditor");
  const published = await gateway.cliAs("audrey", "receipt", "keys");
  assert.ok(published.includes(`passkey ${team.origin} `), published);
  const verify = (text) => {
    writeFileSync(keys, text);
    return gateway.bench.cli("receipt", "verify", receipt, "--keys", keys, "--require", "signed");
  };
  const shown = await verify(published);
  assert.match(shown, /\[signed\] alice approved.*\n.*passkey SHA256:/);
  assert.match(shown, /release-bot/);
  await assert.rejects(verify(published.replace('"alice"', '"bob"')), { code: 1 });
});

teamScenario("an invitation works once, and from then on the passkey signs in", async (team) => {
  const link = await team.invite("alice");
  // Opening it spends nothing, since a chat's preview may do that.
  const [page, other] = [await team.phone(link), await team.phone(link)];
  await shows(other, "#sign-in-title", "Welcome, alice");
  await enter(page, "alice", "Make a passkey");

  await other.tap("#sign-in-go");
  await shows(other, "#sign-in-failure", /invitation/);
  await other.reload();
  await shows(other, "#sign-in-failure", /invitation/);
  // That phone did make a passkey, which the gateway never took.
  await other.getByRole("button", { name: "Sign in with a passkey" }).tap();
  await shows(other, "#sign-in-failure", "not enrolled here");
  assert.equal(await secretOf(other), null);

  await page.reload();
  await shows(page, "#connection", "Live");
  const first = await secretOf(page);
  assert.equal((await ask(team, first, "history")).status, 200);
  await signOut(page);
  assert.equal((await ask(team, first, "history")).status, 401);
  await enter(page, "alice");
  assert.notEqual(await secretOf(page), first);
});

teamScenario("the webhook's link opens its card once the approver has signed in", async (team) => {
  const page = await team.enrol("alice");
  await signOut(page);
  const write = await team.agent("release-bot", "alice");
  await write("the first");
  const { result, post } = await write("the second");
  await write("the third");
  assert.match(post.text, /release-bot/);
  assert.ok(post.text.includes(post.macp.url), post.text);

  await page.goto("about:blank");
  await page.goto(post.macp.url);
  await shows(page, "#sign-in-title", "Sign in");
  assert.doesNotMatch(await page.content(), /the second/);
  await enter(page, "alice");
  await shows(page, "#request", "the second");
  await press(page, "#approve");
  assert.match(textOf(await result), /the second/);
  await page.tap("#back");
  await waitingCount(page, 2);
});

teamScenario("an approver sees only their own calls: in the list, in History and by id", async (team) => {
  const people = [];
  for (const name of ["alice", "bob"]) {
    const [page, write] = [await team.enrol(name), await team.agent(`bot-of-${name}`, name)];
    const ended = await write(`ended for ${name}`);
    await page.tap(`.row:has-text('ended for ${name}')`);
    await press(page, "#reject");
    assert.equal((await ended.result).isError, true);
    await page.tap("#back");
    people.push({ name, page, ended, waiting: await write(`waiting for ${name}`) });
  }

  for (const [me, other] of [people, people.toReversed()]) {
    const { page, name } = me;
    await shows(page, ".row", `waiting for ${name}`);
    assert.equal(await page.locator(".row").count(), 1);
    await page.tap("#tab-history");
    await shows(page, ".row", `ended for ${name}`);
    assert.equal(await page.locator(".row").count(), 1);
    await page.fill("#search", other.name);
    await page.getByText("No call matches").locator("visible=true").first().waitFor();

    const secret = await secretOf(page);
    for (const [path, own] of [["calls", me.waiting], ["history", me.ended]]) {
      const { text } = await ask(team, secret, path);
      assert.ok(text.includes(own.id), path);
      for (const foreign of [other.name, other.ended.id, other.waiting.id]) assert.ok(!text.includes(foreign), `${path} has ${foreign}`);
    }
    for (const part of ["", "/summary", "/receipt"]) {
      assert.equal((await ask(team, secret, `calls/${me.ended.id}${part}`)).status, 200, part);
      for (const { id } of [other.ended, other.waiting]) assert.equal((await ask(team, secret, `calls/${id}${part}`)).status, 404, part);
    }
    assert.equal((await ask(team, secret, `calls/${other.waiting.id}/vote`, { vote: "reject", reason: "" })).status, 404);
  }
});

teamScenario("a link to someone else's call says that it cannot be opened", async (team) => {
  const page = await team.enrol("alice");
  const { post } = await (await team.agent("release-bot", "bob"))("only for bob");
  await page.goto(post.macp.url);
  await page.getByText("That call cannot be opened").locator("visible=true").first().waitFor();
  assert.doesNotMatch(await page.content(), /only for bob|release-bot/);
});

teamScenario("revoking a person locks their open page, and their passkey no longer signs in", async (team) => {
  const [page, colleague] = [await team.enrol("alice"), await team.enrol("bob")];
  const { result } = await (await team.agent("release-bot", "alice"))("a private note");
  await page.tap(".row");
  await ready(page);
  const secret = await secretOf(page);

  await team.admin("revoke", "alice");
  await shows(page, "#sign-in-title", "Sign in");
  assert.doesNotMatch(await page.innerText("body"), /a private note/);
  assert.equal((await ask(team, secret, "calls")).status, 401);
  await page.tap("#sign-in-go");
  await shows(page, "#sign-in-failure", "revoked");
  // Nobody is left who could approve it.
  assert.equal((await result).isError, true);
  assert.equal((await ask(team, await secretOf(colleague), "history")).status, 200);
});
