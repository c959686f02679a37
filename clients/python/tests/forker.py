"""Runs a script once, then again and again in forks, so that its start-up is paid for once.

For each fork it reads a line [directory, arguments] and prints the child's id. After one more line
it lets the child run, and prints its exit code or signal.
"""

import contextlib
import json
import os
import runpy
import sys
import traceback

sys.argv = sys.argv[1:]
script = sys.argv[0]
sys.path.insert(0, os.path.dirname(script))
with contextlib.redirect_stdout(None):
    runpy.run_path(script, run_name="__main__")
for line in sys.stdin:
    directory, arguments = json.loads(line)
    gate, opener = os.pipe()
    if child := os.fork():
        print(child, flush=True)
        sys.stdin.readline()
        os.close(gate)
        os.close(opener)
        # Never reaped here, so that a late kill cannot hit another process with that id.
        print(os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT).si_status, flush=True)
        continue
    os.close(opener)
    os.read(gate, 1)
    os.chdir(directory)
    sys.argv = [script, *arguments]
    with open("output", "w") as sys.stdout:
        sys.stderr = sys.stdout
        try:
            runpy.run_path(script, run_name="__main__")
            code = 0
        except BaseException:
            traceback.print_exc()
            code = 1
    os._exit(code)
