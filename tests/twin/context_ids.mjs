// Answers each `[server, tool, text]` line as a JavaScript gate would: with JSON.parse and canonicalize.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import process from "node:process";
import { URL } from "node:url";

import canonicalize from "canonicalize";

const refusals = JSON.parse(readFileSync(new URL("../../contract/gate/refusals.json", import.meta.url), "utf8"));

function hasUnsafeInteger(value) {
  if (typeof value === "number") return Number.isInteger(value) && !Number.isSafeInteger(value);
  return typeof value === "object" && value !== null && Object.values(value).some(hasUnsafeInteger);
}

function answer([server, tool, text]) {
  try {
    const parsed = JSON.parse(text) ?? {};
    if (typeof parsed !== "object" || Array.isArray(parsed)) return "invalid";
    if (hasUnsafeInteger(parsed)) return refusals.unsafe_integer.replace("{tool}", tool);
    const preimage = canonicalize({ arguments: parsed, server, tool });
    return `sha256:${createHash("sha256").update(preimage).digest("hex")}`;
  } catch {
    return "invalid";
  }
}

const lines = readFileSync(0, "utf8").split("\n").filter(Boolean);
process.stdout.write(JSON.stringify(lines.map((line) => answer(JSON.parse(line)))));
