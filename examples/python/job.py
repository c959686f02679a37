"""A job with no model: draw a raffle's winners, and tell each of them once.

Usage: python job.py RUN. Kill it at any point, and run it again.
"""

import random
import sys
from pathlib import Path

import oncelog

log = oncelog.Client()
outbox = Path("outbox.txt")


def find_mail(to: str, text: str) -> oncelog.Done | oncelog.Absent:
    sent = outbox.exists() and oncelog.current().key in outbox.read_text()
    # A file cannot promise to refuse a mail that is still on its way, so absence is not sealed,
    # and a person decides. smtp_mail.py shows how `quiet_after_ms` spares them that.
    return oncelog.Done() if sent else oncelog.Absent(sealed=False)


@log.tool(repeat="unsafe", probe=find_mail)
def send_mail(to: str, text: str) -> None:
    with outbox.open("a") as file:
        file.write(f"{oncelog.current().key} {to} {text}\n")


try:
    with log.run(sys.argv[1], take_over=True) as run:
        winners = run.memo("draw", lambda: random.sample(range(1000), 2))
        for ticket in winners:
            run.call(f"tell-{ticket}", send_mail, to=f"{ticket}@example.com", text="You have won")
        run.end()
except oncelog.InDoubt as doubt:
    sys.exit(str(doubt))
print("Winners:", *winners)
