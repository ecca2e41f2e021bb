// What the official conformance suite takes for a client: a gate, its host, and the person who logs in.
// The host knows nothing of HTTP or OAuth, so all that the suite judges there is the gate's.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BIN } from "../peers/bench.js";
import { logIn, MODERN, Wire } from "./wire.js";

const MAX_LOGINS = 3;
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const folder = mkdtempSync(join(tmpdir(), "macp-"));
process.on("exit", () => rmSync(folder, { recursive: true }));

const oauth = context.client_id
  ? { client_id: context.client_id, issuer: context.issuer, client_secret_env: context.client_secret && "SECRET" }
  : { client_metadata_url: "https://conformance-test.local/client-metadata.json" };
if (scenario.includes("client-credentials")) oauth.grant = "client_credentials";
if (context.private_key_pem) writeFileSync((oauth.client_key_file = join(folder, "key.pem")), context.private_key_pem);
const policy = join(folder, "gate.json");
writeFileSync(policy, JSON.stringify({ version: 2, default: "allow", servers: { it: { url: process.argv.at(-1), oauth } }, rules: [] }));

const env = { MACP_MCP_HOME: join(folder, "home"), SECRET: context.client_secret };
const capabilities = { elicitation: { form: {} }, sampling: {}, roots: {} };
const host = new Wire([BIN, "gate", "--policy", policy], env, { version: process.env.MCP_CONFORMANCE_PROTOCOL_VERSION, capabilities });
host.onRequest = (_, { requestedSchema }) => ({
  action: "accept",
  content: Object.fromEntries(Object.entries(requestedSchema.properties).map(([name, field]) => [name, field.default])),
});

let logins = 0;
/** Does as the gate says, and asks again. */
async function withLogins(ask) {
  const reply = await ask();
  if (!JSON.stringify(reply).includes("macp-mcp login") || ++logins > MAX_LOGINS) return reply;
  const { code, output } = await logIn(["it", "--policy", policy], env);
  if (code !== 0) throw new Error(output);
  return reply.result?.protocolVersion ? reply : withLogins(ask);
}

async function ask(method, params) {
  const { result, error } = await withLogins(() => host.request(method, params));
  if (error || result.isError) throw new Error(`${method}: ${JSON.stringify(error ?? result)}`);
  return result;
}

async function call(params, between) {
  const { resultType, inputRequests, requestState } = await ask("tools/call", params);
  if (resultType !== "input_required") return;
  await ask("tools/call", between);
  const inputResponses = Object.fromEntries(Object.keys(inputRequests).map((key) => [key, { action: "accept", content: { confirmed: true } }]));
  await ask("tools/call", { ...params, inputResponses, requestState });
}

try {
  const { error } = await withLogins(() => host.greet());
  if (error?.data?.supported?.includes(MODERN)) await host.greet();
  const { tools = [] } = await ask("tools/list");
  const args = { add_numbers: { a: 2, b: 3 }, valid_tool: { region: "eu" }, json_schema_echo: { schema: tools[0]?.inputSchema } };
  const isListOnly = scenario === "json-schema-ref-no-deref";
  const calls = context.toolCalls ?? tools.map(({ name }) => ({ name, arguments: args[name] ?? {} }));
  for (const params of isListOnly ? [] : calls) await call(params, { name: "test_mrtr_unrelated", arguments: {} });
  if (scenario === "http-standard-headers") {
    await ask("resources/read", { uri: (await ask("resources/list")).resources[0].uri });
    await ask("prompts/get", { name: (await ask("prompts/list")).prompts[0].name });
  }
} finally {
  await host.close();
  process.stderr.write(host.stderr);
}
