"""The user's session as an exchange saw it, so that a replay adds nothing to it twice."""

import inspect
from typing import Any

from agents import Session, TResponseInputItem, UserError
from agents.memory import OpenAIConversationsSession, is_openai_responses_compaction_aware_session

from ._exchange import ALL_ITEMS, Exchange


class ReplayedSession:
    def __init__(self, exchange: Exchange, inner: Session) -> None:
        compacts = is_openai_responses_compaction_aware_session(inner)
        if compacts or isinstance(inner, OpenAIConversationsSession):
            raise UserError(
                f"oncelog cannot replay into a {type(inner).__name__}: "
                "it needs a session that keeps its items as they were added"
            )
        self.session_id = inner.session_id
        self.session_settings = getattr(inner, "session_settings", None)
        self._exchange, self._inner = exchange, inner
        self._added = 0
        methods = inner.get_items, inner.add_items, inner.pop_item, inner.clear_session
        self._takes_context = all("wrapper" in inspect.signature(m).parameters for m in methods)

    def _context(self, wrapper: Any) -> dict[str, Any]:
        """A session may choose its items by the run's context, which a newer SDK passes."""
        return {"wrapper": wrapper} if self._takes_context and wrapper is not None else {}

    async def _length(self, context: dict[str, Any]) -> int:
        return await self._exchange.begin(**context) + self._added

    async def get_items(
        self, limit: int | None = None, *, wrapper: Any = None
    ) -> list[TResponseInputItem]:
        context = self._context(wrapper)
        length = await self._length(context)
        start = 0 if limit is None else max(length - limit, 0)
        return (await self._inner.get_items(ALL_ITEMS, **context))[start:length]

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Any = None) -> None:
        context = self._context(wrapper)
        length = await self._length(context)
        there = max(len(await self._inner.get_items(ALL_ITEMS, **context)) - length, 0)
        if news := items[there:]:
            lease = self._exchange.lease
            if lease.epoch:
                await lease.renew(lease.api)  # A replaced worker leaves the session alone.
            await self._inner.add_items(news, **context)
        self._added += len(items)

    async def pop_item(self, *, wrapper: Any = None) -> TResponseInputItem | None:
        item = await self._inner.pop_item(**self._context(wrapper))
        self._added -= item is not None
        return item

    async def clear_session(self, *, wrapper: Any = None) -> None:
        raise UserError("a session cannot be cleared during an exchange")
