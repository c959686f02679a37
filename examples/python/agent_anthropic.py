"""A crash-safe agent on Anthropic's SDK. Usage: python agent_anthropic.py RUN MODEL"""

import sys
from typing import Any

import anthropic
import shop

import oncelog

run_id, model_name = sys.argv[1:]
sdk = anthropic.Anthropic()


def model(request: dict[str, Any]) -> dict[str, Any]:
    # Each request begins with the one before, so all but its end is read from the cache.
    with sdk.messages.stream(
        model=model_name, max_tokens=4096, cache_control={"type": "ephemeral"}, **request
    ) as stream:
        for text in stream.text_stream:
            oncelog.emit(text)  # for `oncelog watch RUN`
        return stream.get_final_message().to_dict(mode="json")


with oncelog.Client() as log, log.run(run_id, take_over=True) as run:
    answer = run.agent(
        "task",
        shop.PROMPT,
        model=model,
        format="anthropic",
        system=shop.SYSTEM,
        tools=[shop.refund],
    )
print(answer)
