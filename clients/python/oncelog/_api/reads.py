"""Reading runs, their events, calls and transcripts, and what needs a person."""

from collections.abc import AsyncIterator, Mapping
from typing import Any, Literal, cast

from .._transport import run_path
from .._values import given
from ..views import (
    Alert,
    Call,
    Cut,
    Doubt,
    Event,
    Format,
    ListedRun,
    RunOutcome,
    RunView,
    Status,
)
from .base import WAIT_MS, Base, flag, pairs


class Reads(Base):
    async def get_run(self, run: str, *, at: int | None = None) -> RunView:
        return cast(RunView, await self._transport.get(run_path(run), at=at))

    async def get_event(self, run: str, id: str) -> Event:
        return cast(Event, await self._transport.get(run_path(run, "events", id)))

    async def get_call(self, run: str, call: str) -> Call:
        return cast(Call, await self._transport.get(run_path(run, "calls", call)))

    async def transcript(
        self,
        run: str,
        *,
        at: int | None = None,
        format: Format | None = None,
        limit: int | None = None,
        offset: int | None = None,
        full: bool = False,
    ) -> dict[str, Any]:
        """The neutral transcript, or a provider's request body less the model and its settings.

        `limit` gives that many neutral messages from the index `offset`, or else the last ones.
        `full` adds those that compactions and rewinds have taken away.
        """
        query = given(at=at, format=format, limit=limit, offset=offset, full=flag(full))
        return cast(dict[str, Any], await self._transport.get(run_path(run, "transcript"), **query))

    async def cut(
        self,
        run: str,
        *,
        keep_tokens: int,
        above_tokens: int | None = None,
        format: Format | None = None,
    ) -> Cut:
        """The part of the transcript that a compaction could replace. It changes nothing.

        With `above_tokens` the part is empty unless the whole is larger than that.
        """
        query = given(keep_tokens=keep_tokens, above_tokens=above_tokens, format=format)
        older = await self._transport.get(run_path(run, "transcript"), **query)
        figures = {name: older.pop(name) for name in ("through", "tokens", "kept_tokens")}
        return cast(Cut, {**figures, "transcript": older})

    async def runs(
        self,
        *,
        status: Status | None = None,
        labels: Mapping[str, str] | None = None,
        prefix: str | None = None,
        project: str | None = None,
        outcome: RunOutcome | None = None,
        since: str | None = None,
        until: str | None = None,
        tz: str | None = None,
        details: bool = False,
        order: Literal["id", "recent", "started", "cost", "calls", "failures"] | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[ListedRun]:
        """`details` adds titles and sums, as does all else that needs the search index."""
        query = given(status=status, label=pairs(labels), prefix=prefix, project=project)
        query |= given(outcome=outcome, since=since, until=until, tz=tz, details=flag(details))
        query |= given(order=order, limit=page_size)
        async for run in self._pages("/v1/runs", "runs", **query):
            yield run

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
            query["wait_ms"] = WAIT_MS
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

    async def alerts(self) -> AsyncIterator[Alert]:
        for alert in (await self._transport.get("/v1/alerts"))["alerts"]:
            yield alert

    async def doubts(self, *, page_size: int | None = None) -> AsyncIterator[Doubt]:
        """The calls in doubt, across runs, less those of imported history."""
        async for call in self._pages("/v1/doubts", "calls", limit=page_size):
            yield call
