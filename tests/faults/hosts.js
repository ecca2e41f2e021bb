// The two ways in. `call` gives the `reply` to come, which fails if it is lost, and a way to `cancel`.

import { setDefaultResultOrder } from "node:dns";

// The gateway's name is localhost, and its relay is not at ::1.
setDefaultResultOrder("ipv4first");

export class StdioHost {
  constructor(gate) {
    this.gate = gate;
  }

  async call(params) {
    const wire = await this.gate.up();
    const reply = wire.request("tools/call", params);
    return { life: this.gate.life, reply, cancel: () => wire.cancel(reply) };
  }
}

export class HttpHost {
  #lastId = 0;
  #session;

  constructor(gateway, url, token) {
    Object.assign(this, { gateway, url, token });
  }

  async call(params) {
    await this.gateway.up();
    const [id, { life }, session] = [++this.#lastId, this.gateway, (this.#session ??= this.#greet())];
    const reply = this.#ask(session, { id, method: "tools/call", params });
    const cancellation = { method: "notifications/cancelled", params: { requestId: id } };
    return { life, reply, cancel: () => this.#ask(session, cancellation).catch(() => {}) };
  }

  async #greet() {
    const params = {
      protocolVersion: "2025-11-25",
      capabilities: {},
      clientInfo: { name: "host", version: "1.0.0" },
    };
    const { headers } = await this.#post({}, { id: 0, method: "initialize", params });
    const session = { "mcp-session-id": headers.get("mcp-session-id") };
    await this.#post(session, { method: "notifications/initialized" });
    return session;
  }

  async #ask(session, message) {
    const forget = (error) => {
      if (this.#session === session) this.#session = undefined;
      throw error;
    };
    const { body } = await this.#post(await session.catch(forget), message).catch((error) =>
      error.status === 404 ? forget(error) : Promise.reject(error),
    );
    const messages = body.split("\n").flatMap((line) => line.match(/^(?:data: ?)?(\{.*)/s)?.[1] ?? []);
    return (
      messages.map((text) => JSON.parse(text)).find(({ id }) => id === message.id) ??
      Promise.reject(new Error("no reply"))
    );
  }

  async #post(session, message) {
    const headers = {
      authorization: `Bearer ${this.token}`,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      ...session,
    };
    const response = await fetch(this.url, {
      method: "POST",
      headers,
      body: JSON.stringify({ jsonrpc: "2.0", ...message }),
    });
    const [{ status }, body] = [response, await response.text()];
    if (!response.ok) throw Object.assign(new Error(`HTTP ${status}: ${body}`), { status });
    return { headers: response.headers, body };
  }
}
