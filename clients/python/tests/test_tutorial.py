"""docs/tutorial.md, followed step by step from its own text."""

import contextlib
import re
import subprocess

import httpx
from harness import BINARY, PATIENCE, ROOT, Server

import oncelog

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
# A code block, with the paragraph that introduces it.
BLOCK = re.compile(r"((?:^.+\n)+)\n^```(\w+)\n((?s:.*?))^```$", re.MULTILINE)


def steps():
    """Each thing that the reader does, as a shell command and the output that the page shows."""
    for paragraph, language, text in BLOCK.findall(PAGE):
        said = " ".join(paragraph.split())
        if language == "console":
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
        elif saved := re.search(r"Save this as `(\S+)`:$", said):
            yield f"cat > {saved[1]} <<'END'\n{text}END", ""
        elif edited := re.search(r"Replace the last line of `(\S+)`:$", said):
            yield f"sed -i '$d' {edited[1]} && cat >> {edited[1]} <<'END'\n{text}END", ""
        elif installed := re.fullmatch(r"sudo apt-get install (\S+)\n", text):
            assert installed[1] in (ROOT / "clients/python/apt-packages.txt").read_text().split()
        else:  # The test starts the server itself, from the binary under test and on a free port.
            assert text == "tools/run\n"


def test_the_tutorial_works_as_printed(tmp_path):
    (tmp_path / "clients").symlink_to(ROOT / "clients")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/oncelog").symlink_to(BINARY)
    shown = list(steps())
    script = "exec 2>&1\n" + "".join(f"{command}\nprintf '\\0'\n" for command, _ in shown)
    with contextlib.ExitStack() as stack:
        server = Server(tmp_path / "oncelog-data")
        stack.callback(server.kill)
        env = {"PATH": "/bin", "ONCELOG_URL": server.url}
        output = subprocess.check_output(
            ["sh", "-c", script], cwd=tmp_path, env=env, encoding="utf-8", timeout=PATIENCE
        )
        for (command, wanted), got in zip(shown, output.split("\0")[:-1], strict=True):
            pattern = ".*".join(map(re.escape, wanted.strip().split("…")))
            assert re.fullmatch(pattern, got.strip(), re.DOTALL), (command, got)

        log = stack.enter_context(oncelog.Client(server.url))
        assert list(log.doubts()) == []
        console = httpx.get(f"{server.url}/console.js", trust_env=False).text
    assert len((tmp_path / "build/tutorial/outbox.txt").read_text().splitlines()) == 8
    labels = re.findall(r"\*\*(.+?)\*\*", " ".join(PAGE.split()))
    assert labels
    assert [label for label in labels if label not in console] == []
