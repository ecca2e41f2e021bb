// examples/postgres.json and postgres.sql, with a real PostgreSQL behind the published mcp-postgres-server.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, readdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { COMMITMENT, textOf } from "../peers/bench.js";
import { Gateway } from "./gateway.js";
import { Postgres } from "./postgres.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const example = () => JSON.parse(readFileSync(here("../../examples/postgres.json"), "utf8"));

const PASSWORDS = { READER_PASSWORD: randomUUID(), WRITER_PASSWORD: randomUUID() };
const SHOP = `
  CREATE TABLE orders (id serial PRIMARY KEY, item text NOT NULL);
  INSERT INTO orders (item) VALUES ('kettle'), ('lamp');
  CREATE FUNCTION clear_orders() RETURNS void LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM orders'`;
/** All that the writes below could change. */
const STATE = `SELECT (SELECT json_agg(orders ORDER BY id) FROM orders), (SELECT last_value FROM orders_id_seq),
  (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_largeobject_metadata)`;

const WRITES = [
  "INSERT INTO orders (item) VALUES ('sofa')",
  "/* SELECT */ uPdAtE orders SET item = 'sofa'",
  "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
  "EXPLAIN ANALYZE DELETE FROM orders",
  "DO $$ BEGIN EXECUTE 'DEL' || 'ETE FROM orders'; END $$",
  "SELECT clear_orders()",
  "SELECT nextval('orders_id_seq')",
  "SELECT lo_from_bytea(0, 'sofa')",
  "SELECT * INTO copied FROM orders",
  "CREATE TEMPORARY TABLE scratch (id int)",
  "TRUNCATE orders",
  "DROP TABLE orders",
  "SET ROLE agent_writer",
];
const SEVERAL = [
  "SELECT 1; DELETE FROM orders",
  "COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
  "SET default_transaction_read_only=off; COMMIT; DELETE FROM orders",
];
const UNLOCK = "SET default_transaction_read_only=off";

const database = new Postgres();
const select = (sql) => database.psql(["--command", sql]);
before(async () => {
  await database.start();
  await select(SHOP);
  await database.psql(["--file", here("../../examples/postgres.sql")], PASSWORDS);
});
after(() => database.stop());

/** A gateway with the connection strings, and an agent with only a token. */
async function open(t, policy, writerPassword = PASSWORDS.WRITER_PASSWORD) {
  const env = {
    PATH: [here("../node_modules/.bin"), process.env.PATH].join(delimiter),
    READER_URL: database.url("agent_reader", PASSWORDS.READER_PASSWORD),
    WRITER_URL: database.url("agent_writer", writerPassword),
  };
  const gateway = await Gateway.open(t, { policy, env });
  await gateway.token("alice", "approver");
  const headers = { authorization: `Bearer ${await gateway.token("analyst", "agent")}` };
  const client = new Client({ name: "test-host", version: "0" });
  const transcript = await gateway.bench.connect(client, new StreamableHTTPClientTransport(new URL(gateway.url), { requestInit: { headers } }));
  const call = (name, sql) => client.callTool({ name, arguments: { sql } });

  /** Stops the gateway, so that its log is whole. `sql` shows that the right places were searched. */
  async function assertNoPasswordBeside(sql) {
    await client.close();
    await gateway.stop();
    const entries = readdirSync(gateway.bench.path("home"), { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
    const read = (files) => files.map((it) => readFileSync(join(it.parentPath, it.name), "utf8")).join("\n");
    const places = { replies: JSON.stringify(transcript), audit: read(entries.filter((it) => it.parentPath.includes("audit"))) };
    for (const [place, text] of Object.entries(places)) assert.ok(text.includes(sql), `${place} should have the call`);
    for (const [place, text] of Object.entries({ ...places, data: read(entries), stderr: gateway.log })) {
      for (const password of [...Object.values(PASSWORDS), writerPassword]) assert.ok(!text.includes(password), `a password is in ${place}`);
    }
  }
  return { gateway, client, call, assertNoPasswordBeside };
}

function assertFailed(result, why, sql) {
  assert.equal(result.isError, true, sql);
  assert.match(textOf(result), why, sql);
}

test("reads run at once, and no spelling of a write gets through the read connection", async (t) => {
  const { gateway, client, call, assertNoPasswordBeside } = await open(t, example());
  const state = await select(STATE);
  const names = (await client.listTools()).tools.map(({ name }) => name);
  assert.ok(names.includes("read_query") && names.includes("write_execute"), `${names}`);
  const read = await call("read_query", "SELECT current_user, item FROM orders WHERE id = 1");
  assert.deepEqual(JSON.parse(textOf(read)).rows, [{ current_user: "agent_reader", item: "kettle" }]);

  assert.ok(!(await call("read_query", UNLOCK)).isError);
  for (const sql of [...WRITES, "ALTER ROLE agent_reader PASSWORD 'sofa'"]) {
    assertFailed(await call("read_query", sql), /read-only transaction|permission denied/, sql);
  }
  for (const sql of SEVERAL) assertFailed(await call("read_query", sql), /multiple commands/, sql);
  assertFailed(await call("read_execute", WRITES[0]), /read-only/);
  // The writer's `query` would run a write, whatever its name says.
  assertFailed(await call("write_query", WRITES[0]), /policy/);
  for (const sql of ["SELECT rolpassword FROM pg_authid", "SELECT pg_read_file('pg_hba.conf')"]) {
    assertFailed(await call("read_query", sql), /permission denied/, sql);
  }

  assert.equal(await select(STATE), state);
  assert.deepEqual(await gateway.calls("alice", "--all"), []);
  await assertNoPasswordBeside("TRUNCATE orders");
});

test("the role alone stops those writes, with the server's own guard off", async (t) => {
  const policy = example();
  policy.servers.reader.env = { PG_ALLOW_WRITE: "true" };
  const { call } = await open(t, policy);
  const state = await select(STATE);
  await call("read_query", UNLOCK);
  assert.deepEqual(JSON.parse(textOf(await call("read_query", "SHOW transaction_read_only"))).rows, [{ transaction_read_only: "off" }]);
  for (const sql of WRITES) assertFailed(await call("read_execute", sql), /permission denied|must be owner/, sql);

  // This server sends one statement at a time, and psql sends them together.
  const reader = { PGUSER: "agent_reader", PGPASSWORD: PASSWORDS.READER_PASSWORD };
  for (const sql of SEVERAL) await assert.rejects(database.psql(["--command", UNLOCK, "--command", sql], reader), /permission denied for table orders/);
  assert.equal(await select(STATE), state);
});

test("a write waits, runs once when it is approved, and not when it is rejected", async (t) => {
  const { gateway, call, assertNoPasswordBeside } = await open(t, example());
  const sql = "INSERT INTO orders (item) VALUES ('chair')";
  const chairs = () => select("SELECT count(*) FROM orders WHERE item = 'chair'");

  const pending = call("write_execute", sql);
  const held = await gateway.held();
  assert.deepEqual([held.server, held.tool, held.arguments], ["writer", "execute", { sql }]);
  assert.equal(await chairs(), "0");
  await gateway.vote("approve", held);
  assert.ok((await pending)._meta[COMMITMENT]);
  assert.deepEqual(JSON.parse(textOf(await pending)), { rowCount: 1, command: "INSERT" });
  assert.equal(await chairs(), "1");

  assertFailed(await gateway.decided("reject", call("write_execute", sql)), /alice rejected/);
  assert.match(textOf(await call("read_query", "SELECT item FROM orders")), /chair/);
  await assertNoPasswordBeside(sql);
  assert.equal(await chairs(), "1");
});

test("a connection that is refused gives no password away", async (t) => {
  const { gateway, call, assertNoPasswordBeside } = await open(t, example(), randomUUID());
  assertFailed(await gateway.decided("approve", call("write_execute", "DELETE FROM orders")), /password authentication failed/);
  await assertNoPasswordBeside("DELETE FROM orders");
});
