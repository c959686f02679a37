"""What the client spares itself downloading, and that no tool or model can tell."""

import pytest
from harness import serving
from models import Model, ask

import oncelog

BULK = "x" * 20_000


@pytest.fixture
def counted(connect, proxy):
    """A client, and the size of each reply that it gets."""
    sizes = []

    def answer(*request):
        reply = proxy(*request)
        sizes.append(len(reply[2]))
        return reply

    with serving(answer) as url:
        yield connect(url), sizes


def test_a_step_downloads_neither_its_input_nor_its_result(counted, run_id):
    log, sizes = counted
    with log.run(run_id) as run:
        assert run.call("big", lambda text: [text], text=BULK) == [BULK]
    assert sum(sizes) < len(BULK) / 4


def test_each_attempt_gets_the_stored_input(log, run_id):
    seen = []

    @oncelog.tool(repeat="safe")
    def take(order):
        seen.append(list(order))
        order.clear()
        raise TimeoutError

    for orders in ([{"a": 1, "b": 2}, {"b": 2, "a": 1}], [{"b": 2, "a": 1}]):
        with log.run(run_id) as run:
            for order in orders:
                with pytest.raises(oncelog.InDoubt) as doubt:
                    run.call("take", take, order=order)
                assert doubt.value.call["input"] == {"order": {"a": 1, "b": 2}}
    assert seen == [["a", "b"]] * 3


@pytest.mark.parametrize("compaction", [None, oncelog.Compaction(str, 10**6, 100)])
def test_the_loop_downloads_only_the_end_of_the_transcript(counted, run_id, compaction):
    def read(page):
        return BULK

    (log, sizes), turns = counted, 12
    model = Model(*[[("read", {"page": page})] for page in range(turns)], "Read.")
    with log.run(run_id) as run:
        assert ask(run, model, read, compaction=compaction) == "Read."
    assert len(model.requests[-1]["messages"]) == 1 + 2 * turns
    # The server sends a turn's last message once more, since that may have grown.
    assert max(sizes) < 2.2 * len(BULK)
    assert sum(sizes) < 1.5 * turns * len(BULK)


def test_the_model_gets_the_whole_transcript_whatever_it_did_to_the_last(log, reader, run_id):
    def read(page):
        return "y" * 400

    script = Model(*[[("read", {"page": page})] for page in range(8)], "Read.")

    def model(request):
        assert request == reader.transcript(run_id, format="anthropic")
        response = script(request)
        request["messages"][0]["content"].clear()
        request["messages"].append("spoilt")
        return response

    compaction = oncelog.Compaction(lambda older: "So far.", 500, 200)
    with log.run(run_id) as run:
        assert ask(run, model, read, compaction=compaction) == "Read."
    assert list(reader.events(run_id, type="compaction"))
