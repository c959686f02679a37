"""A support agent that runs for days. Usage: python support.py MODEL, and then:

oncelog start ticket-7 --label pool:support --input '{"from":"ada@example.com","text":"…"}'
oncelog watch ticket-7
oncelog signal ticket-7 reply '"Thanks"'
"""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import anthropic
import shop

import oncelog

sdk = anthropic.Anthropic()
refund = oncelog.tool(
    shop.refund.function, probe=shop.find_refund, approval=lambda cents: cents > 10_000
)


@oncelog.tool(repeat="keyed")
def send_mail(to: str, text: str) -> None:
    """Stands for a mail service that drops a repeated key."""
    Path(f"{oncelog.current().key}.mail").write_text(f"{to}: {text}")


def model(request: dict[str, Any]) -> dict[str, Any]:
    with sdk.messages.stream(model=sys.argv[1], max_tokens=4096, **request) as stream:
        for text in stream.text_stream:
            oncelog.emit(text)
        return stream.get_final_message().to_dict(mode="json")


def answer(run: oncelog.Run, name: str, question: str) -> None:
    text = run.agent(
        name, question, model=model, format="anthropic", system=shop.SYSTEM, tools=[refund]
    )
    run.call(f"mail-{name}", send_mail, to=run.input["from"], text=text)


def handle(run: oncelog.Run) -> None:
    customer = run.input["from"]
    try:
        answer(run, "ticket", run.input["text"])
        try:
            reply = run.wait_for("reply", signal="reply", timeout=timedelta(days=3))
            answer(run, "reply", reply)
        except oncelog.TimedOut:
            reply = None
            run.call("follow-up", send_mail, to=customer, text="Did that help?")
    except oncelog.CancelRequested:
        run.call("apologise", send_mail, to=customer, text="Your ticket was closed.")
        raise
    run.end(value=reply)


with oncelog.Client() as log:
    log.work(handle, labels={"pool": "support"}, concurrency=4)
