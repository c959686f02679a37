// A scratch PostgreSQL cluster, and a fenced insert into it.
import fs from "node:fs";
import path from "node:path";

import { familyCpuUs } from "../cpu.js";
import { checkStored, p99, text } from "../figures.js";
import { freePort, HOST, output, start, until } from "../processes.js";

const SETTINGS = [
  "fsync=on",
  "synchronous_commit=on",
  "shared_buffers=1GB",
  "max_wal_size=8GB",
  "checkpoint_timeout=30min",
  "max_connections=200",
];

const bin = (name) => path.join(output("pg_config", ["--bindir"]), name);

export const cluster = () =>
  `${output("pg_config", ["--version"]).split(" (")[0]} with \`${SETTINGS.join(" ")}\``;

export const settings = () =>
  `postgres: ${cluster()}. \`pgbench\` runs one prepared statement that counts the version if the ` +
  "epoch matches, and inserts. Each client has its own run, so none waits for a row lock.";

export async function startPostgres(dir) {
  const data = path.join(dir, "pg");
  fs.mkdirSync(data);
  let user = {};
  if (process.getuid() === 0) {
    const [uid, gid] = ["-u", "-g"].map((flag) => Number(output("id", [flag, "postgres"])));
    fs.chownSync(data, uid, gid);
    user = { uid, gid };
  }
  const layout = ["-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "--locale=C"];
  output(bin("initdb"), [...layout, "--no-sync"], { cwd: dir, ...user });
  output("sync", ["--file-system", dir]);
  const port = await freePort();
  const args = ["-D", data, "-h", HOST, "-p", port, "-k", "", ...SETTINGS.map((x) => `--${x}`)];
  const { pid } = start(dir, bin("postgres"), args, { ...user, stopSignal: "SIGQUIT" });
  const url = `postgresql://bench@${HOST}:${port}/postgres`;
  const sql = (query) => output(bin("psql"), ["-XAtc", query, url]);
  await until("PostgreSQL", () => sql("SELECT 1"));
  return { url, sql, cpuUs: () => familyCpuUs(pid) };
}

/** A server that has run for a while overwrites old WAL files, and does not stop to make new ones. */
export function warmWal({ sql }) {
  // A switch does nothing unless something was written since the last.
  sql("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal() FROM generate_series(1, 16)");
  sql("CHECKPOINT");
}

export async function appender(dir, clients) {
  const database = await startPostgres(dir);
  const { url, sql } = database;
  sql(`CREATE TABLE runs (id int PRIMARY KEY, epoch int, version bigint) WITH (fillfactor = 10);
    CREATE TABLE events (run int, version bigint, body text, PRIMARY KEY (run, version));
    INSERT INTO runs SELECT i, 1, 0 FROM generate_series(0, 63) i`);
  warmWal(database);
  const script = path.join(dir, "append.sql");
  fs.writeFileSync(
    script,
    `WITH run AS (UPDATE runs SET version = version + 1
       WHERE id = :client_id AND epoch = 1 RETURNING id, version)
     INSERT INTO events SELECT id, version, '${text()}' FROM run;`,
  );
  let counted = 0;
  return {
    database,
    counted: () => counted,
    // pgbench exits 2 after an error. A fenced statement is none, but check() would miss its row.
    load(seconds) {
      const logs = fs.mkdtempSync(path.join(dir, "pgbench-"));
      const args = ["-n", "-M", "prepared", "-f", script, "-c", clients, "-T", seconds, "--log"];
      const said = output(bin("pgbench"), [...args, url], { cwd: logs });
      const count = Number(said.match(/actually processed: (\d+)/)[1]);
      if (count === 0)
        throw new Error(`pgbench spent all ${seconds} s connecting: the machine is too busy`);
      counted += count;
      const log = fs.readFileSync(path.join(logs, fs.readdirSync(logs)[0]), "utf8");
      const times = log
        .trim()
        .split("\n")
        .map((line) => line.split(" ")[2] / 1000);
      return { perSecond: Number(said.match(/tps = ([\d.]+)/)[1]), p99Ms: p99(times) };
    },
    check: () =>
      checkStored(Number(sql("SELECT count(*) FROM events")), counted, counted + 2 * clients),
  };
}
