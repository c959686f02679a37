"""The examples that call a service which knows nothing of oncelog, killed at each step."""

import json
import mailbox
import subprocess
import urllib.parse
import uuid

import pytest
from aiosmtpd.handlers import Mailbox
from aiosmtpd.smtp import SMTP
from harness import environment, serving


class Stripe:
    """Refunds by Stripe's rules: limits come before the key, and a key replays its first reply."""

    def __init__(self, proxy):
        self.proxy, self.refunds, self.replies, self.limited = proxy, [], {}, set()

    def __call__(self, method, path, headers, body):
        assert (method, path) == ("POST", "/v1/refunds")
        if self.proxy.before(method, path, body):
            return None
        reply = self.answer(headers["Idempotency-Key"], dict(urllib.parse.parse_qsl(body.decode())))
        if self.proxy.after(method, path, body):
            return None
        return reply[0], "application/json", json.dumps(reply[1]).encode(), reply[2]

    def answer(self, key, form):
        if key not in self.limited and form["payment_intent"] == "pi_busy":
            self.limited.add(key)
            error = {"type": "invalid_request_error", "code": "lock_timeout", "message": "Locked"}
            return 429, {"error": error}, {"Stripe-Should-Retry": "true"}
        if key in self.replies:
            return *self.replies[key], {"Idempotent-Replayed": "true"}
        if form["payment_intent"] == "pi_disputed":
            error = {"type": "invalid_request_error", "message": "This charge is disputed"}
            self.replies[key] = 400, {"error": error}
        else:
            self.refunds.append(form)
            self.replies[key] = 200, {"object": "refund", "id": f"re_{len(self.refunds)}"}
        return *self.replies[key], {}


@pytest.fixture
def refunding(example, proxy):
    stripe = Stripe(proxy)
    with serving(stripe) as url:
        access = {"STRIPE_API_KEY": "sk_test_mock", "STRIPE_API_BASE": url}
        yield stripe, example("stripe_refund.py", "pi_first", **access)


def test_stripe_refund(refunding):
    stripe, script = refunding
    crashes = 0
    for _, _, again in script.crashes("pi_busy"):
        crashes += 1
        assert again() == (0, f"Refund: re_{crashes + 1}\n")
        assert stripe.refunds[1:] == [{"payment_intent": "pi_busy", "amount": "1999"}] * crashes
    assert crashes >= 18  # More if the pause before the retry was asked about.


def test_a_refund_that_stripe_refuses_has_failed(refunding, tmp_path, reader, run_id):
    stripe, script = refunding
    code, output = script.run(tmp_path, [run_id, "pi_disputed"])
    assert (code, len(stripe.refunds)) == (1, 1)
    assert "Failed: status 400: This charge is disputed" in output
    assert reader.get_call(run_id, "refund")["state"] == "failed"


class Relay(Mailbox):
    """Turns the first mail to each address at grey.example away for now."""

    def __init__(self, archive, proxy):
        super().__init__(archive)
        self.proxy, self.known = proxy, set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address == "nobody@example.com":
            return "550 No such user"
        if address.endswith("@grey.example") and address not in self.known:
            self.known.add(address)
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.proxy.before("POST", "", b""):
            return "451 Lost"
        reply = await super().handle_DATA(server, session, envelope)
        self.proxy.after("POST", "", b"")
        return reply


@pytest.fixture
def mailing(example, proxy, loop, tmp_path):
    relay = Relay(tmp_path / "archive", proxy)
    listening = loop.loop.create_server(
        lambda: SMTP(relay, hostname="relay", loop=loop.loop), "127.0.0.1", 0
    )
    listener = loop.wait(listening)
    yield example(
        "smtp_mail.py",
        "first@example.com",
        SMTP_HOST="127.0.0.1",
        SMTP_PORT=str(listener.sockets[0].getsockname()[1]),
        ARCHIVE=str(tmp_path / "archive"),
        QUIET_MS="100",  # The relay stores a mail before it lets the sender be killed, or never.
    )
    loop.loop.call_soon_threadsafe(listener.close)


def test_smtp_mail(mailing, tmp_path, reader):
    crashes = 0
    for _, run, again in mailing.crashes("ada@example.com"):
        crashes += 1
        assert again() == (0, "Sent.\n")
        ids = [mail["Message-ID"].strip() for mail in mailbox.Maildir(tmp_path / "archive")]
        assert len(ids) == crashes + 1
        assert f"<{reader.get_call(run, 'confirm')['key']}@shop.example.com>" in ids
    assert crashes == 10


@pytest.mark.parametrize(
    ("to", "state", "attempts"),
    [("a@grey.example", "done", 2), ("nobody@example.com", "failed", 1)],
)
def test_a_mail_that_the_relay_refuses(mailing, tmp_path, reader, run_id, to, state, attempts):
    mailing.run(tmp_path, [run_id, to])
    call = reader.get_call(run_id, "confirm")
    assert (call["state"], call["attempt"]) == (state, attempts)
    assert len(mailbox.Maildir(tmp_path / "archive")) == attempts


@pytest.fixture
def git(tmp_path):
    def git(place, *words):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = ["git", "-C", tmp_path / place, *who, *map(str, words)]
        return subprocess.check_output(command, env=environment(HOME=str(tmp_path)), text=True)

    git("", "init", "-q", "--bare", "origin")
    git("origin", "config", "core.logAllRefUpdates", "always")
    git("", "init", "-q", "clone")
    git("clone", "remote", "add", "origin", tmp_path / "origin")
    git("clone", "commit", "-q", "--allow-empty", "-m", "Release")
    return git


@pytest.mark.parametrize("overtaken", [False, True])
def test_git_push(example, git, tmp_path, overtaken):
    script = example("git_push.py", GIT_DIR=str(tmp_path / "clone/.git"), HOME=str(tmp_path))
    head = git("clone", "rev-parse", "HEAD").strip()
    crashes = pushed = 0
    for _, run, again in script.crashes():
        crashes += 1
        ref, moves = f"refs/heads/release/{run}", [head]
        if git("origin", "for-each-ref", ref):
            pushed += 1
            if overtaken:
                later = git("origin", "commit-tree", f"{head}^{{tree}}", "-p", head, "-m", run)
                moves.insert(0, later.strip())
                git("origin", "update-ref", ref, moves[0])
        assert again() == (0, f"Pushed {head}\n")
        assert git("origin", "reflog", "show", "--format=%H", ref).split() == moves
    assert (crashes, pushed) == (12, 4)


def test_a_push_to_a_branch_that_has_moved_on_has_failed(example, git, tmp_path, reader):
    script = example("git_push.py", GIT_DIR=str(tmp_path / "clone/.git"), HOME=str(tmp_path))
    run = f"run-{uuid.uuid4()}"
    other = git("clone", "commit-tree", "HEAD^{tree}", "-m", "Another").strip()
    git("clone", "push", "-q", "origin", f"{other}:refs/heads/release/{run}")
    assert "has moved on without" in script.run(tmp_path, [run])[1]
    assert reader.get_call(run, "push")["state"] == "failed"
