"""A mail over SMTP, which is found again by its Message-ID.

Usage: python smtp_mail.py RUN ADDRESS. Kill it at any point, and run it again. The relay at
SMTP_HOST and SMTP_PORT must put a copy of each mail that it accepts into the Maildir ARCHIVE.
"""

import mailbox
import os
import smtplib
import sys
from contextlib import closing
from email.message import EmailMessage

import oncelog

RELAY = os.environ.get("SMTP_HOST", "localhost"), int(os.environ.get("SMTP_PORT", 25))
ARCHIVE = os.environ["ARCHIVE"]
# How long after a crash a mail can still turn up in the archive. A later one would go twice.
QUIET_MS = int(os.environ.get("QUIET_MS", 600_000))

log = oncelog.Client()


def message_id() -> str:
    return f"<{oncelog.current().key}@shop.example.com>"


def find_mail(to: str, text: str) -> oncelog.Done | oncelog.Absent:
    ids = (mail.get("Message-ID", "").strip() for mail in mailbox.Maildir(ARCHIVE, create=False))
    return oncelog.Done() if message_id() in ids else oncelog.Absent()


def refusal(code: int, reply: str | bytes) -> Exception:
    text = f"the relay said {code} {reply!r}"
    if 400 <= code < 500:
        return oncelog.NotDone(text)
    return oncelog.Failed(text) if code >= 500 else oncelog.Unclear(text)


@log.tool(probe=find_mail, quiet_after_ms=QUIET_MS, retry=oncelog.Retry(for_ms=3_600_000))
def send_mail(to: str, text: str) -> None:
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "orders@shop.example.com", to, "Your order"
    mail["Message-ID"] = message_id()
    mail.set_content(text)
    try:
        relay = smtplib.SMTP(*RELAY, local_hostname="shop.example.com", timeout=30)
    except OSError as error:
        raise oncelog.NotDone(f"no connection to the relay: {error}") from error
    # A reply says that the mail was refused. A connection that breaks leaves a doubt.
    with closing(relay):
        try:
            relay.send_message(mail)
        except smtplib.SMTPRecipientsRefused as error:
            raise refusal(*next(iter(error.recipients.values()))) from error
        except (smtplib.SMTPSenderRefused, smtplib.SMTPDataError) as error:
            raise refusal(error.smtp_code, error.smtp_error) from error


with log.run(sys.argv[1], take_over=True) as run:
    run.call("confirm", send_mail, to=sys.argv[2], text="It is on its way.")
    run.end()
print("Sent.")
