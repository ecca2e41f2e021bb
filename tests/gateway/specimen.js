// A server on the official SDK, with the tools, prompts and resources that the conformance scenarios ask for by name.
// It serves both styles on stdio. With the argument `http` it serves on a free port, which it prints.

import { randomBytes, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import * as sdk from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const STRING = { type: "string" };
const form = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const text = (text) => ({ type: "text", text });
const said = (what) => ({ content: [text(typeof what === "string" ? what : JSON.stringify(what))] });
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "enclosed" } });
const fromUser = (...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) });
const IMAGE = { type: "image", mimeType: "image/png", data: btoa("a picture") };
const AUDIO = { type: "audio", mimeType: "audio/wav", data: btoa("a sound") };

const ANYTHING = sdk.fromJsonSchema({ type: "object" });

const CHOICES = ["tea", "milk"];
const TITLED = CHOICES.map((choice) => ({ const: choice, title: choice.toUpperCase() }));
const ENUMS = {
  untitledSingle: { ...STRING, enum: CHOICES },
  titledSingle: { ...STRING, oneOf: TITLED },
  legacyEnum: { ...STRING, enum: CHOICES, enumNames: TITLED.map(({ title }) => title) },
  untitledMulti: { type: "array", items: { ...STRING, enum: CHOICES } },
  titledMulti: { type: "array", items: { anyOf: TITLED } },
};
const DEFAULTS = {
  name: { ...STRING, default: "John Doe" },
  age: { type: "integer", default: 30 },
  score: { type: "number", default: 95.5 },
  status: { ...STRING, enum: ["active", "inactive", "pending"], default: "active" },
  verified: { type: "boolean", default: true },
};
const RICH_SCHEMA = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { $anchor: "addressDef", ...form({ city: STRING }) } },
  properties: { address: { $ref: "#/$defs/address" }, phone: STRING, email: STRING },
  allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
  if: { required: ["address"] },
  then: { required: ["phone"] },
  else: { required: ["email"] },
  additionalProperties: false,
};

const question = (field, type = "string") => sdk.inputRequired.elicit({ message: `Your ${field}?`, requestedSchema: form({ [field]: { type } }) });
const SAMPLE = sdk.inputRequired.createMessage({ ...fromUser(text("Say something.")), maxTokens: 10 });
const ROOTS = sdk.inputRequired.listRoots();
const states = sdk.createRequestStateCodec({ key: randomBytes(32) });

/** Asks until every request has its answer. */
function asking(inputRequests, finish = said) {
  return (_, { mcpReq: { inputResponses = {} } }) =>
    Object.keys(inputRequests).every((key) => key in inputResponses) ? finish(inputResponses) : sdk.inputRequired({ inputRequests });
}

/** Asks in one round after another, and counts them in a signed state. */
function inRounds(...rounds) {
  return async (_, { mcpReq }) => {
    const done = mcpReq.requestState() ?? 0;
    return done === rounds.length ? said("state-ok") : sdk.inputRequired({ inputRequests: rounds[done], requestState: await states.mint(done + 1) });
  };
}

const eliciting = (properties) => async (_, { mcpReq }) =>
  said(await mcpReq.send({ method: "elicitation/create", params: { message: "Fill this in.", requestedSchema: { type: "object", properties } } }, { relatedRequestId: mcpReq.id }));

async function logging(_, { mcpReq }) {
  for (const step of ["one", "two", "three"]) await mcpReq.log("info", step);
  return said("logged");
}

async function progressing(_, { mcpReq }) {
  for (const progress of [0, 50, 100]) {
    await mcpReq.notify({ method: "notifications/progress", params: { progressToken: mcpReq._meta.progressToken, progress, total: 100 } });
  }
  return said("done");
}

// The SDK does not have the tasks extension, so this is the least of it.
const TASKS = "io.modelcontextprotocol/tasks";
const tasks = new Map();
const hasTasks = ({ mcpReq }) => mcpReq.envelope?.[sdk.CLIENT_CAPABILITIES_META_KEY]?.extensions?.[TASKS];
const completed = (result) => ({ status: "completed", result });
const waitingFor = (...keys) => ({ status: "input_required", inputRequests: Object.fromEntries(keys.map((key) => [key, question(key)])) });

function needTasks(context) {
  if (!hasTasks(context)) throw new sdk.MissingRequiredClientCapabilityError({ requiredCapabilities: { extensions: { [TASKS]: {} } } });
}

/** It is in `state` from the first time that it is asked for. */
function newTask(state) {
  const now = new Date().toISOString();
  const task = { taskId: randomUUID(), status: "working", createdAt: now, lastUpdatedAt: now, ttlMs: 600_000, pollIntervalMs: 50 };
  tasks.set(task.taskId, { ...task, ...state });
  return { resultType: "task", ...task };
}

/** `announce` tells listeners that a list has changed, where this one server cannot reach them. */
function specimen(announce) {
  const changing = { listChanged: true };
  const capabilities = { logging: {}, completions: {}, tools: changing, prompts: changing, resources: { subscribe: true }, extensions: { [TASKS]: {} } };
  const server = new sdk.McpServer({ name: "specimen", version: "1.0.0" }, { capabilities, requestState: { verify: states.verify } });
  const changed = (list) => () => {
    if (announce) announce[`${list.toLowerCase()}sChanged`]();
    else server[`send${list}ListChanged`]();
    return said("changed");
  };
  const runs = new Map();
  const tool = (name, run, schema) => {
    runs.set(name, run);
    server.registerTool(name, { description: name, inputSchema: schema ? sdk.fromJsonSchema(schema) : ANYTHING }, run);
  };
  const tools = {
    simple_text: () => said("plain"),
    image_content: () => ({ content: [IMAGE] }),
    audio_content: () => ({ content: [AUDIO] }),
    embedded_resource: () => ({ content: [embedded("test://enclosed")] }),
    multiple_content_types: () => ({ content: [text("mixed"), IMAGE, embedded("test://enclosed")] }),
    error_handling: () => ({ ...said("it went wrong"), isError: true }),
    tool_with_logging: logging,
    logging_tool: logging,
    tool_with_progress: progressing,
    reconnection: () => said("still here"),
    sampling: async (_, { mcpReq }) => said(await mcpReq.send(SAMPLE)),
    elicitation: eliciting({ username: STRING, email: STRING }),
    elicitation_sep1034_defaults: eliciting(DEFAULTS),
    elicitation_sep1330_enums: eliciting(ENUMS),
    trigger_tool_change: changed("Tool"),
    trigger_prompt_change: changed("Prompt"),
    missing_capability: asking({ sample: SAMPLE }),
    streaming_elicitation: asking({ user_name: question("name") }),
    input_required_result_elicitation: asking({ user_name: question("name") }),
    input_required_result_sampling: asking({ capital_question: SAMPLE }),
    input_required_result_capabilities: asking({ sample: SAMPLE }),
    input_required_result_list_roots: asking({ client_roots: ROOTS }),
    input_required_result_request_state: inRounds({ confirm: question("ok", "boolean") }),
    input_required_result_tampered_state: inRounds({ confirm: question("ok", "boolean") }),
    input_required_result_multiple_inputs: inRounds({ user_name: question("name"), greeting: SAMPLE, client_roots: ROOTS }),
    input_required_result_multi_round: inRounds({ step1: question("name") }, { step2: question("color") }),
  };
  Object.entries(tools).forEach(([name, run]) => tool(`test_${name}`, run));
  tool("json_schema_2020_12_tool", said, RICH_SCHEMA);
  tool("mirrored", said, form({ region: { ...STRING, "x-mcp-header": "Region" } }));

  tool("greet", ({ name }) => said(`Hello, ${name}!`));
  tool("slow_compute", ({ seconds }, context) => (hasTasks(context) ? newTask(seconds > 5 ? {} : completed(said("computed"))) : said("computed")));
  tool("failing_job", (_, context) => (hasTasks(context) ? newTask(completed({ ...said("it went wrong"), isError: true })) : needTasks(context)));
  tool("protocol_error_job", () => newTask({ status: "failed", error: { code: sdk.INTERNAL_ERROR, message: "it broke" } }));
  tool("confirm_delete", () => newTask(waitingFor("confirm")));
  tool("multi_input", () => newTask(waitingFor("name", "confirm")));
  tool("test_tool_with_task", asking({ user_name: question("name") }, (answers) => newTask(completed(said(answers)))));
  // The SDK's own handler would turn a protocol error into a result.
  server.server.setRequestHandler("tools/call", ({ params }, context) => runs.get(params.name)(params.arguments ?? {}, context));

  const onTask = (verb, act) =>
    server.server.setRequestHandler(`tasks/${verb}`, { params: ANYTHING }, ({ taskId }, context) => {
      needTasks(context);
      if (!tasks.has(taskId)) throw new sdk.ProtocolError(sdk.INVALID_PARAMS, "no such task");
      return act(tasks.get(taskId), context.mcpReq) ?? {};
    });
  onTask("get", (task) => task);
  onTask("cancel", (task) => {
    if (["working", "input_required"].includes(task.status)) Object.assign(task, { status: "cancelled", inputRequests: undefined });
  });
  onTask("update", (task, { inputResponses = {} }) => {
    const open = Object.keys(task.inputRequests ?? {}).filter((key) => !(key in inputResponses));
    Object.assign(task, { inputRequests: undefined }, open.length > 0 ? waitingFor(...open) : completed(said(inputResponses)));
  });

  const prompt = (name, properties, run) =>
    server.registerPrompt(`test_${name}`, { description: name, ...(properties && { argsSchema: sdk.fromJsonSchema(form(properties)) }) }, run);
  prompt("simple_prompt", undefined, () => fromUser(text("plain")));
  prompt("prompt_with_arguments", { arg1: STRING, arg2: STRING }, ({ arg1, arg2 }) => fromUser(text(`${arg1} and ${arg2}`)));
  prompt("prompt_with_embedded_resource", { resourceUri: STRING }, ({ resourceUri }) => fromUser(embedded(resourceUri)));
  prompt("prompt_with_image", undefined, () => fromUser(IMAGE));
  prompt("input_required_result_prompt", undefined, (context) => asking({ user_context: question("context") }, () => fromUser(text("answered")))({}, context));

  const resource = (name, place, read) =>
    server.registerResource(name, place, { description: name }, (uri, parts) => ({ contents: [{ uri: uri.href, ...read(parts) }] }));
  resource("text", "test://static-text", () => ({ mimeType: "text/plain", text: "plain" }));
  resource("binary", "test://static-binary", () => ({ mimeType: IMAGE.mimeType, blob: IMAGE.data }));
  resource("template", new sdk.ResourceTemplate("test://template/{id}/data", {}), ({ id }) => ({ mimeType: "text/plain", text: `data of ${id}` }));
  server.server.setRequestHandler("resources/subscribe", () => ({}));
  server.server.setRequestHandler("resources/unsubscribe", () => ({}));
  server.server.setRequestHandler("completion/complete", ({ params }) => ({ completion: { values: [`${params.argument.value}s`] } }));
  return server;
}

function serveHttp() {
  const stateless = sdk.createMcpHandler(() => specimen(stateless.notify), { legacy: "reject" });
  const sessions = new Map();

  async function inSession(request) {
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
    const transport = new sdk.WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
      onsessionclosed: (id) => sessions.delete(id),
    });
    await specimen().connect(transport);
    return transport.handleRequest(request);
  }

  const answer = async (request) =>
    sdk.hostHeaderValidationResponse(request, sdk.localhostAllowedHostnames()) ??
    sdk.originValidationResponse(request, sdk.localhostAllowedOrigins()) ??
    ((await sdk.isLegacyRequest(request)) ? inSession(request) : stateless.fetch(request));

  const listener = createServer(async (incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const gone = new AbortController();
    outgoing.on("close", () => gone.abort());
    const body = method === "POST" ? Readable.toWeb(incoming) : null;
    const response = await answer(new Request(`http://127.0.0.1${url}`, { method, headers, body, duplex: "half", signal: gone.signal }));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
    // A client may close a stream whenever it likes.
    await pipeline(response.body ? Readable.fromWeb(response.body) : [], outgoing).catch(() => {});
  });
  listener.listen(0, "127.0.0.1", () => console.log(listener.address().port));
}

if (process.argv[2] === "http") serveHttp();
else serveStdio(() => specimen());
