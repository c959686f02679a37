"""Looking after a store: export, import, erasure, backups, verification and proofs."""

import os
from collections.abc import AsyncIterator, Iterable
from typing import Any, cast

from .._transport import run_path
from .._values import decode, first_list, given
from ..views import (
    Backup,
    ConsistencyProof,
    Erasure,
    Found,
    Head,
    Imported,
    InclusionProof,
    Redaction,
    Retention,
    Verified,
)
from .base import Base, flag


class Admin(Base):
    async def export_run(
        self,
        run: str,
        *,
        after: int = 0,
        before: int | None = None,
        blobs: bool = False,
        page_size: int | None = None,
    ) -> AsyncIterator[str]:
        """A run's events, or its blobs', as lines of JSON. Their hashes cover the exact text."""
        while True:
            query = given(after=after, before=before, limit=page_size, blobs=flag(blobs))
            page = await self._transport.send("GET", run_path(run, "export"), query=query)
            if not (lines := first_list(page.content.decode())):
                return
            after = decode(lines[-1])["seq"]
            for line in lines:
                yield line

    async def import_runs(self, lines: Iterable[str], *, more: bool = False) -> list[Imported]:
        """Adds exported lines in one request. `more` says that the last run goes on in the next."""
        reply = await self._transport.send(
            "POST",
            "/v1/import",
            query={"more": "true" if more else "false"},
            content="".join(line.removesuffix("\n") + "\n" for line in lines).encode(),
            content_type="application/jsonl",
        )
        return cast(list[Imported], decode(reply.content)["runs"])

    async def erase(
        self,
        run: str,
        *,
        reason: str | None = None,
        dry_run: bool = False,
        timeout: float | None = None,
    ) -> Erasure:
        """Removes the content of a run and its descendants for good. A dry run only lists those.

        A real one needs a `reason`, which stays on the record.
        """
        path, body = run_path(run, "erase"), given(reason=reason, dry_run=dry_run or None)
        return cast(Erasure, await self._transport.patient(timeout).post(path, body))

    async def erase_runs(
        self,
        runs: Iterable[str],
        *,
        reason: str | None = None,
        dry_run: bool = False,
        timeout: float | None = None,
    ) -> list[Erasure]:
        """As `erase`, for up to 1,000 runs that share one pass over the store's files."""
        if isinstance(runs, str):
            raise TypeError("erase_runs takes a list of runs; for one, use erase")
        body = given(runs=list(runs), reason=reason, dry_run=dry_run or None)
        reply = await self._transport.patient(timeout).post("/v1/erase", body)
        return cast(list[Erasure], reply["runs"])

    async def scan(
        self, *, pattern: str | None = None, run: str | None = None, show: bool | None = None
    ) -> AsyncIterator[Found]:
        """Where events hold credentials, or an RE2 `pattern`. `show` gives each text whole."""
        body = given(pattern=pattern, run=run, show=show)
        while True:
            page = await self._transport.post("/v1/scan", body)
            for found in page["found"]:
                yield found
            if page["cursor"] is None:
                return
            body["cursor"] = page["cursor"]

    async def redact(
        self,
        match: str,
        *,
        runs: list[str] | None = None,
        reason: str | None = None,
        dry_run: bool | None = None,
        timeout: float | None = None,
    ) -> Redaction:
        """Removes a text from events for good. Check `left` for where it had to stay."""
        body = given(match=match, runs=runs, reason=reason, dry_run=dry_run)
        return cast(Redaction, await self._transport.patient(timeout).post("/v1/redact", body))

    async def retention(
        self,
        *,
        dry_run: bool | None = None,
        ended_ms: int | None = None,
        idle_ms: int | None = None,
        timeout: float | None = None,
    ) -> Retention:
        """Erases old runs now. An age given here replaces both of the configured ones."""
        body = given(dry_run=dry_run, ended_ms=ended_ms, idle_ms=idle_ms)
        return cast(Retention, await self._transport.patient(timeout).post("/v1/retention", body))

    async def backup(
        self,
        directory: str | os.PathLike[str],
        *,
        keep: int | None = None,
        timeout: float | None = None,
    ) -> Backup:
        """Adds a backup to `directory`, an absolute path on the server's machine."""
        body = given(directory=os.fspath(directory), keep=keep)
        return cast(Backup, await self._transport.patient(timeout).post("/v1/backup", body))

    async def verify_store(self, *, timeout: float | None = None) -> Verified:
        """Has the server check every run. Damage is no exception: look at `ok`."""
        return cast(Verified, await self._transport.patient(timeout).post("/v1/verify", {}))

    async def verify_run(self, run: str, *, timeout: float | None = None) -> Verified:
        return cast(Verified, await self._transport.patient(timeout).get(run_path(run, "verify")))

    async def proof_head(self, *, timeout: float | None = None) -> Head:
        """The signed head of the tree over all events. `oncelog.proofs` checks heads and proofs."""
        return cast(Head, await self._transport.patient(timeout).get("/v1/proofs/head"))

    async def consistency_proof(
        self, from_size: int, to_size: int | None = None, *, timeout: float | None = None
    ) -> ConsistencyProof:
        sizes = {"from": from_size, "to": to_size}
        reply = await self._transport.patient(timeout).get("/v1/proofs/consistency", **sizes)
        return cast(ConsistencyProof, reply)

    async def inclusion_proof(
        self,
        run: str,
        *,
        seq: int | None = None,
        size: int | None = None,
        timeout: float | None = None,
    ) -> InclusionProof:
        """For the event `seq`, or else the run's last, among the log's first `size` events."""
        reply = await self._transport.patient(timeout).get(
            run_path(run, "proof"), seq=seq, size=size
        )
        return cast(InclusionProof, reply)

    async def health(self) -> dict[str, Any]:
        return cast(dict[str, Any], await self._transport.get("/healthz"))

    async def metrics(self) -> str:
        return (await self._transport.send("GET", "/metrics")).content.decode()

    async def openapi(self) -> dict[str, Any]:
        return cast(dict[str, Any], await self._transport.get("/openapi.json"))
