"""The programs of the how-to pages, as they stand there."""

import re
import subprocess
import sys

from harness import ROOT, environment, python, resting

import oncelog


def blocks(page):
    text = (ROOT / "docs/how-to" / page).read_text()
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def test_a_program_that_runs_for_days(server, reader, tmp_path):
    work, ask, *_ = blocks("run-for-days.md")
    command, env = [sys.executable, "-uc", work], environment(ONCELOG_URL=server.url)
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as worker:
        try:
            for _ in range(2):
                asked = python("-c", ask, cwd=tmp_path, ONCELOG_URL=server.url)
                assert asked.stdout == "{'text': 'Thanks'}\n", asked.stderr
            reader.start(
                "ticket-8", input={"order": 1, "cents": 10_001}, labels={"pool": "support"}
            )
            resting(reader, "ticket-8", "approve")
            reader.cancel("ticket-8")
            assert list(reader.watch("ticket-8"))[-1]["outcome"] == "cancelled"
        finally:
            worker.kill()
        assert worker.stdout.read().splitlines() == [
            "Refunded 500 for order 41",
            "Mail: Your money is on its way.",
            "Mail: Your ticket was closed.",
        ]


def test_the_patched_handler_takes_over_an_old_run(reader, run_id):
    sent = []
    page = {"send_mail": oncelog.tool(lambda text: sent.append(text), name="send_mail")}
    exec(blocks("deploy.md")[0], page)
    with reader.run(run_id) as run:
        run.call("tell", page["send_mail"], text="Your money is on its way.")
        reader.signal(run_id, "reply")
        run.wait_for("answer", signal="reply")
    oncelog.check_replay(reader, run_id, page["handle"])
    with reader.run(run_id) as run:
        page["handle"](run)
    assert len(sent) == 1
