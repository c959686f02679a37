"""The example that opens the project's README, as it stands there."""

import re

from harness import ROOT, python

# Runs the example, and dies as soon as an effect has happened, before the log hears of it.
KILLER = """
import os, runpy, signal, sys

def watch(frame, event, value):
    if event == "return" and frame.f_code.co_name == "send_mail":
        os.kill(os.getpid(), signal.SIGKILL)

sys.setprofile(watch)
runpy.run_path("job.py")
"""


def test_killed_after_each_effect_it_makes_each_once(server, tmp_path):
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "job.py").write_text(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    runs = [python("-c", KILLER, cwd=tmp_path, ONCELOG_URL=server.url) for _ in range(3)]
    assert [run.returncode for run in runs] == [-9, -9, 0], runs
    mails = [line.split(" ", 2) for line in (tmp_path / "outbox.txt").read_text().splitlines()]
    assert [to for _, to, _ in mails] == ["buyer@example.com", "shop@example.com"]
    assert len({text for _, _, text in mails}) == 1
