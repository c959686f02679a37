"""The example that opens the project's README, as it stands there."""

import re

import pytest
from harness import ROOT, python

# For each point, runs the example in a directory of that number, kills it there, and starts it
# again. A point is each of its lines and returns, and either side of each request to the server.
KILLER = """
import itertools, os, signal, sys
import httpx, oncelog

source = open("job.py").read()
SEND = oncelog._io.BlockingIo.send.__code__
oncelog.Client().health()

def start(point, kill):
    if child := os.fork():
        return child
    points = itertools.count()

    def watch(frame, event, value):
        ours = frame.f_code.co_filename == "job.py"
        if not (ours or frame.f_code is SEND):
            return None
        if (ours or event != "line") and next(points) == point:
            os.kill(os.getpid(), signal.SIGKILL)
        return watch

    os.chdir(str(point))
    sys.stdout = open("output", "w", buffering=1)
    code = compile(source.replace("order-42", f"{sys.argv[1]}-{point}"), "job.py", "exec")
    sys.settrace(watch if kill else None)
    exec(code, {})
    os._exit(0)

again = []
for point in itertools.count():
    os.mkdir(str(point))
    if os.waitpid(start(point, True), 0)[1] != signal.SIGKILL:
        break
    again.append(start(point, False))
print(*(os.waitpid(child, 0)[1] for child in again))
"""


@pytest.fixture(autouse=True)
def job(tmp_path):
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "job.py").write_text(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])


def test_it_prints_what_it_does(server, tmp_path):
    first, second = (python("job.py", cwd=tmp_path, ONCELOG_URL=server.url) for _ in range(2))
    assert re.fullmatch(r"Both have been told: Pickup code \d+\n", second.stdout)
    sent = "Sent a mail to buyer@example.com\nSent a mail to shop@example.com\n"
    assert first.stdout == sent + second.stdout


def test_killed_anywhere_it_sends_each_mail_once(server, tmp_path, run_id):
    killer = python("-c", KILLER, run_id, cwd=tmp_path, ONCELOG_URL=server.url)
    statuses = killer.stdout.split()
    assert set(statuses) == {"0"}, killer.stderr
    assert len(statuses) > 40
    for point in range(len(statuses) + 1):
        outbox = (tmp_path / f"{point}/outbox.txt").read_text()
        mails = [line.split(" ", 2) for line in outbox.splitlines()]
        assert [to for _, to, _ in mails] == ["buyer@example.com", "shop@example.com"]
        [text] = {text for _, _, text in mails}
        assert (tmp_path / f"{point}/output").read_text().endswith(f"told: {text}\n")
