"""A crash-safe agent on Gemini's SDK. Usage: python agent_gemini.py RUN MODEL"""

import sys
from typing import Any

import shop
from google import genai

import oncelog

run_id, model_name = sys.argv[1:]
sdk = genai.Client()


def model(request: dict[str, Any]) -> dict[str, Any]:
    contents = request.pop("contents")  # The SDK calls the rest of the body its config.
    response = sdk.models.generate_content(model=model_name, contents=contents, config=request)
    return response.model_dump(mode="json", by_alias=True, exclude_none=True)


with oncelog.Client() as log, log.run(run_id, take_over=True) as run:
    answer = run.agent(
        "task", shop.PROMPT, model=model, format="gemini", system=shop.SYSTEM, tools=[shop.refund]
    )
print(answer)
