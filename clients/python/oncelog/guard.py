"""The tool's side of the bargain, in SQLite (sqlite3) or PostgreSQL (psycopg 3)."""

import inspect
import json
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any

from ._dump import dump
from ._io import blocking, resolve
from ._values import decode, marker, unless_marker
from .errors import OncelogError, Sealed
from .tools import Absent, Done, current

_TABLE = """CREATE TABLE IF NOT EXISTS oncelog_guard (
  key        TEXT PRIMARY KEY,
  sealed     BIGINT NOT NULL,
  result     TEXT,
  created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
)"""
_LOCK = """INSERT INTO oncelog_guard (key, sealed) VALUES (?, ?)
ON CONFLICT (key) DO UPDATE SET sealed = CASE
  WHEN excluded.sealed > oncelog_guard.sealed THEN excluded.sealed ELSE oncelog_guard.sealed END
RETURNING sealed, result"""
# For PostgreSQL's _LOCK: this transaction's commit waits for the disk, whatever the session's does.
_DURABLY = """, CASE WHEN current_setting('synchronous_commit') = 'off'
  THEN set_config('synchronous_commit', 'on', true) END AS durably"""
_KEEP = "UPDATE oncelog_guard SET result = ? WHERE key = ?"


def _attempt(key: str | None, attempt: int | None) -> tuple[str, int]:
    if key is None and attempt is None:
        return current().key, current().attempt
    if not (isinstance(key, str) and key and isinstance(attempt, int) and attempt >= 1):
        raise ValueError("give both a key and an attempt from 1, or neither")
    return key, attempt


class AsyncGuard:
    """`Guard` for a psycopg AsyncConnection."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._sqlite = isinstance(connection, sqlite3.Connection)
        if not self._sqlite and not hasattr(connection, "pgconn"):
            raise TypeError("a guard needs a connection of sqlite3 or of psycopg 3")

    async def create_table(self) -> None:
        """Creates the table unless it is there. Commits, unless a transaction was open."""
        theirs = self._in_transaction()
        await self._execute(_TABLE)
        if not theirs:
            await resolve(self._connection.commit())

    async def once(
        self, effect: Callable[[], Any], *, key: str | None = None, attempt: int | None = None
    ) -> Any:
        """Runs `effect` in your transaction unless the key has a result, and returns the result.

        You commit. The key and attempt default to those of `oncelog.current()`.
        """
        key, attempt = _attempt(key, attempt)
        sealed, result = await self._lock(key, 0)
        if not self._in_transaction():
            raise OncelogError("Guard.once needs a transaction, and this connection autocommits")
        # Before the result: a sealed attempt that reported it would contradict the probe.
        if attempt <= sealed:
            raise Sealed(f"attempt {attempt} of key {key!r} was sealed by a probe, and is refused")
        if result is not None:
            return unless_marker(decode(result), f"the effect of key {key!r}")
        await self._execute("SAVEPOINT oncelog_guard")
        try:
            # If the effect commits halfway, against the rules, it counts as done.
            await self._keep(key, marker("the effect committed before it had returned"))
            value = dump(await resolve(effect()), "the effect's value")
            await self._keep(key, value)
        except BaseException:
            # SQLite ends the whole transaction on some errors.
            if self._in_transaction():
                await self._execute("ROLLBACK TO SAVEPOINT oncelog_guard")
                await self._execute("RELEASE SAVEPOINT oncelog_guard")
            raise
        await self._execute("RELEASE SAVEPOINT oncelog_guard")
        return value

    async def probe(self, *, key: str | None = None, attempt: int | None = None) -> Done | Absent:
        """Finds the key's result, or seals the attempt. It commits a transaction of its own."""
        key, attempt = _attempt(key, attempt)
        if self._in_transaction():
            raise OncelogError("Guard.probe must commit its seal, so no transaction may be open")
        try:
            _, result = await self._lock(key, attempt)
            await resolve(self._connection.commit())
        except BaseException:
            await resolve(self._connection.rollback())
            raise
        return Absent(sealed=True) if result is None else Done(decode(result))

    def _in_transaction(self) -> bool:
        if self._sqlite:
            return bool(self._connection.in_transaction)
        return self._connection.info.transaction_status.name in ("ACTIVE", "INTRANS", "INERROR")

    async def _execute(self, sql: str, *parameters: object) -> Any:
        sql = sql if self._sqlite else sql.replace("?", "%s")
        return await resolve(self._connection.execute(sql, parameters))

    async def _lock(self, key: str, seal: int) -> tuple[int, str | None]:
        if self._sqlite:
            await self._sync_commits()
        sealed, result, *_ = await self._row(_LOCK if self._sqlite else _LOCK + _DURABLY, key, seal)
        return sealed, result

    async def _row(self, sql: str, *parameters: object) -> list[Any]:
        [row] = await resolve((await self._execute(sql, *parameters)).fetchall())
        return list(row.values() if isinstance(row, Mapping) else row)

    async def _sync_commits(self) -> None:
        """A power cut must not take back an effect or a seal that the log has heard of."""
        [level] = await self._row("PRAGMA synchronous")
        if level > 1 or (level == 1 and await self._row("PRAGMA journal_mode") != ["wal"]):
            return
        if self._in_transaction():
            raise OncelogError(
                "a guard needs commits that reach the disk; "
                "run PRAGMA synchronous = FULL before the transaction begins"
            )
        await self._execute("PRAGMA synchronous = FULL")

    async def _keep(self, key: str, value: Any) -> None:
        await self._execute(_KEEP, json.dumps(value), key)


class Guard:
    """Makes an effect in a database happen at most once for a key.

    No other thread may use the connection meanwhile.
    """

    def __init__(self, connection: Any) -> None:
        self._core = AsyncGuard(connection)
        if inspect.iscoroutinefunction(connection.execute):
            raise TypeError("an async connection needs AsyncGuard")

    create_table = blocking(AsyncGuard.create_table)
    once = blocking(AsyncGuard.once)
    probe = blocking(AsyncGuard.probe)
