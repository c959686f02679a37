// The tool's side, for an effect that is a database transaction: docs/reference/guard.md.
import { types } from "node:util";

import { OncelogError, quote, Sealed } from "./errors.js";
import { parse, type Stored, stringify } from "./json.js";
import { marker, storable } from "./outcomes.js";
import { current } from "./steps.js";
import { absent, done } from "./tool.js";
import type { Answer } from "./types.js";

/** Default: `current()`. A service takes them from `Idempotency-Key` and `Oncelog-Attempt`. */
export interface Attempt {
  key: string;
  attempt: number;
}

/** A database of `better-sqlite3`, `libsql` or `node:sqlite`. */
export interface SqliteDatabase {
  readonly inTransaction?: boolean;
  readonly isTransaction?: boolean;
  exec(sql: string): unknown;
  prepare(sql: string): {
    all(...values: (string | number)[]): unknown[];
    run(...values: (string | number)[]): unknown;
  };
}

/** One connection of `pg`: a `Client`, or what `pool.connect()` gives. Never the pool itself. */
export interface PostgresConnection {
  query(sql: string, values?: (string | number)[]): Promise<{ rows: unknown[] }>;
  getTransactionStatus(): string | null;
}

interface Row {
  sealed: number | bigint | string;
  result: string | null;
}

const CREATE = `CREATE TABLE IF NOT EXISTS oncelog_guard (
  key        TEXT PRIMARY KEY,
  sealed     BIGINT NOT NULL,
  result     TEXT,
  created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
)`;
const LOCK = `INSERT INTO oncelog_guard (key, sealed) VALUES ($1, $2)
ON CONFLICT (key) DO UPDATE SET sealed = CASE
  WHEN excluded.sealed > oncelog_guard.sealed THEN excluded.sealed ELSE oncelog_guard.sealed END
RETURNING sealed, result`;
// For PostgreSQL: this transaction's commit waits for the disk, whatever the session's does.
const LOCK_DURABLY = `${LOCK}, CASE WHEN current_setting('synchronous_commit') = 'off'
  THEN set_config('synchronous_commit', 'on', true) END AS durably`;
const KEEP = "UPDATE oncelog_guard SET result = $1 WHERE key = $2";
const SAVEPOINT = "SAVEPOINT oncelog_guard";
const RELEASE = `RELEASE ${SAVEPOINT}`;
const UNDO = `ROLLBACK TO ${SAVEPOINT}; ${RELEASE}`;
const UNFINISHED = stringify(marker("the effect committed before it had returned"));

const ONCE_OUTSIDE = "once() must run inside your transaction, so that it commits with the effect";
const PROBE_INSIDE = "probe() must run outside any transaction, so that it can commit its seal";
const NOT_DURABLE =
  "a guard needs commits that reach the disk; " +
  "run PRAGMA synchronous = FULL before the transaction begins";

// A header that is missing gives NaN, which no seal would refuse.
function checked({ key, attempt }: Attempt): Attempt {
  if (typeof key !== "string" || key === "" || !Number.isSafeInteger(attempt) || attempt < 1) {
    throw new TypeError("a guard needs a key, and an attempt that is a whole number from 1");
  }
  return { key, attempt };
}

// Even if a later attempt has left a result: reporting that would contradict the probe.
function refuseIfSealed(row: Row, { key, attempt }: Attempt): void {
  if (attempt > Number(row.sealed)) return;
  throw new Sealed(`attempt ${attempt} of the key ${quote(key)} came after a probe had sealed it`);
}

function answerFor({ result }: Row): Answer {
  return result === null ? absent({ sealed: true }) : done(parse(result));
}

/** Synchronous, as its drivers are: an `await` would let other code into the transaction. */
export class SqliteGuard {
  constructor(private readonly database: SqliteDatabase) {
    if (typeof (database.inTransaction ?? database.isTransaction) !== "boolean") {
      throw new TypeError("the database must have inTransaction or isTransaction");
    }
    // Even if it is FULL already: some builds lower a level that nobody has set, on a move to WAL.
    if (!this.#inTransaction() && Number(this.#pragma("synchronous")) <= 2) this.#syncCommits();
  }

  createTable(): void {
    this.database.exec(CREATE);
  }

  /** In your transaction: runs `effect` and keeps its value, unless this key has one. */
  once<T>(effect: () => T extends PromiseLike<unknown> ? never : T, given?: Attempt): Stored<T> {
    const attempt = checked(given ?? current());
    if (types.isAsyncFunction(effect)) throw new TypeError("a SQLite effect must not be async");
    if (!this.#inTransaction()) throw new OncelogError(ONCE_OUTSIDE);
    if (!this.#durable()) throw new OncelogError(NOT_DURABLE);
    const row = this.#lock(attempt.key, 0);
    refuseIfSealed(row, attempt);
    if (row.result !== null) return parse(row.result) as Stored<T>;
    this.database.exec(SAVEPOINT);
    try {
      this.#prepare(KEEP).run(UNFINISHED, attempt.key);
      const value = storable(effect(), "the effect's value");
      this.#prepare(KEEP).run(stringify(value), attempt.key);
      this.database.exec(RELEASE);
      return value as Stored<T>;
    } catch (error) {
      if (this.#inTransaction()) this.database.exec(UNDO);
      throw error;
    }
  }

  /** Answers `done` with the kept value, or seals the attempt and answers `absent`. */
  probe(given?: Attempt): Answer {
    const { key, attempt } = checked(given ?? current());
    if (this.#inTransaction()) throw new OncelogError(PROBE_INSIDE);
    if (!this.#durable()) this.#syncCommits();
    this.database.exec("BEGIN IMMEDIATE");
    try {
      const row = this.#lock(key, attempt);
      this.database.exec("COMMIT");
      return answerFor(row);
    } finally {
      if (this.#inTransaction()) this.database.exec("ROLLBACK");
    }
  }

  #inTransaction(): boolean {
    return (this.database.inTransaction ?? this.database.isTransaction) === true;
  }

  // A power cut must not take back an effect or a seal that the log has heard of.
  #durable(): boolean {
    const level = Number(this.#pragma("synchronous"));
    return level > 1 || (level === 1 && this.#pragma("journal_mode") !== "wal");
  }

  #syncCommits(): void {
    this.database.exec("PRAGMA synchronous = FULL");
  }

  #pragma(name: string): unknown {
    return (this.#prepare(`PRAGMA ${name}`).all()[0] as Record<string, unknown>)[name];
  }

  #prepare(sql: string): ReturnType<SqliteDatabase["prepare"]> {
    return this.database.prepare(sql.replace(/\$\d/g, "?"));
  }

  #lock(key: string, seal: number): Row {
    return this.#prepare(LOCK).all(key, seal)[0] as Row;
  }
}

/** Nothing else may use the connection meanwhile, so tools that run side by side each need one. */
export class PostgresGuard {
  constructor(private readonly connection: PostgresConnection) {
    if (typeof connection.getTransactionStatus !== "function") {
      throw new TypeError("a guard needs one connection with getTransactionStatus(), not a pool");
    }
  }

  async createTable(): Promise<void> {
    await this.connection.query(CREATE);
  }

  /** In your transaction: runs `effect` and keeps its value, unless this key has one. */
  async once<T>(effect: () => T | PromiseLike<T>, given?: Attempt): Promise<Stored<T>> {
    const attempt = checked(given ?? current());
    if (!this.#inTransaction()) throw new OncelogError(ONCE_OUTSIDE);
    const row = await this.#lock(attempt.key, 0);
    refuseIfSealed(row, attempt);
    if (row.result !== null) return parse(row.result) as Stored<T>;
    await this.connection.query(SAVEPOINT);
    try {
      await this.connection.query(KEEP, [UNFINISHED, attempt.key]);
      const value = storable(await effect(), "the effect's value");
      await this.connection.query(KEEP, [stringify(value), attempt.key]);
      await this.connection.query(RELEASE);
      return value as Stored<T>;
    } catch (error) {
      // If even this fails, the transaction cannot commit, and the first error says more.
      await this.connection.query(UNDO).catch(() => undefined);
      throw error;
    }
  }

  /** Answers `done` with the kept value, or seals the attempt and answers `absent`. */
  async probe(given?: Attempt): Promise<Answer> {
    const { key, attempt } = checked(given ?? current());
    if (this.#inTransaction()) throw new OncelogError(PROBE_INSIDE);
    // One statement is its own transaction, and the driver answers only after the commit.
    const row = await this.#lock(key, attempt);
    // Other code had a BEGIN waiting on this connection, so the seal is not committed.
    if (this.#inTransaction()) throw new OncelogError(PROBE_INSIDE);
    return answerFor(row);
  }

  #inTransaction(): boolean {
    return ["T", "E"].includes(this.connection.getTransactionStatus() ?? "I");
  }

  async #lock(key: string, seal: number): Promise<Row> {
    return (await this.connection.query(LOCK_DURABLY, [key, seal])).rows[0] as Row;
  }
}
