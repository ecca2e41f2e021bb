// How a call's arguments are shown.

import assert from "node:assert/strict";
import { realpathSync } from "node:fs";

import { scenario, unfoldAll, values } from "./scenario.js";
import { ready, shows } from "./support.js";

scenario("markup and hidden characters stay text", async (world) => {
  const page = await world.open();
  const markup = `<img src=x onerror="document.title='owned'"><script>alert(1)</script>`;
  world.call("<i>tool</i>\u202e", { [markup]: markup, path: "a\u202etxt.exe ⟨U+0041⟩" });
  await ready(page);
  assert.equal(await page.innerText("#title"), "notes/<i>tool</i>⟨U+202E⟩");
  assert.deepEqual(await page.locator(".field dd").allInnerTexts(), [
    "a⟨U+202E⟩txt.exe ⟨U+27E8⟩U+0041⟩",
    markup,
  ]);
  assert.deepEqual(await page.locator(".field mark").allInnerTexts(), ["⟨U+202E⟩", "⟨U+27E8⟩"]);
  await shows(page, ".callout", "hidden characters");
  assert.equal(await page.locator("main :is(img, script, i)").count(), 0);
  assert.doesNotMatch(await page.textContent("body"), /\u202e/);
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
  await unfoldAll(page);
  const shown = await values(page);
  assert.ok(shown[0] === text.replaceAll("\u200b", "⟨U+200B⟩"), "the text differs");
  assert.deepEqual(shown.slice(1), items);
  assert.equal(await page.evaluate(() => document.querySelectorAll(".field mark").length), 79_000);
  assert.doesNotMatch(await page.innerText("#note"), /not shown/);
  await ready(page);
  await page.keyboard.type("a\n");
  assert.notEqual((await result).isError, true);
});

scenario("unfolded text is exact, as it is held, shown and copied", async (world) => {
  const page = await world.open();
  const [long, tall] = ["0123456789".repeat(400), `${"line\n".repeat(39)}\n\nafter\n\n\tend`];
  world.call("write_note", { long, tall });
  await ready(page);
  await unfoldAll(page);
  assert.deepEqual(await values(page), [long, tall]);
  assert.deepEqual(await page.locator(".field dd").allInnerTexts(), [long, tall]);
  const copied = await page.locator(".field dd .text").evaluateAll((boxes) =>
    boxes.map((box) => (getSelection().selectAllChildren(box), String(getSelection()))),
  );
  assert.deepEqual(copied, [long, tall]);
  const heights = await page.locator("dd.lines .line").evaluateAll((lines) => lines.map((line) => line.offsetHeight));
  assert.equal(heights.length, tall.split("\n").length);
  assert.ok(heights.every((height) => height > 15 && height < 30));
});

scenario("a wrapped line is marked, and a line of its own is not", async (world) => {
  const page = await world.open();
  world.call("write_note", { command: `ls${" ".repeat(200)}rm -rf x\nls` });
  await ready(page);
  const marks = await page.locator("dd .line").evaluateAll((lines) =>
    lines.map((line) => getComputedStyle(line, "::before")).map((mark) => parseInt(mark.height) > 0 && mark.backgroundImage),
  );
  assert.deepEqual(marks, [`url("${new URL("/wrap.svg", page.url())}")`, false]);
  assert.ok((await page.request.get(new URL("/wrap.svg", page.url()).href)).ok());
});

/** `words` in the order in which they stand in `selector`, from the left. */
const fromTheLeft = (page, selector, words) =>
  page.locator(selector).first().evaluate((box, words) => {
    const left = (word) => {
      const texts = document.createTreeWalker(box, NodeFilter.SHOW_TEXT);
      while (texts.nextNode() && !texts.currentNode.data.includes(word));
      const [range, at] = [new Range(), texts.currentNode.data.indexOf(word)];
      range.setStart(texts.currentNode, at);
      range.setEnd(texts.currentNode, at + word.length);
      return range.getBoundingClientRect().left;
    };
    return words.toSorted((a, b) => left(a) - left(b));
  }, words);

scenario("paths and code keep their stored order, and prose its direction", async (world) => {
  const page = await world.open();
  for (const parts of [["files", "عام", "2024", "10"], ["files", "2024", "10", "عام"], ["אב", "גד", "١٢", "٣٤"]]) {
    const path = parts.join("/");
    world.call("write_note", { path, command: `mv ${parts.join(" ")}`, message: "سلام دنیا" });
    await page.click(`.row:has-text('${path}')`);
    await shows(page, ".target", path);
    for (const place of [".row[aria-current=true] .preview", ".target dd", ".field:has-text('command') dd"]) {
      assert.deepEqual(await fromTheLeft(page, place, parts), parts, place);
    }
  }
  assert.deepEqual(await fromTheLeft(page, ".field:has-text('message') dd", ["سلام", "دنیا"]), ["دنیا", "سلام"]);
});

scenario("CRLF, emoji and Persian raise no alarm", async (world) => {
  const page = await world.open();
  world.call("write_note", { body: "می\u200cخواهم ❤️ 👩\u200d💻\r\nnext\r\n" });
  await ready(page);
  assert.deepEqual(await values(page), ["می\u200cخواهم ❤️ 👩\u200d💻␍\nnext␍\n"]);
  assert.deepEqual(await page.locator("main mark, .callout[data-tone=warn]").allTextContents(), []);
});

scenario("an edit is its target and a diff, with the raw fields one key away", async (world) => {
  const page = await world.open();
  const path = `/${"deep/".repeat(30)}config.py`;
  const same = Array.from({ length: 20 }, (_, index) => `line ${index}\n`).join("");
  const [oldText, newText] = [`retries = 3\n${same}\tdone()`, `retries = 30\n${same}    done() `];
  world.call("edit_file", { edits: [{ oldText, newText }], path });
  await ready(page);
  assert.equal((await values(page))[0], path);
  const isEndInRow = await page.locator(".row .path-end").evaluate((box) => {
    const [text, room] = [box.firstChild.getBoundingClientRect(), box.getBoundingClientRect()];
    return text.left < room.left && text.right <= room.right + 1 && box.textContent.endsWith("config.py");
  });
  assert.ok(isEndInRow);
  const texts = (selector) => page.locator(selector).allTextContents();
  assert.deepEqual(await texts(".diff-row:not(.same)"), ["retries = 3", "retries = 30", "\tdone()", "    done() "]);
  assert.deepEqual(await texts(".diff del"), ["3", "\t"]);
  assert.deepEqual(await texts(".diff :is(.tab, .spaces)"), ["\t", "    ", " "]);
  assert.deepEqual(await texts(".unchanged"), ["14 unchanged lines"]);
  await unfoldAll(page);
  assert.equal((await texts(".diff-row:not(.removed)")).join("\n"), newText);

  await page.keyboard.press("f");
  assert.deepEqual((await values(page)).sort(), [path, oldText, newText].sort());
  await page.click(".raw");
  await shows(page, ".diff ins", "30");
});

scenario("a change far along a line, or of the last line break alone, can be seen", async (world) => {
  const page = await world.open();
  const far = "word ".repeat(1000);
  const edits = [{ oldText: `${far}yes`, newText: `${far}no` }, { oldText: "end", newText: "end\n" }];
  world.call("edit_file", { path: "/a", edits });
  await ready(page);
  assert.equal(await page.locator(".diff ins").first().textContent(), "no");
  assert.ok((await page.locator(".diff").first().innerText()).length < 1000);
  assert.deepEqual(await page.locator(".added .with-break").allTextContents(), ["end"]);
  await unfoldAll(page);
  assert.equal(await page.locator(".added").first().textContent(), `${far}no`);
});

scenario("what only the gate says is marked as outside the hash", async (world) => {
  const page = await world.open();
  await world.listTools([{ name: "deploy", inputSchema: { type: "object" }, annotations: { destructiveHint: true } }]);
  world.call("deploy", {});
  await ready(page);
  const said = await page.innerText(".gates-word");
  for (const part of ["not covered by the hash", "destructive", "Deploys need", "test-host", realpathSync(world.folder)]) {
    assert.ok(said.includes(part), part);
  }
});
