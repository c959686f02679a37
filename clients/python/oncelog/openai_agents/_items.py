"""The SDK's items as a turn's events, and back.

An event's `data` holds what the transcript shows, and `meta.item` the rest of the item.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from agents import TResponseInputItem, Usage

from .._events import new_event
from .._values import as_stored, encode, given
from ..errors import Unstorable
from ..views import Event, NewEvent
from ._names import called_by

FORMAT = "openai-responses"
_CALL_ID_CHARS_MAX = 100


def question_of(input: str | Sequence[TResponseInputItem]) -> str:
    """The text of the user's messages at the end of the input. What is before them is history."""
    if isinstance(input, str):
        return input
    texts: list[str] = []
    items: Sequence[Any] = input
    for item in reversed(items):
        if item.get("role") != "user":
            break
        parts = item["content"]
        if not isinstance(parts, str):
            parts = "\n".join(part.get("text", f"({part['type']})") for part in parts)
        texts.insert(0, parts)
    return "\n\n".join(texts)


def usage_of(usage: Usage) -> dict[str, int] | None:
    if not (usage.input_tokens or usage.output_tokens):  # How the SDK says that it was not told.
        return None
    details = usage.input_tokens_details
    read, written = details.cached_tokens, getattr(details, "cache_write_tokens", None)
    fresh = max(usage.input_tokens - read - (written or 0), 0)
    return given(input=fresh, output=usage.output_tokens, cache_read=read, cache_write=written)


def events_of(
    turn: str, items: Sequence[dict[str, Any]], rules: Mapping[str, dict[str, Any]]
) -> list[NewEvent]:
    """One event for each item, then the cancellations. `rules` are the tools', by name."""
    events: list[NewEvent] = []
    cancellations: list[NewEvent] = []
    for place, item in enumerate(items, 1):
        if item["type"] != "function_call":
            events.append(_output(f"{turn}.output{place}", item))
            continue
        word = item["call_id"]
        id = f"{turn}:{word}"
        usable = len(word) <= _CALL_ID_CHARS_MAX and word.isascii() and word.isprintable()
        if not usable or any(event["id"] == id for event in events):
            id = f"{turn}.call{place}"
        events.append(_intent(id, item, rules.get(called_by(item), {})))
        if not isinstance(events[-1]["data"]["input"], dict):
            why = "This call was not made: its arguments are not a JSON object."
            data = {"call": id, "attempt": 0, "outcome": "cancelled", "content": why}
            cancellations.append(new_event(f"{turn}.cancelled{place}", "tool.settled", **data))
    return events + cancellations


def _output(id: str, item: dict[str, Any]) -> NewEvent:
    parts = item.get("content") or []
    if item["type"] == "message" and parts and all("text" in part for part in parts):
        blocks = [{"type": "text", "text": part["text"]} for part in parts]
        rest = item | {"content": [part | {"text": None} for part in parts]}
    else:
        blocks, rest = [{"type": "opaque", "format": FORMAT, "block": item}], None
    return {**new_event(id, "model.output", content=blocks), "meta": {"item": rest}}


def _intent(id: str, item: dict[str, Any], rules: dict[str, Any]) -> NewEvent:
    try:
        input = as_stored(json.loads(item["arguments"] or "{}"), "the arguments")
    except (ValueError, RecursionError, Unstorable):
        input = item["arguments"]
    data = {"tool": called_by(item), "input": input, **given(provider_id=item["call_id"] or None)}
    if data["tool"] != item["name"]:  # With this, an approval for the bare name applies too.
        lasting = {"name": item["name"], "namespace": item["namespace"]}
        data["native"] = {"format": FORMAT, "lasting": lasting}
    if _spelled(input) == item["arguments"]:
        item = item | {"arguments": None}
    return {**new_event(id, "tool.intent", **data, **rules), "meta": {"item": item}}


def _spelled(input: Any) -> str:
    return encode(input).decode()


def item_of(event: Event) -> dict[str, Any]:
    data, item = event["data"], event["meta"]["item"]
    if item is None:
        return dict(data["content"][0]["block"])
    if event["type"] == "model.output":
        pairs = zip(item["content"], data["content"], strict=True)
        return {**item, "content": [part | {"text": block["text"]} for part, block in pairs]}
    if item["arguments"] is None:
        return {**item, "arguments": _spelled(data["input"])}
    return dict(item)
