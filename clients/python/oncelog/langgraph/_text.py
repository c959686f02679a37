"""A callback that gives a chat model's text to the readers of the thread's run."""

from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config

from ._live import LiveTurn
from ._saver import OncelogSaver
from ._transcript import request_id


@dataclass
class _Reply:
    saver: OncelogSaver
    config: RunnableConfig
    model: str | None
    unsent: list[str] = field(default_factory=list)
    turn: LiveTurn | None = None


class StreamText(BaseCallbackHandler):
    """One of a graph's `callbacks`. It does nothing unless the checkpointer is an OncelogSaver."""

    def __init__(self) -> None:
        self._replies: dict[UUID, _Reply] = {}

    def on_chat_model_start(self, *_: Any, run_id: UUID, **details: Any) -> None:
        config = ensure_config()
        saver = config.get("configurable", {}).get("__pregel_checkpointer")
        if isinstance(saver, OncelogSaver) and "nostream" not in (details.get("tags") or ()):
            model = (details.get("metadata") or {}).get("ls_model_name")
            self._replies[run_id] = _Reply(saver, config, model or None)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **details: Any) -> None:
        text = getattr(details.get("chunk"), "text", token)
        # It is put back unless the log fails, so that a reply is given up at its first error.
        if not (text and (reply := self._replies.pop(run_id, None))):
            return
        reply.unsent.append(text)
        reply.turn = reply.turn or reply.saver._open_turn(reply.config, reply.model)
        if reply.turn:
            reply.turn.text.add("".join(reply.unsent))
            reply.unsent.clear()
        self._replies[run_id] = reply

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if (reply := self._replies.pop(run_id, None)) and reply.turn:
            answer = response.generations[0][0]
            if isinstance(answer, ChatGeneration) and answer.message.id:
                reply.turn.stands_for = request_id(answer.message.id)
            reply.turn.over = True

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (reply := self._replies.pop(run_id, None)) and reply.turn:
            reply.turn.over = True
