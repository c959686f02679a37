"""Runs a script again and again in forks of itself, so that its imports are paid for once.

It reads a line [directory, arguments] and prints the child's id. After one more line it lets the
child run, and prints its exit code or signal.
"""

import importlib
import json
import os
import runpy
import sys
import traceback

script, *modules = sys.argv[1:]
sys.path.insert(0, os.path.dirname(script))
for module in modules:
    importlib.import_module(module)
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
