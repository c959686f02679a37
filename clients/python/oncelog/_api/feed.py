"""The feed, and what follows it: consumers, search, statistics and all runs' calls."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Literal, cast

from .._io import Flag
from .._transport import path_of
from .._values import given
from ..views import (
    CallKind,
    CallState,
    Consumer,
    Event,
    FeedPage,
    FoundCall,
    Hit,
    SearchPage,
    Stats,
)
from .base import WAIT_MS, Base, flag, pairs
from .consumer import consumed_pages


class Feed(Base):
    async def feed_pages(
        self,
        *,
        cursor: str | None = None,
        type: str | None = None,
        follow: bool = False,
        internal: bool = False,
        rows: bool = False,
        page_size: int | None = None,
    ) -> AsyncIterator[FeedPage]:
        """The feed with its cursors. Store one once its page is handled, to go on from there."""
        query = given(type=type, limit=page_size, internal=flag(internal), rows=flag(rows))
        wait_ms = WAIT_MS if follow else None
        while True:
            page = await self._transport.get("/v1/events", cursor=cursor, wait_ms=wait_ms, **query)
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
        internal: bool = False,
        page_size: int | None = None,
    ) -> AsyncIterator[Event]:
        """Every run's events, each once and in order. `internal` adds the server's own runs."""
        pages = self.feed_pages(
            cursor=cursor, type=type, follow=follow, internal=internal, page_size=page_size
        )
        async for page in pages:
            for event in page["events"]:
                yield event

    async def consume_pages(
        self,
        name: str,
        *,
        type: str | None = None,
        follow: bool = True,
        internal: bool = False,
        rows: bool = False,
        stop: Flag | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[FeedPage]:
        """The feed from the consumer's place, at least once. Asking for more saves the last page.

        It ends once the event `stop` is set, or with `follow=False` when it finds nothing new.
        """
        query = given(type=type, limit=page_size, internal=flag(internal), rows=flag(rows))
        async for page in consumed_pages(self._transport, name, query, follow, stop):
            yield page

    async def consume(
        self,
        name: str,
        *,
        type: str | None = None,
        follow: bool = True,
        internal: bool = False,
        stop: Flag | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[Event]:
        """The events of `consume_pages`. The place is saved after each page's last."""
        pages = self.consume_pages(
            name, type=type, follow=follow, internal=internal, stop=stop, page_size=page_size
        )
        async for page in pages:
            for event in page["events"]:
                yield event

    async def set_consumer(self, name: str, cursor: str, *, expect: str | None = None) -> Consumer:
        """Saves a place, if the one held is `expect`. The cursor "" is the feed's start."""
        body = given(cursor=cursor, expect=expect)
        return cast(Consumer, await self._transport.put(path_of("consumers", name), body))

    async def consumer(self, name: str) -> Consumer:
        return cast(Consumer, await self._transport.get(path_of("consumers", name)))

    async def consumers(self) -> AsyncIterator[Consumer]:
        for consumer in (await self._transport.get("/v1/consumers"))["consumers"]:
            yield consumer

    async def remove_consumer(self, name: str) -> None:
        await self._transport.send("DELETE", path_of("consumers", name))

    async def search_pages(
        self,
        words: str,
        *,
        run: str | None = None,
        prefix: str | None = None,
        type: str | None = None,
        tool: str | None = None,
        since: str | None = None,
        until: str | None = None,
        project: str | None = None,
        tz: str | None = None,
        order: Literal["appended", "latest", "earliest"] | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[SearchPage]:
        """At least one page. Its `lag` is how many events the index has yet to read."""
        query = given(run=run, prefix=prefix, type=type, tool=tool, since=since, until=until)
        query |= given(project=project, tz=tz, order=order)
        # Logged text may have a lone surrogate, which no URL can hold.
        query |= {"q": words.encode(errors="replace").decode(), "limit": page_size}
        while True:
            page = await self._transport.get("/v1/search", **query)
            query["cursor"] = page["cursor"]
            yield page
            if query["cursor"] is None:
                return

    async def search(
        self,
        words: str,
        *,
        run: str | None = None,
        prefix: str | None = None,
        type: str | None = None,
        tool: str | None = None,
        since: str | None = None,
        until: str | None = None,
        project: str | None = None,
        tz: str | None = None,
        order: Literal["appended", "latest", "earliest"] | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[Hit]:
        """The events that have all the words, by default the last appended first."""
        query = given(run=run, prefix=prefix, type=type, tool=tool, since=since, until=until)
        query |= given(project=project, tz=tz, order=order)
        async for page in self.search_pages(words, page_size=page_size, **query):
            for hit in page["hits"]:
                yield hit

    async def stats(
        self,
        *,
        by: str | Sequence[str] = "day",
        run: str | None = None,
        prefix: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: str | None = None,
        until: str | None = None,
        project: str | None = None,
        tz: str | None = None,
    ) -> Stats:
        """Tokens, cost and calls by any of day, model, tool, run, and label or label:NAME."""
        query = given(by=by, run=run, prefix=prefix, label=pairs(labels), since=since, until=until)
        query |= given(project=project, tz=tz)
        return cast(Stats, await self._transport.get("/v1/stats", **query))

    async def find_calls(
        self,
        *,
        tool: str | Sequence[str] | None = None,
        state: CallState | Sequence[CallState] | None = None,
        kind: CallKind | Sequence[CallKind] | None = None,
        target: str | None = None,
        run: str | None = None,
        prefix: str | None = None,
        labels: Mapping[str, str] | None = None,
        project: str | None = None,
        since: str | None = None,
        until: str | None = None,
        tz: str | None = None,
        min_duration_ms: int | None = None,
        max_duration_ms: int | None = None,
        order: Literal["latest", "earliest", "slowest"] | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[FoundCall]:
        """The calls of all runs, with what each ran or touched."""
        query = given(tool=tool, state=state, kind=kind, target=target, run=run, prefix=prefix)
        query |= given(label=pairs(labels), project=project, since=since, until=until, tz=tz)
        query |= given(min_duration_ms=min_duration_ms, max_duration_ms=max_duration_ms)
        async for call in self._pages("/v1/calls", "calls", order=order, limit=page_size, **query):
            yield call
