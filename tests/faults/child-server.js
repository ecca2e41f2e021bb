// A stdio server. It loads no SDK, since it is started again after most kills.

import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { journalling, TOOLS } from "./journal.js";

const serverInfo = { name: "child", version: "1.0.0" };
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo }),
  "tools/list": () => ({ tools: TOOLS }),
  "tools/call": journalling("child"),
};

writeFileSync("child.pid", String(process.pid));
// It still runs what a killed gate had sent it.
process.stdout.on("error", () => {});
createInterface(process.stdin).on("line", async (line) => {
  if (process.stdin.readableEnded) return;
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  process.stdout.write(
    `${JSON.stringify({ jsonrpc: "2.0", id, result: (await methods[method]?.(params)) ?? {} })}\n`,
  );
});
