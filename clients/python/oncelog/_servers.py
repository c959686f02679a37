"""The servers of one store, and which of them a client keeps to."""

import os
from collections.abc import Container, Sequence
from urllib.parse import urlsplit


def _checked(url: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError(f"the server's URL must be like http://HOST:PORT, not {url!r}")


class Servers:
    """Threads share it with no lock: a race costs at most one more try of a server that failed."""

    def __init__(self, given: str | Sequence[str] | None) -> None:
        if given is None or isinstance(given, str):
            given = [given or os.environ.get("ONCELOG_URL") or "http://127.0.0.1:7447"]
        self.urls = [_checked(url) for url in ",".join(given).split(",")]
        self._current = 0

    def pick(self, tried: Container[int]) -> int:
        """The index of the current server, or of the next that is not among `tried`."""
        index = self._current
        while index in tried:
            index = (index + 1) % len(self.urls)
        return index

    def leave(self, index: int) -> None:
        """Requests that fail together move the client only once."""
        if self._current == index:
            self._current = (index + 1) % len(self.urls)
