// An authorization server on the official SDK's router. Each refresh token works once.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { InvalidGrantError, ServerError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import express from "express";
import { answer, serve } from "./bank.js";

export class Authority {
  clients = new Map();
  /** Each with its scopes. */
  accessTokens = new Map();
  refreshTokens = new Map();
  /** What was asked, in order. */
  journal = [];
  lifeSeconds = 3600;
  isBroken = false;
  /** Time for another gate to try the same refresh token. */
  delay = () => sleep(200);
  #codes = new Map();

  static async open(test, ...banks) {
    const [authority, app] = [new Authority(), express()];
    authority.origin = (await serve(test, app)).origin;
    const unlimited = Object.fromEntries(["authorization", "token", "clientRegistration", "revocation"].map((it) => [`${it}Options`, { rateLimit: false }]));
    app.use(mcpAuthRouter({ provider: authority, issuerUrl: new URL(authority.origin), ...unlimited }));
    banks.forEach((bank) => authority.guard(bank));
    return authority;
  }

  /** `pay` needs the scope `write`. */
  guard(bank) {
    const place = "/.well-known/oauth-protected-resource/mcp";
    const refuse = (response, status, words) =>
      answer(response, status, { error: `You sent ${response.req.headers.authorization}` }, { "www-authenticate": `Bearer ${words}, resource_metadata="${bank.http.origin}${place}"` });
    bank.intercept = ({ url, headers, message, response }) => {
      if (url === place) return answer(response, 200, { resource: bank.url, authorization_servers: [this.origin] });
      const scopes = this.accessTokens.get(headers.authorization?.slice("Bearer ".length));
      if (!scopes) return refuse(response, 401, 'scope="read"');
      return message?.params?.name === "pay" && !scopes.includes("write") && refuse(response, 403, 'error="insufficient_scope", scope="write"');
    };
  }

  count(kind) {
    return this.journal.filter((entry) => entry.kind === kind).length;
  }

  get clientsStore() {
    return { getClient: (id) => this.clients.get(id), registerClient: (client) => (this.clients.set(client.client_id, client), client) };
  }

  async authorize(_, params, response) {
    const code = randomUUID();
    this.#codes.set(code, params);
    this.journal.push({ kind: "authorize", scopes: params.scopes, resource: params.resource.href });
    response.redirect(`${params.redirectUri}?${new URLSearchParams({ code, state: params.state })}`);
  }

  async challengeForAuthorizationCode(_, code) {
    return this.#codes.get(code).codeChallenge;
  }

  async exchangeAuthorizationCode(_, code) {
    return this.#issue(this.#codes.get(code).scopes);
  }

  async exchangeRefreshToken(_, token, __, resource) {
    if (this.isBroken) throw new ServerError(`It cannot look up ${token}`);
    const scopes = this.refreshTokens.get(token);
    this.journal.push({ kind: scopes ? "refresh" : "reuse", resource: resource.href });
    if (!this.refreshTokens.delete(token)) throw new InvalidGrantError(`It knows no ${token}`);
    await this.delay();
    return this.#issue(scopes);
  }

  async revokeToken(_, { token }) {
    this.accessTokens.delete(token);
    this.refreshTokens.delete(token);
  }

  #issue(scopes) {
    const [access_token, refresh_token] = [1, 2].map(() => `hush-${randomUUID()}`);
    this.accessTokens.set(access_token, scopes);
    this.refreshTokens.set(refresh_token, scopes);
    return { access_token, refresh_token, token_type: "Bearer", expires_in: this.lifeSeconds, scope: scopes.join(" ") };
  }
}
