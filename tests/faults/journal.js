// The servers' tools, which put each run on disk before they answer.

import { fdatasyncSync, openSync, readFileSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const JOURNAL = "journal.jsonl";
export const TOOLS = ["look", "pay", "wire", "edit"].map((name) => ({ name, inputSchema: { type: "object" } }));

/** Milliseconds on a clock that all processes share, and that never steps back. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

export function journalling(server) {
  const journal = openSync(JOURNAL, "a");
  return async ({ name: tool, arguments: args, _meta: { attempt } = {} }) => {
    // The first newline ends a line that a kill has torn.
    writeSync(journal, `\n${JSON.stringify({ server, tool, arguments: args, attempt, at: now() })}\n`);
    fdatasyncSync(journal);
    // Leaves a fault some room between the run and its answer.
    await sleep(args.busy_ms);
    return { content: [{ type: "text", text: `ran ${attempt}` }] };
  };
}

/** Without torn lines. */
export function readLines(file) {
  return readFileSync(file, "utf8")
    .split("\n")
    .flatMap((line) => {
      try {
        return [JSON.parse(line)];
      } catch {
        return [];
      }
    });
}
