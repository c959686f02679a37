// One face for both guards: `once` adds a row to `effects` in a transaction that always commits.
import Database from "libsql";
import { PostgresGuard, SqliteGuard } from "oncelog";

const CREATE = "CREATE TABLE IF NOT EXISTS effects (n INTEGER)";
const INSERT = "INSERT INTO effects VALUES (1)";
const COUNT = "SELECT count(*) AS n FROM effects";

function sqlite(file) {
  const connection = new Database(file);
  connection.exec("PRAGMA busy_timeout = 60000");
  const guard = new SqliteGuard(connection);
  guard.createTable();
  connection.exec(CREATE);
  return {
    connection,
    guard,
    async once(attempt, effect) {
      connection.exec("BEGIN IMMEDIATE");
      try {
        return guard.once(() => (connection.exec(INSERT), effect()), attempt);
      } finally {
        connection.exec("COMMIT");
      }
    },
    probe: async (attempt) => guard.probe(attempt),
    sql: async (text) => connection.exec(text),
    effects: async () => connection.prepare(COUNT).get().n,
    close: () => connection.close(),
  };
}

async function postgres(url) {
  const { Client } = await import("pg");
  const connection = new Client(url);
  await connection.connect();
  const guard = new PostgresGuard(connection);
  await guard.createTable();
  await connection.query(CREATE);
  return {
    connection,
    guard,
    async once(attempt, effect) {
      await connection.query("BEGIN");
      try {
        return await guard.once(() => connection.query(INSERT).then(effect), attempt);
      } finally {
        await connection.query("COMMIT");
      }
    },
    probe: (attempt) => guard.probe(attempt),
    sql: (text) => connection.query(text),
    effects: async () => Number((await connection.query(COUNT)).rows[0].n),
    close: () => connection.end(),
  };
}

/** `address` is a postgres:// URL, or a SQLite file. */
export const connect = async (address) =>
  address.startsWith("postgres://") ? postgres(address) : sqlite(address);
