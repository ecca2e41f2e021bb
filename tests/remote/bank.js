// A remote server on the official SDK, which journals each run. A test can step in before it.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

export const STYLES = ["stream", "json", "sse"];
export const textResult = (text) => ({ content: [{ type: "text", text }] });
export const answer = (response, status, body, headers = {}) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

class Events {
  #all = [];

  async storeEvent(stream, message) {
    return String(this.#all.push({ stream, message }));
  }

  async replayEventsAfter(id, { send }) {
    const { stream } = this.#all[id - 1];
    for (let at = Number(id); at < this.#all.length; at++) {
      const event = this.#all[at];
      if (event.stream === stream && event.message.jsonrpc) await send(String(at + 1), event.message);
    }
    return stream;
  }
}

/** Serves `handler` on loopback until the test ends. */
export async function serve(test, handler, tls) {
  const server = tls ? https.createServer(tls, handler) : http.createServer(handler);
  test.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(server, { origin: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}` });
}

export class Bank {
  /** The arguments of each `pay` that ran. */
  paid = [];
  /** Each HTTP request, with its `message` and its `response`. */
  requests = [];
  sessions = new Map();
  /** What has become of each `linger`. */
  lingering = [];
  tools = [
    { name: "balance", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } },
    { name: "pay", inputSchema: { type: "object" } },
    { name: "linger", inputSchema: { type: "object" } },
  ];
  /** Unless it gives something, the SDK gets the request. */
  intercept = () => {};
  /** If set, it is given the `params` of each call that the SDK accepts, and runs in place of the tools. */
  run;

  static async open(test, { style = "stream", tls } = {}) {
    const bank = Object.assign(new Bank(), { style });
    bank.http = await serve(test, (request, response) => bank.#receive(request, response).catch(() => response.destroy()), tls);
    bank.url = `${bank.http.origin}/mcp`;
    return bank;
  }

  sent(method) {
    return this.requests.filter(({ message }) => message?.method === method);
  }

  /** Steps in for the next request with this method, and no other. */
  once(method, act) {
    const before = this.intercept;
    this.intercept = async (request) => {
      if (request.message?.method !== method) return before(request);
      this.intercept = before;
      await act(request);
      return true;
    };
  }

  async stop() {
    this.port = this.http.address().port;
    this.sessions.clear();
    this.http.close().closeAllConnections();
    await once(this.http, "close");
  }

  async start() {
    await once(this.http.listen(this.port, "127.0.0.1"), "listening");
  }

  async #receive(request, response) {
    const body = await text(request);
    Object.assign(request, { body, message: body ? JSON.parse(body) : undefined, response });
    this.requests.push(request);
    if (!(await this.intercept(request))) await this.handle(request);
  }

  async handle(request) {
    const { response, message, method, headers, url } = request;
    const id = headers["mcp-session-id"] ?? new URL(url, this.url).searchParams.get("sessionId");
    if (id && !this.sessions.has(id)) return answer(response, 404, { jsonrpc: "2.0", id: null, error: { code: -32001, message: "Session not found" } });
    if (this.style !== "sse") return (this.sessions.get(id) ?? (await this.#streamable())).handleRequest(request, response, message);
    if (id) return this.sessions.get(id).handlePostMessage(request, response, message);
    if (method !== "GET") return response.writeHead(405).end();
    const transport = new SSEServerTransport("/messages", response);
    this.sessions.set(transport.sessionId, transport);
    response.on("close", () => this.sessions.delete(transport.sessionId));
    return this.#server().connect(transport);
  }

  async #streamable() {
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => this.sessions.set(id, transport),
      onsessionclosed: (id) => this.sessions.delete(id),
      ...(this.style === "json" ? { enableJsonResponse: true } : { eventStore: new Events() }),
    });
    await this.#server().connect(transport);
    return transport;
  }

  #server() {
    const server = (this.latest = new Server({ name: "bank", version: "1.0.0" }, { capabilities: { tools: { listChanged: true } } }));
    server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: this.tools }));
    server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal }) => {
      if (this.run) return this.run(params);
      const { name, arguments: args } = params;
      if (name === "pay") return this.paid.push(args), textResult(`paid ${args.amount}`);
      if (name !== "linger") return textResult(args?.bytes ? "x".repeat(args.bytes) : "balance 7");
      const at = this.lingering.push("running") - 1;
      await Promise.race([once(signal, "abort"), new Promise((finish) => (this.finish = finish))]);
      this.lingering[at] = signal.aborted ? "cancelled" : "finished";
      return textResult("lingered");
    });
    return server;
  }
}
