"""The README's job, with an installed client and server. It is killed after each effect."""

import os
import signal
from pathlib import Path

import oncelog

OUTBOX = Path("outbox.txt")


def find_mail(to: str, text: str) -> oncelog.Done | None:
    return oncelog.Done(None) if oncelog.current().key in OUTBOX.read_text() else None


@oncelog.tool(repeat="unsafe", probe=find_mail)
def send_mail(to: str, text: str) -> None:
    with OUTBOX.open("a") as outbox:
        print(oncelog.current().key, to, text, file=outbox)
    os.kill(os.getpid(), signal.SIGKILL)


with oncelog.local("data").run("order-42", take_over=True) as run:
    text = run.memo("draft", lambda: os.urandom(4).hex())
    for to in "abc":
        run.call(f"notify-{to}", send_mail, to=to, text=text)
    print(text)
