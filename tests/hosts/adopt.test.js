// From the file that a host already has to decided calls and back, with one command each way and no editing.

import { Desk } from "./desk.js";

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "../peers/bench.js";
import { codex, gemini } from "./hosts.js";

const readme = readFileSync(new URL("../../README.md", import.meta.url), "utf8");
const shown = [...readme.matchAll(/```sh\n(.*?)```/gs)].flatMap(([, block]) => block.split("\n"));
const APPLY = shown.find((line) => line.includes("init --apply"));
const NOTES = ["a", "b", "c", "d", "e"];

for (const host of [codex, gemini]) {
  test(`${host.name}: apply, a task with approved, permitted and rejected calls, and undo`, async (t) => {
    const desk = await Desk.open(t, host);
    const at = (name) => join(desk.project, name);
    const onDisk = () => NOTES.map((name) => readFileSync(at(name), "utf8"));
    // Not `write_file`: without a terminal, Gemini CLI hides every tool that has the name of its own.
    const edit = (name, meanwhile) => {
      const edits = [{ oldText: "draft", newText: `final ${name}` }];
      return { tool: "edit_file", args: { path: at(name), edits }, meanwhile };
    };
    const vote = (verb, ...flags) => async () => {
      const before = onDisk();
      const call = await until("a held call", async () => (await desk.list("approvals", "list"))[0]);
      assert.deepEqual(onDisk(), before, "a held call has run");
      await desk.cli("approvals", verb, call.session_id, ...flags);
    };
    const work = async (...task) => {
      const turns = await desk.work(...task);
      for (const { offered } of turns) assert.ok(!offered.includes("move_file"), "a tool that was switched off is offered");
      return turns.at(-1).results;
    };
    for (const name of NOTES) writeFileSync(at(name), "draft");
    const original = readFileSync(desk.file, "utf8");

    await desk.run(["sh", "-ec", APPLY]);
    const wrapped = readFileSync(desk.file, "utf8");
    for (const part of [/My settings/, /The project's notes/, /"--upstream"/, ...host.added]) assert.match(wrapped, part);

    const results = await work([
      { tool: "read_text_file", args: { path: at("a") } },
      edit("a", vote("approve")),
      edit("b", vote("approve", "--for", "30m")),
      edit("c"),
      edit("d"),
      { tool: "create_directory", args: { path: at("old") }, meanwhile: vote("reject", "--reason", "We keep no archive.") },
    ]);
    const told = [/draft/, /\+final a/, /\+final b/, /\+final c/, /\+final d/, /alice rejected: We keep no archive\./];
    told.forEach((expected, step) => assert.match(results[step], expected));
    assert.deepEqual(onDisk(), ["final a", "final b", "final c", "final d", "draft"]);
    assert.ok(!existsSync(at("old")), "a rejected call has run");

    const log = await desk.list("audit", "list");
    const votes = (call) => call.ballots.map((ballot) => `${ballot.voter}: ${ballot.vote}`);
    const permit = log[2].granted_permit.id;
    assert.deepEqual(
      log.map((call) => [call.tool, call.target, call.outcome, votes(call), call.permit]),
      [
        ["read_text_file", at("a"), "succeeded", [], null],
        ["edit_file", at("a"), "succeeded", ["alice: approve"], null],
        ["edit_file", at("b"), "succeeded", ["alice: approve"], null],
        ["edit_file", at("c"), "succeeded", [], permit],
        ["edit_file", at("d"), "succeeded", [], permit],
        ["create_directory", at("old"), "rejected", ["alice: reject"], null],
      ],
    );
    for (const call of log) assert.deepEqual([call.host, call.project, call.server], [host.client, desk.project, "files"]);
    assert.equal((await desk.list("audit", "list", "--summary")).decisions, 3);

    await desk.cli("init", "--host-config", desk.file, "--undo");
    assert.equal(readFileSync(desk.file, "utf8"), original);

    // The host's own prompt is back, and without a terminal only a flag can answer it.
    assert.match((await work([edit("e")], host.consent))[0], /\+final e/);
    assert.equal(onDisk().at(-1), "final e");
    assert.deepEqual(await desk.list("audit", "list"), log);
  });
}
