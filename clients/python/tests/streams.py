"""The responses of models.py as each provider streams them, and what a watcher makes of a run."""

import json

import models


def _pieces(text):
    return [text[:3], text[3:]]


def _anthropic(response):
    empty = response | {"content": [], "stop_reason": None}
    yield {"type": "message_start", "message": empty}
    for index, block in enumerate(response["content"]):
        if block["type"] == "text":
            start = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        elif block["type"] == "tool_use":
            start, pieces = block | {"input": {}}, _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            start = block | {"signature": ""}
            deltas = [{"type": "signature_delta", "signature": block["signature"]}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": response["stop_reason"]}
    yield {"type": "message_delta", "delta": stop, "usage": response["usage"]}
    yield {"type": "message_stop"}


def _openai(response):
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    for piece in _pieces(response["output"][1]["content"][0]["text"]):
        yield {"type": "response.output_text.delta", "delta": piece}
    yield {"type": "response.completed", "response": response}


def _gemini(response):
    [candidate] = response["candidates"]
    text, *calls = candidate["content"]["parts"]
    first, rest = _pieces(text["text"])
    yield {"candidates": [{"content": {"role": "model", "parts": [{"text": first}]}}]}
    content = {"role": "model", "parts": [{"text": rest}, *calls]}
    yield response | {"candidates": [candidate | {"content": content}]}


def streamed(sdk, text, calls=()):
    """A reply for `serving`."""
    split = {"anthropic": _anthropic, "openai": _openai, "gemini": _gemini}[sdk]
    frames = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in split(getattr(models, sdk)(text, calls))
    ]
    return 200, "text/event-stream", "".join(frames).encode()


def kept_texts(log, run):
    """The parts that stand. It ends the run, so that the watch ends."""
    if log.get_run(run)["status"] != "ended":
        log.append(run, [{"id": "over", "type": "run.ended", "data": {"outcome": "cancelled"}}])
    parts, kept = {}, []
    for item in log.watch(run):
        if item["type"] == "text":
            parts[item["part"]] = parts.get(item["part"], "") + item["text"]
        elif item["type"] != "end":
            text = parts.pop(item["part"])
            kept += [text] if item["type"] == "done" else []
    assert not parts
    return kept
