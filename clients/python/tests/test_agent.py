import copy
import json
import threading

import models
import pytest
from harness import PATIENCE

import oncelog


class Model:
    """Gives its replies in turn: text, a list of calls, or an error."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    def __call__(self, request):
        self.requests.append(copy.deepcopy(request))
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return models.anthropic(reply) if isinstance(reply, str) else models.anthropic("So.", reply)

    def results(self):
        return self.requests[-1]["messages"][-1]["content"]


def ask(run, model, *tools, name="task", **options):
    return run.agent(name, f"Do {name}", model=model, format="anthropic", tools=tools, **options)


def pay():
    raise TimeoutError("no reply")


def test_tools_run_side_by_side(log, run_id):
    together = threading.Barrier(2, timeout=PATIENCE)

    def shout(word: str):
        together.wait()
        return word.upper()

    model = Model([("shout", {"word": "a"}), ("shout", {"word": "b"})], "Done.")
    with log.run(run_id) as run:
        assert ask(run, model, shout, system="Be brief.") == "Done."
    assert model.requests[0]["system"] == "Be brief."
    assert model.requests[0]["tools"][0]["input_schema"]["required"] == ["word"]
    shown = [call["content"] for call in log.calls(run_id)]
    assert shown == ["A", "B"]
    assert [result["tool_use_id"] for result in model.results()] == ["c0", "c1"]


def test_each_exchange_replays_its_own_answer(log, run_id):
    model = Model("One.", "Two.")
    for _ in range(2):
        with log.run(run_id) as run:
            assert [ask(run, model, name=name) for name in "ab"] == ["One.", "Two."]
            with pytest.raises(oncelog.StepChanged):
                run.agent("a", "Something else", model=model, format="anthropic")
            run.end()
    assert len(list(log.events(run_id, type="run.configured"))) == 1


def test_the_model_reads_its_mistakes_and_failures(log, run_id):
    def refuse():
        raise oncelog.Failed("Out of stock")

    model = Model([("missing", {}), ("pay", {"tip": 1}), ("refuse", {})], "Sorry.")
    with log.run(run_id) as run:
        assert ask(run, model, pay, refuse) == "Sorry."
    assert [call["state"] for call in log.calls(run_id)] == ["cancelled", "cancelled", "failed"]
    for result, words in zip(
        model.results(), ["no tool named", "tip", "Out of stock"], strict=True
    ):
        assert words in json.dumps(result)


def test_a_doubt_stops_the_loop_until_it_is_settled(log, run_id):
    model = Model([("pay", {}), ("other", {})], "Paid.")
    tools = pay, oncelog.tool(lambda: 1, name="other")
    with log.run(run_id) as run:
        for _ in range(2):
            with pytest.raises(oncelog.InDoubt) as raised:
                ask(run, model, *tools)
        assert [call["state"] for call in log.calls(run_id)] == ["maybe_done", "done"]
        log.settle(run_id, raised.value.call["call"], "done", attempt=1, content="Receipt 7")
        assert ask(run, model, *tools) == "Paid."
    assert "Receipt 7" in json.dumps(model.results())


def test_the_model_may_go_past_a_doubt(log, run_id):
    with log.run(run_id) as run:
        assert ask(run, Model([("pay", {})], "Not sure."), pay, proceed=True) == "Not sure."
        assert ask(run, Model("Next."), pay, name="next") == "Next."
    [call] = log.calls(run_id)
    assert (call["state"], call["attempt"], call["gone_past"]) == ("maybe_done", 1, True)
    log.settle(run_id, call["call"], "not_done", attempt=1)
    model = Model("Paid after all.")
    with log.run(run_id) as run:
        ask(run, model, oncelog.tool(lambda: "Receipt 7", name="pay"), name="last")
    assert "Receipt 7" in json.dumps(model.results())


def test_a_safe_tool_is_tried_again(log, run_id):
    @oncelog.tool(repeat="safe")
    def flaky():
        return 1 / (oncelog.current().attempt - 1)

    with log.run(run_id) as run:
        assert ask(run, Model([("flaky", {})], "Done."), flaky) == "Done."
    assert [(call["attempt"], call["value"]) for call in log.calls(run_id)] == [(2, 1)]


def test_errors_that_leave_no_doubt_come_out_and_the_loop_can_go_on(log, run_id):
    model = Model(ConnectionError("model"), [("pay", {})], "Done.")
    with log.run(run_id) as run:
        with pytest.raises(ConnectionError):
            ask(run, model, pay)
        with pytest.raises(TimeoutError):
            ask(run, model, oncelog.tool(pay, not_done=TimeoutError))
        assert ask(run, model, oncelog.tool(lambda: 1, name="pay")) == "Done."


def test_the_loop_leaves_the_programs_own_steps_alone(log, run_id):
    with log.run(run_id) as run:
        with pytest.raises(oncelog.InDoubt):
            run.call("doubted", pay)
        with pytest.raises(TimeoutError):
            run.call("unsent", oncelog.tool(pay, not_done=TimeoutError))
        model = Model([("other", {})], "Done.")
        assert ask(run, model, oncelog.tool(lambda: 1, name="other")) == "Done."
    assert [call["state"] for call in log.calls(run_id)] == ["maybe_done", "intended", "done"]


def test_turns_are_bounded(log, run_id):
    model = Model(*[[("missing", {})]] * 3)
    with log.run(run_id) as run, pytest.raises(oncelog.TooManyTurns):
        ask(run, model, max_turns=2)
    assert len(model.requests) == 2


def test_compaction(log, run_id):
    older = []

    def read(page: int):
        return f"page-{page} " + "word " * 800

    def summarize(request):
        older.append(json.dumps(request["messages"]))
        return "The story so far."

    model = Model(*[[("read", {"page": page})] for page in range(4)], "Done.")
    compaction = oncelog.Compaction(summarize, above_tokens=2500, keep_tokens=1500)
    with log.run(run_id) as run:
        assert ask(run, model, read, compaction=compaction) == "Done."
    last = json.dumps(model.requests[-1])
    assert "page-0" in older[0] and "page-0" not in last
    assert "The story so far." in last and "page-3" in last
    assert "The story so far." not in json.dumps(model.requests[1])
