"""Responses in each provider's shape. `calls` is a list of (tool, arguments)."""

import base64
import copy
import json

SIGNATURE = base64.b64encode(b"\xfb\xff\xfe signed").decode()


def anthropic(text, calls=()):
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE},
        {"type": "text", "text": text},
    ]
    for number, (name, arguments) in enumerate(calls):
        content.append({"type": "tool_use", "id": f"c{number}", "name": name, "input": arguments})
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }


def openai(text, calls=()):
    turn = len(calls)
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
    output = [
        {"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": SIGNATURE},
        {"id": f"msg_{turn}", **message},
    ]
    for number, (name, arguments) in enumerate(calls):
        ids = {"id": f"fc_{number}", "call_id": f"c{number}"}
        output.append(
            {"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)}
        )
    return {
        "id": "resp_1",
        "object": "response",
        "model": "mock",
        "status": "completed",
        "output": output,
        "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
    }


def gemini(text, calls=()):
    parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    if parts:
        parts[0]["thoughtSignature"] = SIGNATURE
    content = {"role": "model", "parts": [{"text": text}, *parts]}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15},
    }


class Model:
    """Gives its replies in turn: text, a list of calls, an error, or a function that gives one."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    def __call__(self, request):
        self.requests.append(copy.deepcopy(request))
        reply = self.replies.pop(0)
        if callable(reply):
            reply = reply()
        if isinstance(reply, Exception):
            raise reply
        return anthropic(reply) if isinstance(reply, str) else anthropic("So.", reply)

    def results(self):
        return self.requests[-1]["messages"][-1]["content"]


def ask(run, model, *tools, name="task", **options):
    return run.agent(name, f"Do {name}", model=model, format="anthropic", tools=tools, **options)
