import json
import pathlib

from harness import python


def test_no_kill_repeats_an_effect(server, tmp_path):
    guarded = {"kills": 6, "repeated": 0, "skipped": 0, "doubts": 4}
    expected = {
        "guarded async": guarded,
        "guarded nested": guarded,
        # LangGraph's own ToolNode at its best: each checkpoint is stored before the next step.
        "bare sync": {"kills": 6, "repeated": 4, "skipped": 0, "doubts": 0},
    }
    killer = pathlib.Path(__file__).with_name("killer.py")
    done = python(killer, *expected, cwd=tmp_path, ONCELOG_URL=server.url)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
