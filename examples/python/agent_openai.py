"""A crash-safe agent on OpenAI's SDK. Usage: python agent_openai.py RUN MODEL"""

import sys
from typing import Any

import openai
import shop

import oncelog

run_id, model_name = sys.argv[1:]
sdk = openai.OpenAI()


def model(request: dict[str, Any]) -> dict[str, Any]:
    # With store=False, reasoning goes back to the model only in its encrypted form.
    options = {"store": False, "include": ["reasoning.encrypted_content"], "stream": True}
    with sdk.responses.create(model=model_name, **options, **request) as events:
        for event in events:
            if event.type == "response.output_text.delta":
                oncelog.emit(event.delta)  # for `oncelog watch RUN`
            elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                return event.response.to_dict(mode="json")
    raise ConnectionError("the stream broke off")


with oncelog.Client() as log, log.run(run_id, take_over=True) as run:
    answer = run.agent(
        "task",
        shop.PROMPT,
        model=model,
        format="openai-responses",
        system=shop.SYSTEM,
        tools=[shop.refund],
    )
print(answer)
