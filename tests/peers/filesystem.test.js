// The real filesystem server behind the gate: only an approved write reaches the disk.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import canonicalize from "canonicalize";
import { Bench, BIN, COMMITMENT, DECISION, filesystem, QUORUM, textOf, until } from "./bench.js";
import { plainHost } from "./host.js";

const CONTENT = "Zażółć \"gęślą\"\r\njaźń 🙂\n";

async function gatedFolder(t, mode, rule = {}) {
  const bench = new Bench(t);
  const folder = bench.folder("files");
  const rules = [{ tool: "write_file", mode, participants: ["alice", "bob", "carol"], threshold: 2, ...rule }];
  const client = plainHost();
  await bench.connect(client, bench.gate({ version: 1, server: "files", rules }, filesystem(folder)));
  // From here on, the client checks results against the tools' output schemas.
  await client.listTools();
  const args = { path: join(folder, "note.txt"), content: CONTENT };
  return {
    bench,
    args,
    write: (options) => client.callTool({ name: "write_file", arguments: args }, undefined, options),
    // The ungated call goes down the same pipe, behind any write that was forwarded.
    async assertEmpty() {
      assert.equal(textOf(await client.callTool({ name: "list_directory", arguments: { path: folder } })), "");
      assert.deepEqual(readdirSync(folder), []);
    },
  };
}

for (const mode of [QUORUM, DECISION]) {
  test(`${mode}: a write that two of three accept lands, with a hash that verifies`, async (t) => {
    const { bench, args, write, assertEmpty } = await gatedFolder(t, mode);
    const pending = write();
    const call = await bench.held();
    const preimage = canonicalize({ arguments: args, server: "files", tool: "write_file" });
    assert.deepEqual(call.arguments, args);
    assert.equal(call.context_id, `sha256:${createHash("sha256").update(preimage).digest("hex")}`);

    await bench.vote("approve", call, "alice");
    await bench.vote("reject", call, "bob");
    await assertEmpty();
    await bench.vote("approve", call, "carol");
    const result = await pending;
    assert.ok(!result.isError, textOf(result));
    assert.equal(readFileSync(args.path, "utf8"), CONTENT);

    const { session_id } = call;
    const { commitment_hash, ...rest } = result._meta[COMMITMENT];
    assert.deepEqual(rest, { session_id, mode, outcome: "approve" });
    const verifier = plainHost();
    await bench.connect(verifier, [BIN]);
    const verify = async (commitment_hash) =>
      (await verifier.callTool({ name: "verify", arguments: { session_id, commitment_hash } })).structuredContent;
    assert.equal((await verify(commitment_hash)).outcome, "match");
    assert.equal((await verify(call.context_id)).outcome, "mismatch");
  });

  test(`${mode}: a rejected write never lands`, async (t) => {
    const { bench, write, assertEmpty } = await gatedFolder(t, mode);
    const pending = write();
    const call = await bench.held();
    await bench.vote("approve", call, "alice");
    await bench.vote("reject", call, "bob");
    await bench.vote("reject", call, "carol");
    const result = await pending;
    assert.equal(result.isError, true);
    assert.equal(textOf(result), `POLICY_DENIED: tool call write_file denied by session ${call.session_id}`);
    assert.equal(result._meta?.[COMMITMENT], undefined);
    await assertEmpty();
  });

  test(`${mode}: an expired write never lands, even if approvals follow`, async (t) => {
    const { bench, write, assertEmpty } = await gatedFolder(t, mode, { ttl_ms: 3000 });
    // Starting the runtime is not to use up the TTL.
    await bench.calls("alice");
    const result = await write();
    const [call] = await bench.calls("alice", "--all");
    assert.equal(result.isError, true);
    assert.equal(textOf(result), `SESSION_NOT_OPEN: session ${call.session_id} ended EXPIRED without a commitment`);
    await assert.rejects(bench.vote("approve", call, "alice"), { stderr: /expired/i });
    await assert.rejects(bench.vote("approve", call, "bob"), { stderr: /expired/i });
    await assertEmpty();
  });

  test(`${mode}: a write that the host gives up on never lands`, async (t) => {
    const { bench, write, assertEmpty } = await gatedFolder(t, mode);
    const abort = new AbortController();
    const refused = assert.rejects(write({ signal: abort.signal }), /never mind/);
    const call = await bench.held();
    await bench.vote("approve", call, "alice");
    abort.abort("never mind");
    await refused;
    await until("the session's end", async () => (await bench.calls("bob", "--all"))[0].state === "cancelled");
    await assert.rejects(bench.vote("approve", call, "bob"), { stderr: /cancelled/i });
    await assertEmpty();
  });
}
