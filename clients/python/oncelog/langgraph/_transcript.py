"""A checkpoint's new messages as events of the run's transcript. The graph never reads these."""

from collections.abc import Container, Mapping
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from .._events import new_event
from .._values import given
from ..views import NewEvent
from ._parts import name_of


def news(values: Mapping[str, Any], root: bool, shown: Container[str]) -> dict[str, list[NewEvent]]:
    """The events for each message that is not yet `shown`, by the message's name."""
    found = {}
    for channel, value in values.items():
        if channel.startswith("__") or not isinstance(value, list):
            continue
        for place, message in enumerate(value):
            # A subgraph's prompts are not the user's, and only an id tells its turns from copies.
            human = isinstance(message, HumanMessage) and root
            if not (human or (isinstance(message, AIMessage) and (root or message.id))):
                continue
            name = name_of(message.id or [channel, place, message.text])
            if name not in shown:
                found[name] = _said(name, message) if human else _turn(name, message)
    return found


def request_id(message_id: str) -> str:
    """The id of the first of a model's message's events."""
    return f"turn:{name_of(message_id)}"


def _said(name: str, message: HumanMessage) -> list[NewEvent]:
    text = message.text if message.text.strip() else "(no text)"
    return [new_event(f"message:{name}", "user.message", content=text)]


def _turn(name: str, message: AIMessage) -> list[NewEvent]:
    model = message.response_metadata.get("model_name")
    request = given(model=model if model and isinstance(model, str) else None, proceed=True)
    events = [new_event(f"turn:{name}", "model.request", **request)]
    if message.text:
        events.append(new_event(f"turn:{name}.output", "model.output", content=message.text))
    done = given(stop="tools" if message.tool_calls else "end", usage=_usage(message))
    return [*events, new_event(f"turn:{name}.done", "model.done", **done)]


def _usage(message: AIMessage) -> dict[str, int] | None:
    if not (usage := message.usage_metadata):
        return None
    details = usage.get("input_token_details", {})
    read, written = details.get("cache_read") or 0, details.get("cache_creation") or 0
    return {
        "input": max(usage["input_tokens"] - read - written, 0),  # LangChain's includes the cache.
        "output": usage["output_tokens"],
        "cache_read": read,
        "cache_write": written,
    }
