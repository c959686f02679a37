"""Runs in flight whose code changes: in a pool, and under check_replay."""

import asyncio
import contextlib
import hashlib
import re
import shlex
import subprocess

import pytest
from harness import BINARY, Guarded, Mail, environment, resting, start, wait_for, working
from models import Model, ask

import oncelog

pytestmark = pytest.mark.usefixtures("short_claims")


def program(mail, name="mail", text="Hello", before_wait=lambda run: None):
    def handle(run):
        run.call(name, mail.tool, text=text)
        before_wait(run)
        run.end(value=run.wait_for("answer", signal="reply"))

    return handle


@pytest.fixture
def mail(reader, run_id):
    """The old code has sent it, and waits."""
    mail = Mail()
    start(reader, run_id)
    with working(reader, run_id, program(mail)):
        resting(reader, run_id, "wait_signal")
    return mail


def problems(log, run_id, handler):
    version = log.get_run(run_id)["version"]
    with pytest.raises(oncelog.ReplayFailed) as raised:
        oncelog.check_replay(log, run_id, handler)
    assert log.get_run(run_id)["version"] == version
    return "\n".join(raised.value.problems)


def failure(log, run_id):
    def errors():
        return [
            e["data"]["error"]
            for e in log.events(run_id, type="lease.ended")
            if "error" in e["data"]
        ]

    return wait_for(errors)[0]


def test_a_renamed_step_is_held(reader, run_id, mail):
    renamed = program(mail, name="notify")
    assert "the new step 'notify' equals it" in problems(reader, run_id, renamed)
    reader.signal(run_id, "reply", 1)
    with working(reader, run_id, renamed):
        held = resting(reader, run_id, "approve")
    said = str(oncelog.AwaitingApproval(run_id, held))
    assert all(part in said for part in ("done step 'mail'", "old name", "again=True"))
    reader.refuse(run_id, "notify")
    with working(reader, run_id, program(mail)):
        assert reader.result(run_id) == 1
    assert mail.sent == ["Hello"]


def test_a_repeat_that_the_program_means_is_not_held(log, run_id):
    mail = Mail()
    for last in range(1, 4):
        with log.run(run_id) as run:
            for number in range(last):
                run.call(f"mail-{number}", mail.tool, text=1.0 if number else 1)
                with contextlib.suppress(oncelog.TimedOut):
                    run.wait_for(f"wait-{number}", signal="reply", timeout=0)
    with log.run(run_id) as run:
        run.call("today", mail.tool.using(again=True), text=1)
    with log.run(run_id) as run:
        run.call("outer", lambda: run.call("inner", mail.tool, text=1))
    assert len(mail.sent) == 5


def test_an_equal_step_that_failed_hides_no_skipped_one(log, run_id):
    def send():
        if oncelog.current().call == "first":
            raise oncelog.Failed("no")

    def steps(second):
        with log.run(run_id) as run:
            with pytest.raises(oncelog.Failed):
                run.call("first", send)
            run.call(second, send)

    steps("second")
    with pytest.raises(oncelog.AwaitingApproval, match="'second'"):
        steps("renamed")


def test_edited_arguments_are_shown_with_a_safe_way_on(reader, run_id, mail):
    def patched(run):
        program(mail, text="Hi" if run.patched("shorter") else "Hello")(run)

    assert '{"text":"Hi"}' in problems(reader, run_id, program(mail, text="Hi"))
    oncelog.check_replay(reader, run_id, patched)
    reader.signal(run_id, "reply", 1)
    with working(reader, run_id, program(mail, text="Hi")):
        said = failure(reader, run_id)
    assert 'stored: mail {"text":"Hello"}\n  now:    mail {"text":"Hi"}' in said
    assert "`run.patched`" in said
    with working(reader, run_id, patched):
        assert reader.result(run_id) == 1
    assert mail.sent == ["Hello"]


def test_an_inserted_step_is_left_out_of_runs_that_have_passed_it(reader, run_id, mail):
    def survey(run):
        run.call("survey", mail.tool, text=f"Survey of {run.id}")

    new = program(mail, before_wait=lambda run: run.patched("survey") and survey(run))
    assert "'survey' comes first" in problems(reader, run_id, program(mail, before_wait=survey))
    oncelog.check_replay(reader, run_id, new)
    fresh = f"{run_id}-new"
    reader.start(fresh, labels={"test": run_id})
    with working(reader, run_id, new):
        resting(reader, fresh, "wait_signal")
        for id in (run_id, fresh):
            reader.signal(id, "reply")
            reader.result(id)
    assert mail.sent == ["Hello", "Hello", f"Survey of {fresh}"]
    for id, answer in [(run_id, False), (fresh, True)]:
        version = reader.get_run(id)["version"]
        with reader.run(id) as run:
            assert (run.patched("survey"), run.patched("later")) == (answer, False)
        assert reader.get_run(id)["version"] == version


def test_steps_inside_a_tool_do_not_keep_a_patch_from_a_run(log, run_id):
    def outer():
        run.call("call", lambda: None)
        run.memo("memo", lambda: 1)
        run.say("word", "Hello")

    with log.run(run_id) as run:
        run.call("outer", outer)
    with log.run(run_id) as run:
        run.call("outer", outer)
        assert run.patched("new")
        run.say("word", "Hello")
        with pytest.raises(oncelog.StepChanged):
            run.say("word", "Other")


def test_an_approved_call_that_no_longer_fits_waits_for_a_person(reader, run_id):
    paid, model = [], Model([("refund", {"cents": 500})], "Done.")

    def handler(function):
        refund = oncelog.tool(function, name="refund", approval=True)
        return lambda run: run.end(value=ask(run, model, refund))

    old, new = handler(lambda cents: None), handler(lambda cents, why: paid.append(why))
    start(reader, run_id)
    with working(reader, run_id, old):
        call = resting(reader, run_id, "approve")["call"]
    oncelog.check_replay(reader, run_id, old)
    assert "no longer fits" in problems(reader, run_id, new)
    reader.approve(run_id, call)
    with working(reader, run_id, new):
        held = resting(reader, run_id, "approve")
        assert "'why'" in str(oncelog.AwaitingApproval(run_id, held))
        assert (held["unfit"], len(model.requests)) == (True, 1)
        reader.approve(run_id, call, input={"cents": 500, "why": "broken"})
        assert reader.result(run_id) == "Done."
    assert paid == ["broken"]
    oncelog.check_replay(reader, run_id, new)


def test_a_removed_step_is_named_with_the_way_out(reader, server, run_id):
    mail = Mail(approval=True)

    def new(run):
        run.end(value=1)

    start(reader, run_id)
    with working(reader, run_id, program(mail)):
        resting(reader, run_id, "approve")
    assert "did not meet it" in problems(reader, run_id, new)
    reader.approve(run_id, "mail")
    with working(reader, run_id, new):
        command = shlex.split(re.search("`(.*)`", failure(reader, run_id))[1])
        assert command == ["oncelog", "settle", run_id, "mail", "cancelled"]
        subprocess.run([BINARY, *command[1:]], env=environment(ONCELOG_URL=server.url), check=True)
        assert reader.result(run_id) == 1
    assert not mail.sent


def test_check_replay_runs_and_writes_nothing(tmp_path):
    ran = []

    def handle(run):
        run.memo("m", lambda: ran.append("memo"))
        run.record_fact("f", 1, source="test")
        run.add_task("t", "Task")
        ask(run, Model(lambda: ran.append("model") or "Yes."))
        with contextlib.suppress(Exception):
            run.call("c", oncelog.tool(fail, probe=lambda: ran.append("probe")))

    def fail():
        ran.append("tool")
        raise TimeoutError

    server = Guarded(tmp_path, worker="read,write", ci="read")
    with contextlib.ExitStack() as stack:
        stack.callback(server.kill)
        worker, ci = (
            stack.enter_context(oncelog.Client(server.url, **server.access(name)))
            for name in ("worker", "ci")
        )
        worker.start("r")
        oncelog.check_replay(ci, "r", handle)
        with worker.run("r") as run:
            handle(run)
        oncelog.check_replay(ci, "r", handle)
        assert ran == ["memo", "model", "tool", "probe"]
        renamed = problems(ci, "r", lambda run: run.memo("n", lambda: ran.append("memo")))
        assert "'memo:m' is stored, but the new step 'memo:n' comes first" in renamed
        assert "KeyError" in problems(ci, "r", lambda run: {}["order"])
        assert "another message" in problems(ci, "r", lambda run: run.say("task", "Other"))


def test_check_replay_takes_an_export_and_an_async_handler(
    reader, run_id, mail, tmp_path, monkeypatch
):
    monkeypatch.setenv("ONCELOG", BINARY)
    export = tmp_path / "run.jsonl"
    export.write_text("".join(f"{line}\n" for line in reader.export_run(run_id)))

    async def side_by_side(run):
        wait = run.wait_for("answer", signal="reply")
        await asyncio.gather(wait, run.call("mail", mail.tool, text="Hello"))

    asyncio.run(oncelog.acheck_replay(export, run_id, side_by_side))
    with pytest.raises(oncelog.ReplayFailed, match=r"'mail' \(mail\) is done"):
        oncelog.check_replay(export, run_id, lambda run: run.wait_for("answer", signal="reply"))
    with pytest.raises(TypeError, match="acheck_replay"):
        oncelog.check_replay(reader, run_id, side_by_side)


def test_a_step_may_have_any_name(log, run_id):
    names = ["note", "memo:m", "run:ended", "oncelog:x", "", "é" * 200, "a\nb", "\ud800", "step:a"]
    log.append(run_id, [{"id": "note", "type": "x.note", "data": {}}])
    mail = Mail()
    for _ in range(3):
        with log.run(run_id) as run:
            for name in names:
                run.call(name, mail.tool, text="Hello")
            assert [run.memo(name, lambda: 1) for name in ("m", "m" * 300)] == [1, 1]
            with pytest.raises(oncelog.StepChanged, match="stored"):
                run.call("note", mail.tool, text="Other")
            if run.epoch == 2:
                run.end()
    assert len(mail.sent) == len(names)
    id = "step:" + hashlib.sha256(b"note").hexdigest()[:32]
    assert log.get_event(run_id, id)["meta"] == {"name": "note"}


def test_such_a_name_that_an_earlier_client_stored_replays(log, run_id):
    epoch = log.resume(run_id, worker="old")["epoch"]
    log.ask(run_id, epoch=epoch, id="task:1", attempt_id="a", tool="mail", input={"text": "Hi"})
    log.release(run_id, epoch=epoch)
    with pytest.raises(oncelog.InDoubt), log.run(run_id) as run:
        run.call("task:1", Mail().tool, text="Hi")
