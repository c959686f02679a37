"""Imported once by the process that forks the children. The SDK builds much on its first run."""

import contextlib
import gc
import tempfile

import victims

for streamed in False, True:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        victims.work(None, None, directory, streamed, None)
gc.freeze()
