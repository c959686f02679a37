"""The client as people get it: built offline, and installed outside the checkout."""

import shutil
import signal
import subprocess
import sys

import pytest
from harness import KILLING_TOOL, ROOT, python

JOB = f"""{KILLING_TOOL}
with oncelog.local("data").run("job", take_over=True) as run:
    print(oncelog.__file__, *[run.call(what, make, what=what) for what in "abc"])
"""


@pytest.fixture
def source(tmp_path):
    junk = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT / "clients/python", tmp_path / "git/clients/python", ignore=junk)


def pip(verb, *arguments):
    offline = ["--isolated", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", verb, *offline, *arguments], check=True)


def test_with_the_wheel_a_job_killed_after_each_effect_makes_each_once(source, tmp_path):
    site = tmp_path / "site"
    pip("wheel", "--wheel-dir", tmp_path, source)
    pip("install", "--target", site, *tmp_path.glob("oncelog-*-py3-none-any.whl"))
    assert (site / "oncelog/py.typed").exists()
    runs = [python("-c", JOB, cwd=tmp_path, PYTHONPATH=str(site)) for _ in range(4)]
    assert [run.returncode for run in runs] == [-signal.SIGKILL] * 3 + [0], runs
    assert runs[-1].stdout == f"{site}/oncelog/__init__.py a b c\n"
    assert [line[0] for line in (tmp_path / "effects").read_text().splitlines()] == ["a", "b", "c"]


def test_it_installs_from_a_git_url(source, tmp_path):
    repository, site = tmp_path / "git", tmp_path / "site"
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        subprocess.run([*git, *words], check=True)
    pip("install", "--target", site, f"git+{repository.as_uri()}#subdirectory=clients/python")
    found = python(
        "-c", "import oncelog; print(oncelog.__file__)", cwd=tmp_path, PYTHONPATH=str(site)
    )
    assert found.stdout == f"{site}/oncelog/__init__.py\n"
