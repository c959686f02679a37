"""A done call whose value the log lacks."""

import contextlib
import re
import shlex
import subprocess
from dataclasses import dataclass

import pytest
from harness import BINARY, environment

import oncelog


@dataclass
class Receipt:
    id: int


def unstorable() -> Receipt:
    return Receipt(object())


def slow() -> Receipt:
    raise TimeoutError


@pytest.mark.parametrize("name", ["pay", "7", "-p"])
@pytest.mark.parametrize(
    "tool", [unstorable, oncelog.tool(slow, probe=oncelog.Done)], ids=["unstorable", "settled"]
)
def test_the_error_has_the_command_that_supplies_it(reader, run_id, tool, name):
    with pytest.raises(oncelog.Unstorable) as lost, reader.run(run_id) as run:
        run.call(name, tool)
    words = shlex.split(re.search("`(oncelog settle .*)`", str(lost.value))[1])
    words[words.index("JSON")] = '{"id":17}'
    subprocess.run([BINARY, *words[1:]], env=environment(ONCELOG_URL=reader.url), check=True)
    with reader.run(run_id) as run:
        assert run.call(name, tool) == Receipt(17)


def test_none_is_a_value_where_the_annotation_or_the_tool_says_so(log, run_id):
    def optional() -> Receipt | None:
        raise TimeoutError

    def careless() -> Receipt:
        return None

    for _ in range(2):
        with log.run(run_id) as run:
            assert run.call("a", oncelog.tool(optional, probe=oncelog.Done)) is None
            assert run.call("b", careless) is None


def test_a_person_settles_it_and_supplies_the_value_later(log, run_id):
    with log.run(run_id) as run:
        with contextlib.suppress(oncelog.InDoubt):
            run.call("pay", slow)
        log.settle(run_id, "pay", "done", attempt=1)
        with pytest.raises(oncelog.Unstorable, match="settled without the value"):
            run.call("pay", slow)
    log.settle(run_id, "pay", "done", attempt=1, value={"id": 3})
    with log.run(run_id) as run:
        assert run.call("pay", slow) == Receipt(3)


def test_what_an_earlier_client_went_past_with_none_replays_so(log, run_id):
    with log.run(run_id) as run:
        log.ask(run_id, epoch=run.epoch, id="pay", attempt_id="a", tool="slow", input={})
    log.settle(run_id, "pay", "done", attempt=1)
    with log.run(run_id) as run:
        assert run.call("pay", slow) is None
