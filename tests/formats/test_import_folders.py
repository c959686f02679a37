"""Which files `oncelog import` finds, unpacks and passes over."""

import gzip
import json
import os
import pty
import subprocess

from harness import BINARY, PATIENCE
from histories import CLAUDE, CODEX, PI, PI_HEADER, ImportCase, lines, pi


def zstd(content):
    return subprocess.run(["zstd"], input=content, capture_output=True, check=True).stdout


class Folders(ImportCase):
    def at_a_terminal(self, **variables):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        return subprocess.run(
            [BINARY, "import", "--json", "--url", self.server.url],
            stdin=theirs,
            env={"HOME": str(self.folder), **variables},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def test_with_no_path_it_finds_the_agents_own(self):
        self.assertIn("no agent's folder was found", self.at_a_terminal().stderr)
        folders = (
            ".claude/projects/p",
            "elsewhere/sessions/2026",
            "elsewhere/archived_sessions",
            ".pi/agent/sessions/p",
            ".gemini/tmp/p/chats",
            ".copilot/session-state/s",
            ".cursor/projects/p/agent-transcripts",
            ".cline/data/sessions/s",
            ".config/Code/User/globalStorage/saoudrizwan.claude-dev/tasks/1",
            ".local/share/amp/threads",
        )
        for number, folder in enumerate((*folders, ".gemini/tmp/p", "Documents")):
            self.save([{**PI_HEADER, "id": str(number)}], f"{folder}/events.jsonl")
        done = self.at_a_terminal(CODEX_HOME=str(self.folder / "elsewhere"))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertCountEqual(
            json.loads(done.stdout)["runs"], [f"pi-{n}" for n in range(len(folders))]
        )

    def test_side_files_are_left_in_silence_and_all_else_is_named(self):
        self.save(CLAUDE, "s.jsonl")
        self.save('[{"role": "user", "content": "A result."}]', "s/tool-results/a.json")
        for name in ("sessions-index.json", "s/subagents/agent-a.meta.json", "odd.jsonl", "a.xz"):
            self.save('{"a": 1}', name)
        report = self.bring_folder()
        named = [os.path.basename(passed["file"]) for passed in report["passed_over"]]
        self.assertEqual((report["runs"], named), (["claude-code-s"], ["a.xz", "odd.jsonl"]))
        (self.folder / "s.jsonl").unlink()
        self.bring_folder(status=1)

    def test_compressed_files_in_one_piece_or_several(self):
        noise = [pi("user", os.urandom(150_000).hex()) for _ in range(3)]
        content = lines([*PI, *noise, pi("user", " " * 900_000 + "End.")]).encode()
        run = self.run_of(content)
        for pack in (gzip.compress, zstd):
            for packed in (pack(content), pack(content[:999]) + pack(content[999:])):
                report = self.bring(packed)
                self.assertEqual(
                    (report["runs"], report["events"], report["skipped"]), ([run], 0, 0)
                )
            for damaged in (pack(content)[:-3], pack(content)[:9] + b"\xff" * 99):
                (failed,) = self.bring(damaged, status=1)["failed"]
                self.assertIn("damaged or cut off", failed["detail"])
        self.save(zstd(lines(CODEX).encode()), "rollout.jsonl.zst")
        self.save(gzip.compress(lines(CLAUDE).encode()))
        self.assertCountEqual(self.bring_folder()["runs"], ["codex-s", "claude-code-s"])
