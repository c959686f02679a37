"""A method for each of the server's routes."""

import os
import uuid
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any, Literal, cast

from ._transport import Transport, run_path
from ._values import decode, first_list, given
from .views import (
    Alert,
    Answer,
    Appended,
    Asked,
    Backup,
    Call,
    ConsistencyProof,
    Content,
    Cut,
    Erasure,
    Event,
    FeedPage,
    Format,
    Head,
    Imported,
    InclusionProof,
    NewEvent,
    Recovered,
    Resumed,
    Retention,
    RunSummary,
    RunView,
    Status,
    Verified,
)

_WAIT_MS = 25_000


def fresh_id(kind: str) -> str:
    return f"{kind}:{uuid.uuid4()}"


def new_event(id: str, type: str, /, **data: Any) -> NewEvent:
    return {"id": id, "type": type, "data": data}


class Api:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def append(
        self,
        run: str,
        events: Sequence[NewEvent],
        *,
        epoch: int | None = None,
        expect_version: int | None = None,
        imported: bool | None = None,
        transcript: Format | Literal["neutral"] | None = None,
    ) -> Appended:
        """Writes a batch, whole or not at all."""
        body = given(
            events=list(events),
            epoch=epoch,
            expect_version=expect_version,
            imported=imported,
            transcript=transcript,
        )
        return cast(Appended, await self._transport.post(run_path(run, "events"), body))

    async def ask(
        self,
        /,
        run: str,
        *,
        epoch: int,
        id: str,
        attempt_id: str,
        tool: str,
        input: Any,
        **more: Any,
    ) -> Asked:
        """Records an intent and, if it may run, an attempt. `more` is the rest of the intent."""
        body = given(epoch=epoch, id=id, attempt_id=attempt_id, tool=tool, **more)
        body["input"] = input
        return cast(Asked, await self._transport.post(run_path(run, "calls"), body))

    async def resume(
        self,
        run: str,
        *,
        worker: str,
        id: str | None = None,
        ttl_ms: int | None = None,
        take_over: bool = False,
    ) -> Resumed:
        """Begins a lease that the caller must renew. An ended run has no `epoch`."""
        body = given(worker=worker, id=id or fresh_id("lease"), ttl_ms=ttl_ms, take_over=take_over)
        return cast(Resumed, await self._transport.post(run_path(run, "resume"), body))

    async def renew(self, run: str, *, epoch: int) -> None:
        await self._transport.post(run_path(run, "lease"), {"epoch": epoch})

    async def release(self, run: str, *, epoch: int) -> None:
        await self._transport.post(run_path(run, "lease"), {"epoch": epoch, "release": True})

    async def recover(self, run: str, answers: Sequence[Answer] = ()) -> Recovered:
        """Weighs the caller's answers, then runs the server's own probes."""
        body = {"answers": list(answers)}
        return cast(Recovered, await self._transport.post(run_path(run, "recover"), body))

    async def settle(
        self,
        run: str,
        call: str,
        outcome: Literal["done", "failed", "not_done", "abandoned", "cancelled"],
        *,
        attempt: int,
        value: Any = None,
        content: Content | None = None,
        reason: str | None = None,
    ) -> Call:
        """Says what became of a call. `attempt` is the one that you looked into: its latest."""
        data = given(call=call, attempt=attempt, outcome=outcome)
        data |= given(value=value, content=content, reason=reason)
        reply = await self.append(run, [new_event(fresh_id("settled"), "tool.settled", **data)])
        return reply["calls"][0]

    async def get_run(self, run: str, *, at: int | None = None) -> RunView:
        return cast(RunView, await self._transport.get(run_path(run), at=at))

    async def get_event(self, run: str, id: str) -> Event:
        return cast(Event, await self._transport.get(run_path(run, "events", id)))

    async def get_call(self, run: str, call: str) -> Call:
        return cast(Call, await self._transport.get(run_path(run, "calls", call)))

    async def transcript(
        self, run: str, *, at: int | None = None, format: Format | None = None
    ) -> dict[str, Any]:
        """The neutral transcript, or a provider's request body less the model and its settings."""
        reply = await self._transport.get(run_path(run, "transcript"), at=at, format=format)
        return cast(dict[str, Any], reply)

    async def cut(self, run: str, *, keep_tokens: int, format: Format | None = None) -> Cut:
        """The part of the transcript that a compaction could replace. It changes nothing."""
        path = run_path(run, "transcript")
        older = await self._transport.get(path, keep_tokens=keep_tokens, format=format)
        figures = {name: older.pop(name) for name in ("through", "tokens", "kept_tokens")}
        return cast(Cut, {**figures, "transcript": older})

    async def runs(
        self,
        *,
        status: Status | None = None,
        labels: Mapping[str, str] | None = None,
        prefix: str | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[RunSummary]:
        label = [f"{name}:{value}" for name, value in (labels or {}).items()]
        cursor = None
        while True:
            page = await self._transport.get(
                "/v1/runs",
                status=status,
                label=label,
                prefix=prefix,
                cursor=cursor,
                limit=page_size,
            )
            for run in page["runs"]:
                yield run
            if (cursor := page["cursor"]) is None:
                return

    async def events(
        self,
        run: str,
        *,
        after: int | None = None,
        before: int | None = None,
        order: Literal["asc", "desc"] = "asc",
        type: str | None = None,
        follow: bool = False,
        page_size: int | None = None,
    ) -> AsyncIterator[Event]:
        """A run's events between two seqs, both exclusive. `follow` waits for new ones."""
        if follow and order == "desc":
            raise ValueError("only events in ascending order can be followed")
        query = given(after=after, before=before, order=order, type=type, limit=page_size)
        if follow:
            query["wait_ms"] = _WAIT_MS
        while True:
            page = await self._transport.get(run_path(run, "events"), **query)
            if page["events"]:
                query["before" if order == "desc" else "after"] = page["events"][-1]["seq"]
            elif not follow or (
                before is not None and max(page["version"], after or 0) + 1 >= before
            ):
                return
            for event in page["events"]:
                yield event

    async def calls(
        self, run: str, *, after: int = 0, at: int | None = None, page_size: int | None = None
    ) -> AsyncIterator[Call]:
        """A run's calls by step, open and closed."""
        path = run_path(run, "calls")
        while page := (await self._transport.get(path, after=after, at=at, limit=page_size))[
            "calls"
        ]:
            after = page[-1]["step"]
            for call in page:
                yield call

    async def feed_pages(
        self,
        *,
        cursor: str | None = None,
        type: str | None = None,
        follow: bool = False,
        page_size: int | None = None,
    ) -> AsyncIterator[FeedPage]:
        """The feed with its cursors. Store one once its page is handled, to go on from there."""
        wait_ms = _WAIT_MS if follow else None
        while True:
            page = await self._transport.get(
                "/v1/events", cursor=cursor, type=type, limit=page_size, wait_ms=wait_ms
            )
            cursor = page["cursor"]
            if page["events"]:
                yield page
            elif not follow:
                return

    async def feed(
        self,
        *,
        cursor: str | None = None,
        type: str | None = None,
        follow: bool = False,
        page_size: int | None = None,
    ) -> AsyncIterator[Event]:
        """Every run's events, each once, and each run's in order."""
        pages = self.feed_pages(cursor=cursor, type=type, follow=follow, page_size=page_size)
        async for page in pages:
            for event in page["events"]:
                yield event

    async def export_run(
        self, run: str, *, after: int = 0, before: int | None = None, page_size: int | None = None
    ) -> AsyncIterator[str]:
        """A run's events as lines of JSON, with no line end. Their hashes cover the exact text."""
        while True:
            query = given(after=after, before=before, limit=page_size)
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

    async def alerts(self) -> AsyncIterator[Alert]:
        for alert in (await self._transport.get("/v1/alerts"))["alerts"]:
            yield alert

    async def erase(self, run: str, *, reason: str, timeout: float | None = None) -> Erasure:
        """Removes a run's content for good. `reason` stays on the record."""
        path = run_path(run, "erase")
        return cast(Erasure, await self._transport.patient(timeout).post(path, {"reason": reason}))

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
        return (await self._transport.send("GET", "/metrics")).text

    async def openapi(self) -> dict[str, Any]:
        return cast(dict[str, Any], await self._transport.get("/openapi.json"))
