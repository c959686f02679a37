"""The user's session as an exchange saw it, so that a replay adds nothing to it twice."""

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

    async def _length(self) -> int:
        return await self._exchange.begin() + self._added

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        length = await self._length()
        start = 0 if limit is None else max(length - limit, 0)
        return (await self._inner.get_items(ALL_ITEMS))[start:length]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        length = await self._length()
        there = max(len(await self._inner.get_items(ALL_ITEMS)) - length, 0)
        if news := items[there:]:
            lease = self._exchange.lease
            if lease.epoch:
                await lease.renew(lease.api)  # A replaced worker leaves the session alone.
            await self._inner.add_items(news)
        self._added += len(items)

    async def pop_item(self) -> TResponseInputItem | None:
        item = await self._inner.pop_item()
        self._added -= item is not None
        return item

    async def clear_session(self) -> None:
        raise UserError("a session cannot be cleared during an exchange")
