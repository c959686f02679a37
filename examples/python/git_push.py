"""A git push. One that names its commit and forces nothing can do no harm twice, so it is `safe`.

Usage: python git_push.py RUN, in a repository. It pushes HEAD to the branch release/RUN of origin.
Kill it at any point, and run it again.
"""

import subprocess
import sys

import oncelog

log = oncelog.Client()


def git(*words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *words], check=check, capture_output=True, text=True, timeout=120)


@log.tool(repeat="safe", retry=oncelog.Retry())
def push(commit: str, branch: str) -> None:
    ref = f"refs/heads/{branch}"
    pushed = git("push", "--porcelain", "--", "origin", f"{commit}:{ref}", check=False)
    if pushed.returncode == 0:
        return
    if "[rejected]" not in pushed.stdout:
        raise oncelog.Unclear(pushed.stdout + pushed.stderr)
    # The branch has moved on, perhaps from the commit that an earlier attempt pushed.
    tracking = f"refs/remotes/origin/{branch}"
    git("fetch", "--", "origin", f"+{ref}:{tracking}")
    if git("rev-list", "-1", commit, f"^{tracking}", "--").stdout:
        raise oncelog.Failed(f"{branch} has moved on without {commit}")


with log.run(sys.argv[1], take_over=True) as run:
    # A memo, since HEAD may be another commit by the time of a replay.
    head = run.memo("commit", lambda: git("rev-parse", "HEAD").stdout.strip())
    run.call("push", push, commit=head, branch=f"release/{sys.argv[1]}")
    run.end()
print("Pushed", head)
