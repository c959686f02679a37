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
    response = sdk.responses.create(
        model=model_name, store=False, include=["reasoning.encrypted_content"], **request
    )
    return response.to_dict(mode="json")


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
