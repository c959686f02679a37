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
    chunks = sdk.models.generate_content_stream(model=model_name, contents=contents, config=request)
    response: dict[str, Any] = {}
    candidate: dict[str, Any] = {}
    parts = []
    for chunk in chunks:  # Each has more parts, and the last ones say how the response ended.
        response |= (piece := chunk.model_dump(mode="json", by_alias=True, exclude_none=True))
        for each in piece.get("candidates", []):
            candidate |= each
            for part in each.get("content", {}).get("parts", []):
                parts.append(part)
                if not part.get("thought"):
                    oncelog.emit(part.get("text"))  # for `oncelog watch RUN`
    if candidate:
        response["candidates"] = [candidate | {"content": {"role": "model", "parts": parts}}]
    return response


with oncelog.Client() as log, log.run(run_id, take_over=True) as run:
    answer = run.agent(
        "task", shop.PROMPT, model=model, format="gemini", system=shop.SYSTEM, tools=[shop.refund]
    )
print(answer)
