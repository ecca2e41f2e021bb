-- The two roles of postgres.json. No pattern can tell whether SQL writes, so the database decides.
-- Run it as a superuser in the agents' database, with psql 15 or later:
--
--   READER_PASSWORD=... WRITER_PASSWORD=... psql --dbname shop --file postgres.sql
--
-- Then, on the gateway's machine:
--
--   npm install --global mcp-postgres-server@0.3.1
--   READER_URL=postgres://agent_reader:...@db/shop WRITER_URL=postgres://agent_writer:...@db/shop \
--     macp-mcp serve --policy postgres.json

\set ON_ERROR_STOP on
\getenv reader_password READER_PASSWORD
\getenv writer_password WRITER_PASSWORD

BEGIN;

CREATE ROLE agent_reader LOGIN PASSWORD :'reader_password';
CREATE ROLE agent_writer LOGIN PASSWORD :'writer_password';
GRANT CONNECT ON DATABASE :"DBNAME" TO agent_reader, agent_writer;
GRANT USAGE ON SCHEMA public TO agent_reader, agent_writer;

-- These cover the tables that exist now.
GRANT SELECT ON ALL TABLES IN SCHEMA public TO agent_reader;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO agent_writer;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO agent_writer;

-- A session can turn this off. It is the missing privileges that stop a write.
ALTER ROLE agent_reader SET default_transaction_read_only = on;

-- Every role has these ways to write, through PUBLIC. Grant them back to your own roles that need them.
-- A SECURITY DEFINER routine writes with its owner's privileges, so revoke each new one as well.
REVOKE CREATE ON SCHEMA public FROM PUBLIC;
REVOKE TEMPORARY ON DATABASE :"DBNAME" FROM PUBLIC;
REVOKE EXECUTE ON FUNCTION lo_creat, lo_create, lo_from_bytea FROM PUBLIC;
SELECT format('REVOKE EXECUTE ON ROUTINE %s FROM PUBLIC', oid::regprocedure) FROM pg_proc WHERE prosecdef \gexec

-- Any role may still change its own password and settings. The reader's MCP server stops that, by
-- running each statement in a read-only transaction that it rolls back. A standby would stop it too.

COMMIT;
