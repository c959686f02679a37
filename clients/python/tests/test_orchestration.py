"""A program's steps that wait, and the routes of orchestration."""

import contextlib
import json
import subprocess

import pytest
from harness import BINARY, Guarded, Server, wait_for

import oncelog
from oncelog import proofs


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(cents: int):
        paid.append(cents)
        return cents

    return pay


def step(log, run_id, tool, name="pay", cents=5):
    with log.run(run_id) as run:
        return run.call(name, tool, cents=cents)


def test_each_decision_reaches_its_own_call(log, run_id, pay, paid):
    tool = oncelog.tool(pay, approval=True, approval_ttl_ms=3_600_000)
    for cents, name in enumerate(["yes", "less", "no"], 1):
        with pytest.raises(oncelog.AwaitingApproval) as raised:
            step(log, run_id, tool, name, cents)
        assert isinstance(raised.value, oncelog.Waiting)
        assert raised.value.call["approval_expires_at"]
    assert (log.get_run(run_id)["status"], paid) == ("idle", [])
    listed = [call["call"] for call in log.approvals(page_size=2) if call["run"] == run_id]
    assert sorted(listed) == ["less", "no", "yes"]

    assert log.approve(run_id, "yes")["state"] == "intended"
    assert log.approve(run_id, "less", input={"cents": 0})["changed"]
    log.refuse(run_id, "no", reason="Too much")
    for _ in range(2):  # The second time, the run has ended.
        with log.run(run_id) as run:
            for _ in range(2):
                assert [run.call("yes", tool, cents=1), run.call("less", tool, cents=2)] == [1, 0]
                with pytest.raises(oncelog.Cancelled, match="Too much"):
                    run.call("no", tool, cents=3)
            with pytest.raises(oncelog.StepChanged):
                run.call("less", tool, cents=0)
            run.end()
    assert paid == [1, 0]


def test_a_decision_for_another_input_is_refused(log, run_id, pay):
    with pytest.raises(oncelog.AwaitingApproval) as raised:
        step(log, run_id, oncelog.tool(pay, approval=True), "pay", 1)
    for decide in (log.approve, log.refuse):
        with pytest.raises(oncelog.ApiError, match=r"^wrong_state"):
            decide(run_id, "pay", key="0" * len(raised.value.call["key"]))
        with pytest.raises(oncelog.ApiError, match="hold 1"):
            decide(run_id, "pay", hold=2)
    seen = raised.value.call
    assert log.approve(run_id, "pay", key=seen["key"], hold=seen["hold"])["state"] == "intended"


def test_the_twin_of_a_doubt_awaits_approval(log, run_id):
    with log.run(run_id) as run:
        for name, error in [("one", oncelog.InDoubt), ("twin", oncelog.AwaitingApproval)]:
            with pytest.raises(error) as raised:
                run.call(name, lambda: 1 / 0)
    assert raised.value.call["twin"] == "one"


def test_what_the_server_decided_is_covered_by_the_hash(log, run_id, pay):
    with pytest.raises(oncelog.Waiting):
        step(log, run_id, oncelog.tool(pay, approval=True))
    lines = list(log.export_run(run_id))
    proofs.check_chain(lines)
    assert any("decided" in json.loads(line) for line in lines)
    with pytest.raises(oncelog.BadProof, match="does not match"):
        proofs.check_chain([line.replace('"decided":"', '"decided":" ') for line in lines])


def test_a_change_that_does_not_fit_the_tool_leaves_no_doubt(log, run_id, pay):
    tool = oncelog.tool(pay, approval=True)
    with pytest.raises(oncelog.Waiting):
        step(log, run_id, tool)
    log.approve(run_id, "pay", input={"euros": 1})
    with pytest.raises(oncelog.AwaitingApproval, match="'cents'") as held:
        step(log, run_id, tool)
    log.approve(run_id, "pay", input={"cents": 1}, key=held.value.call["key"])
    step(log, run_id, tool)
    assert log.get_call(run_id, "pay")["state"] == "done"


def test_once_waits_for_its_owner_and_then_has_its_result(log, run_id, pay, paid):
    tool = oncelog.tool(pay, once=lambda cents: f"{run_id}:{cents}")
    lost = oncelog.tool(lambda cents: 1 / 0, name="pay").using(once=f"{run_id}:5")
    with pytest.raises(oncelog.InDoubt):
        step(log, run_id, lost)
    with pytest.raises(oncelog.OnceTaken) as raised:
        step(log, f"{run_id}-2", tool)
    assert raised.value.call["owner"] == {"run": run_id, "call": "pay"}
    log.settle(run_id, "pay", "done", attempt=1, value="Receipt 7")
    wait_for(lambda: log.get_call(f"{run_id}-2", "pay")["state"] == "done")
    assert [step(log, f"{run_id}-{n}", tool) for n in (2, 3)] == ["Receipt 7"] * 2
    assert step(log, f"{run_id}-4", tool, cents=6) == 6
    with pytest.raises(TypeError, match="once must be"):
        step(log, f"{run_id}-5", tool.using(once=lambda cents: None))
    assert paid == [6]


def test_adopt_answers_for_an_equal_call_until_it_is_delivered(log, run_id, pay, paid):
    tool = oncelog.tool(pay).using(adopt=True)
    step(log, run_id, tool, "first")
    with log.run(run_id) as run:
        assert (run.call("again", tool, cents=5), paid) == (5, [5])
        run.delivered("again")
        run.call("meant", tool, cents=5)
    assert [call["call"] for call in log.calls(run_id)] == ["first", "meant"]
    assert paid == [5, 5]


def test_a_child_is_made_once_and_heard(log, run_id):
    def child(name):
        with log.run(run_id) as run:
            return run.child(name, f"Do {name}", agent={"system": "Be brief."})

    children = {}
    for name in "aab":
        with pytest.raises(oncelog.ChildRunning) as raised:
            child(name)
        children[name] = raised.value.call["child"]
    assert sorted(log.get_run(run_id)["children"]) == sorted(children.values())
    assert log.transcript(children["a"])["messages"][0]["content"][0]["text"] == "Do a"
    for name, outcome in [("a", "completed"), ("b", "failed")]:
        with log.run(children[name]) as run:
            assert (run.view["parent"], run.view["agent"]) == (run_id, {"system": "Be brief."})
            run.end(outcome, f"Word of {name}")
    for _ in range(2):
        assert child("a") == "Word of a"
        with pytest.raises(oncelog.Failed, match="Word of b"):
            child("b")
        with log.run(run_id) as run:
            run.end()


def test_triggers(log, run_id):
    names = [f"{run_id}/{letter}" for letter in "ab"]
    log.set_trigger(names[0], run=run_id, content="Up", cron="0 9 1 1 *", tz="Asia/Tokyo")
    log.set_trigger(names[1], run=run_id, content="Seen", on={"type": f"x.{run_id}"})
    due = log.trigger(names[0], from_time="2040-06-01T00:00:00Z")["next"]
    assert due[0] == "2041-01-01T00:00:00.000Z"
    assert set(names) <= {trigger["name"] for trigger in log.triggers(page_size=1)}
    log.append(f"{run_id}-source", [{"id": "e", "type": f"x.{run_id}", "data": {}}])
    wait_for(lambda: run_id in [run["run"] for run in log.runs(prefix=run_id)])
    assert [event["data"]["author"] for event in log.events(run_id)] == [f"trigger:{names[1]}"]
    assert not list(log.feed(type="trigger.set"))
    assert list(log.feed(type="trigger.set", internal=True))
    for name in names:
        log.remove_trigger(name)
    with pytest.raises(oncelog.ApiError, match="no_such_trigger"):
        log.trigger(names[0])


def test_blobs(log, run_id):
    log.checkpoint(run_id)
    for content in (b"\0\xff", b""):
        stored = [log.put_blob(run_id, content) for _ in range(2)]
        assert [blob["new"] for blob in stored] == [True, False]
        assert log.blob(run_id, stored[0]["sha256"]) == content
    kinds = [json.loads(line)["type"] for line in log.export_run(run_id, blobs=True)]
    assert kinds == ["blob.stored"] * 2


def test_rewind_and_fork_name_what_they_cannot_undo(log, run_id, pay):
    def texts(run):
        return [message["content"][0]["text"] for message in log.transcript(run)["messages"]]

    for _ in range(2):
        with log.run(run_id) as run:
            run.say("one", "One")
            seq = run.checkpoint("start")["seq"]
            run.say("two", "Two")
            run.call("pay", pay, cents=5)
    assert [event["seq"] for event in log.events(run_id, type="checkpoint")] == [seq]
    fork = log.fork(run_id, f"{run_id}-fork", at=seq, labels={"a": "b"})
    assert (fork["forked_from"], fork["labels"]) == ({"run": run_id, "at": seq}, {"a": "b"})
    assert texts(fork["run"]) == ["One"]
    for dry_run, left in [(True, ["One", "Two"]), (False, ["One"])]:
        kept = log.rewind(run_id, to=seq, dry_run=dry_run)["kept_effects"]
        assert ([call["call"] for call in kept], texts(run_id)) == (["pay"], left)


def test_files_go_back_with_the_clients_token_and_authority(
    connect, tmp_path, monkeypatch, request
):
    server = Guarded(tmp_path, worker="read,write")
    request.addfinalizer(server.kill)
    monkeypatch.setenv("ONCELOG", BINARY)
    monkeypatch.setenv("ONCELOG_TOKEN", "another")
    log, run_id = connect(server.url, **server.access("worker")), "--a $(run)"
    file = tmp_path / "my $HOME; files/notes"
    file.parent.mkdir()
    file.write_text("v1")
    edit = oncelog.tool(lambda: file.write_text("v2"), name="edit", edits=file.parent)
    for _ in range(2):
        with log.run(run_id) as run:
            run.call("edit", edit)
    [checkpoint] = log.events(run_id, type="checkpoint")
    for dry_run, text in [(True, "v2"), (False, "v1")]:
        done = log.rewind(run_id, to=checkpoint["seq"], dir=file.parent, dry_run=dry_run)
        assert (done["write"], file.read_text()) == (["notes"], text)

    astray = oncelog.tool(edit.function, name="other", edits=tmp_path / "missing")
    with log.run(run_id) as run:
        assert run.checkpoint("again", dir=file.parent)["uploaded"] == 0
        with pytest.raises(oncelog.OncelogError, match=r"oncelog checkpoint.*missing"):
            run.call("astray", astray)
    assert file.read_text() == "v1"
    with pytest.raises(ValueError, match="empty"):
        log.rewind(run_id, to=checkpoint["seq"], dir="")


def test_a_fact_is_renewed_unless_it_is_a_step(log, run_id):
    for _ in range(2):
        with log.run(run_id) as run:
            run.record_fact("price", 5, source="shop", step="first")
            run.record_fact("stock", 0, source="shop", verified_at="2020-01-01T00:00:00Z", ttl_ms=1)
    names = [event["data"]["name"] for event in log.events(run_id, type="fact.recorded")]
    assert names == ["price", "stock", "stock"]
    facts = [(fact["name"], fact["value"], fact["stale"]) for fact in log.facts(run_id)]
    assert facts == [("price", 5, False), ("stock", 0, True)]
    assert list(log.facts(run_id, at=1)) == []


def test_tasks(log, run_id):
    log.set_canonical_task(run_id, titles=[f"Sweep {run_id}", f"Tidy {run_id}"])
    assert run_id in [task["name"] for task in log.canonical_tasks()]
    with log.run(run_id) as run:
        for _ in range(2):
            run.add_task("a", f"Sweep {run_id}", embedding=[1, 0])
            run.close_task("a")
        for title, embedding in [(f"Tidy {run_id}", None), ("Other", [1, 0.01])]:
            with pytest.raises(oncelog.DuplicateTask) as raised:
                run.add_task("b", title, embedding=embedding)
            assert raised.value.problem["task"] == "a"
        with pytest.raises(oncelog.NotWorthIt):
            run.add_task("b", "Gild", cost=2, value=1)
        run.add_task("b", "Gild", parent="a", cost=2, value=1, anyway=True)
    tasks = [(task["task"], task["state"]) for task in log.tasks(run_id, page_size=1)]
    assert tasks == [("a", "done"), ("b", "open")]
    log.remove_canonical_task(run_id)
    assert run_id not in [task["name"] for task in log.canonical_tasks()]


def test_after_a_restore_a_new_step_goes_to_its_probe_first(connect, tmp_path, pay, paid):
    with contextlib.ExitStack() as stack:
        stack.callback((first := Server(tmp_path / "data")).kill)
        step(connect(first.url), "job", pay, "before", 1)
        connect(first.url).backup(tmp_path / "backup")
        restore = [BINARY, "restore", tmp_path / "backup", "--data", tmp_path / "restored"]
        subprocess.run(restore, check=True, capture_output=True)
        stack.callback((second := Server(tmp_path / "restored")).kill)
        log = connect(second.url)
        found = oncelog.tool(pay, probe=lambda cents: oncelog.Done("found"))
        assert step(log, "job", found, "lost", 2) == "found"
        absent = oncelog.tool(pay, probe=lambda cents: oncelog.Absent(sealed=True))
        assert step(log, "job", absent, "new", 3) == 3
        with pytest.raises(oncelog.InDoubt) as raised:
            step(log, "job", pay, "blind", 4)
    assert (raised.value.call["restored"], paid) == (True, [1, 3])


def test_a_replay_renews_no_fact_and_a_new_look_does(log, run_id):
    def job(*prices):
        with log.run(run_id) as run:
            for n, price in enumerate(prices):
                look = run.memo if n % 2 else run.call
                run.record_fact("price", look(f"look-{n}", lambda p=price: p), source="shop")
        return [event["data"]["value"] for event in log.events(run_id, type="fact.recorded")]

    assert job(5, 6) == job(5, 6) == [5, 6]
    assert job(5, 6, 6) == job(5, 6, 6) == [5, 6, 6]
    with log.run(run_id) as run:
        run.memo("look-3", lambda: 5)  # It stops before it records that.
    assert job(5, 6, 6, 5) == job(5, 6, 6, 5) == [5, 6, 6, 5]
    with log.run(run_id) as run:
        run.record_fact("price", 5, source="shop")
    with log.run(run_id) as run:
        run.call("again", oncelog.tool(lambda: None, name="other"))
        run.record_fact("price", 5, source="shop")
    with log.run(run_id) as run:
        run.memo("anew", lambda: None)
        run.record_fact("price", 5, source="shop")
    assert job() == [5, 6, 6, 5, 5, 5, 5]


def test_own_budget_trust_and_a_dry_erasure(log, run_id):
    log.set_policy(run_id, {"max_steps": 1})
    with log.run(run_id) as run, pytest.raises(oncelog.ChildRunning) as waiting:
        run.child("help", "Go.")
    child = waiting.value.call["child"]
    plan = log.erase(run_id, dry_run=True)
    assert plan == {"run": run_id, "erased": False, "descendants": [child]}
    log.trust(run_id, reason="Checked.")
    assert next(log.events(run_id, type="run.trusted"))["data"] == {"reason": "Checked."}
    for own in (False, True):
        log.fork(run_id, f"{run_id}-{own}", at=1, own_budget=own)
    with log.run(f"{run_id}-False") as run, pytest.raises(oncelog.OverBudget):
        run.call("a", lambda: 1)
    with log.run(f"{run_id}-True") as run:
        assert run.call("a", lambda: 1) == 1
    with pytest.raises(oncelog.ApiError, match="reason"):
        log.erase(run_id)
    assert log.erase(run_id, reason="asked") == plan | {"erased": True}
