"""An example that is killed on either side of each of its writes."""

import itertools
import json
import os
import signal
import uuid


class Example:
    def __init__(self, process, proxy, directory):
        self.process, self.proxy, self.directory = process, proxy, directory

    def run(self, directory, arguments, kill_at=None):
        """An even `kill_at` is before the server gets a write, and an odd one after."""
        print(json.dumps([str(directory), arguments]), file=self.process.stdin, flush=True)
        points = itertools.count()

        def point(method, path, body):
            # How many appends a stream takes depends on the time.
            if method == "POST" and b"stream.text" not in body and next(points) == kill_at:
                os.kill(child, signal.SIGKILL)
                return True

        child = int(self.process.stdout.readline())
        self.proxy.before = self.proxy.after = point
        print(file=self.process.stdin, flush=True)
        code = int(self.process.stdout.readline())
        return code, (directory / "output").read_text()

    def crashes(self, *arguments):
        """For each point, a directory and a run that was killed there, and how to run it again."""
        for kill_at in itertools.count():
            directory = self.directory / str(kill_at)
            directory.mkdir()
            words = [f"run-{uuid.uuid4()}", *arguments]
            code, output = self.run(directory, words, kill_at)
            if code != signal.SIGKILL:
                assert code == 0, output
                return
            yield directory, words[0], lambda d=directory, w=words: self.run(d, w)
