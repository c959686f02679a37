"""The `oncelog` binary, which alone knows how a directory is stored."""

import functools
import os
import shutil
import subprocess
from typing import Any

from ._transport import Transport
from ._values import decode, given
from .errors import OncelogError


def binary() -> str:
    name = os.environ.get("ONCELOG") or "oncelog"
    found = shutil.which(name)
    if found is None:
        raise OncelogError(f"there is no server at {name!r}; install oncelog, or set ONCELOG")
    return found


async def command(transport: Transport, verb: str, run: str, *flags: str, **options: Any) -> Any:
    """Runs `oncelog VERB RUN` against the transport's server, and gives the JSON that it prints."""
    if "" in options.values():
        raise ValueError("a directory or a name must not be empty")
    words = [f"--{name}={value}" for name, value in given(**options).items()]
    done = await transport.io.invoke(
        functools.partial(
            subprocess.run,
            [binary(), verb, "--json", *flags, *words, "--", run],
            env=os.environ | transport.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    )
    if done.returncode != 0:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise OncelogError(f"`oncelog {verb}` ended with status {done.returncode}: {said}")
    return decode(done.stdout)
