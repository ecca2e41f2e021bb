// A PostgreSQL of the test's own, which listens only on a socket in its folder.

import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { until } from "../peers/bench.js";

const DEBIAN = "/usr/lib/postgresql";
const run = promisify(execFile);

function program(name) {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  const folders = [...versions.map((version) => join(DEBIAN, version, "bin")), ...process.env.PATH.split(delimiter)];
  const folder = folders.find((it) => existsSync(join(it, "initdb")));
  if (!folder) throw new Error("install Debian's postgresql, or put initdb on PATH");
  return join(folder, name);
}

/** PostgreSQL refuses to run as root. */
function owner() {
  const id = (flag) => Number(execFileSync("id", [flag, "postgres"]));
  return process.getuid() === 0 ? { uid: id("-u"), gid: id("-g") } : { uid: process.getuid(), gid: process.getgid() };
}

export class Postgres {
  #folder = mkdtempSync(join(tmpdir(), "macp-pg-"));
  #process;
  #ended;

  async start() {
    const [data, options] = [join(this.#folder, "data"), { ...owner(), cwd: this.#folder, env: {} }];
    chownSync(this.#folder, options.uid, options.gid);
    await run(program("initdb"), ["--pgdata", data, "--username", "postgres", "--auth", "trust", "--no-sync", "--no-locale", "--encoding", "UTF8"], options);
    writeFileSync(join(data, "pg_hba.conf"), "local all postgres trust\nlocal all all scram-sha-256\n");
    const settings = ["-D", data, "-k", this.#folder, "-c", "listen_addresses=", "-c", "fsync=off"];
    this.#process = spawn(program("postgres"), settings, { ...options, stdio: "ignore" });
    this.#ended = once(this.#process, "exit");
    await until("PostgreSQL", () => this.psql(["--command", "SELECT 1"]).catch(() => false));
  }

  async stop() {
    this.#process?.kill("SIGINT");
    await this.#ended;
    rmSync(this.#folder, { recursive: true });
  }

  url(role, password) {
    return `postgres://${role}:${password}@${encodeURIComponent(this.#folder)}/postgres`;
  }

  /** As the superuser, unless `env` names another. */
  async psql(args, env = {}) {
    const quiet = ["--no-psqlrc", "--no-password", "--tuples-only", "--no-align", "--dbname", "postgres"];
    return (await run(program("psql"), [...quiet, ...args], { env: { PGHOST: this.#folder, PGUSER: "postgres", ...env } })).stdout.trim();
  }
}
