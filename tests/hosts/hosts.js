// What differs between the hosts: their files, their command lines, and the API of their models.
// Each file has the server `files` with `move_file` switched off. Only the entry's own PATH finds that server.
// `remote` gives what can stand in place of the `program` in that entry.

import { fileURLToPath } from "node:url";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const SERVERS = here("../node_modules/.bin");
const quote = JSON.stringify;

export const codex = {
  name: "Codex",
  client: "codex-mcp-client",
  file: ".codex/config.toml",
  config: ({ url, project, path }) => `# My settings
model = "scripted"
model_provider = "local"

[model_providers.local]
name = "Local"
base_url = "${url}"
wire_api = "responses"
env_key = "MODEL_KEY"

[analytics]
enabled = false

[features]
plugins = false

# The project's notes
[mcp_servers.files]
command = "mcp-server-filesystem"
args = [${quote(project)}]
env = { PATH = ${quote(`${SERVERS}:${path}`)} }
env_vars = ["DBUS_SESSION_BUS_ADDRESS"] # or the gate would look for the real desktop
disabled_tools = ["move_file"]
required = true # or the first turn lacks its tools
startup_timeout_sec = 240
`,
  remote: (url) => `url = ${quote(url)}\nbearer_token_env_var = "BANK_KEY"\nhttp_headers = { X-Team = "blue" }\n`,
  program: /command = [^]*real desktop\n/,
  added: [/default_tools_approval_mode = "approve"/, /tool_timeout_sec = \d+/],
  command: [here("node_modules/.bin/codex"), "exec", "--skip-git-repo-check", "Keep my notes."],
  consent: ["-c", 'mcp_servers.files.default_tools_approval_mode="approve"'],
  env: () => ({ MODEL_KEY: "dummy" }),

  isTurn: (url) => url === "/responses",
  read: ({ tools, input }) => ({
    offered: tools.find((tool) => tool.name === "mcp__files")?.tools.map((tool) => tool.name) ?? [],
    results: input
      .filter((item) => item.type === "function_call_output")
      .map(({ output }) => (typeof output === "string" ? output : output.map((part) => part.text).join("\n"))),
  }),
  reply(id, call) {
    const item = call
      ? { type: "function_call", call_id: id, namespace: "mcp__files", name: call.tool, arguments: quote(call.args) }
      : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] };
    return [
      { type: "response.created", response: { id } },
      { type: "response.output_item.done", item },
      { type: "response.completed", response: { id } },
    ];
  },
};

export const gemini = {
  name: "Gemini CLI",
  client: "gemini-cli-mcp-client",
  file: ".gemini/settings.json",
  config: ({ project }) => `{
  // My settings
  "security": { "auth": { "selectedType": "gemini-api-key" } },
  "privacy": { "usageStatisticsEnabled": false },
  "mcpServers": {
    /* The project's notes */
    "files": {
      "command": "mcp-server-filesystem",
      "args": [${quote(project)}],
      "env": { "PATH": ${quote(`${SERVERS}:$PATH`)} },
      "excludeTools": ["move_file"]
    }
  }
}
`,
  remote: (url) => `"httpUrl": ${quote(url)}, "headers": { "Authorization": "Bearer $BANK_KEY", "X-Team": "blue" },\n`,
  program: /"command": [^]*PATH" },\n/,
  added: [/"trust": true/, /"timeout": \d+/],
  command: [here("node_modules/.bin/gemini"), "--skip-trust", "-m", "gemini-2.5-pro", "-p", "Keep my notes."],
  consent: ["--allowed-mcp-server-names", "files"],
  env: (url) => ({ GEMINI_API_KEY: "dummy", GOOGLE_GEMINI_BASE_URL: url }),

  isTurn: (url) => url.includes(":streamGenerateContent"),
  read: ({ tools, contents }) => ({
    offered: tools.flatMap((tool) => tool.functionDeclarations).flatMap(({ name }) => name.match(/(?<=^mcp_files_).*/) ?? []),
    results: contents
      .flatMap((content) => content.parts)
      .flatMap((part) => part.functionResponse?.response ?? [])
      .map(({ output, error }) => output ?? error),
  }),
  reply(id, call) {
    const part = call ? { functionCall: { id, name: `mcp_files_${call.tool}`, args: call.args } } : { text: "Done." };
    return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
  },
};
