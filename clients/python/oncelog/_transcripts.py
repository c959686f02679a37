"""The transcript that the model was last sent, so that the server need send only what is new."""

from typing import Any

from ._lease import Lease
from ._transport import run_path
from ._values import copied
from .views import Format, NewEvent


class Transcripts:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        # The server's mark, and the whole list that came with it.
        self._last: tuple[str, list[Any]] = ("", [])

    async def open_turn(self, request: NewEvent, format: Format, version: int) -> dict[str, Any]:
        """Appends a `model.request`, and gives the transcript, which the model may change."""
        lease, (mark, items) = self._lease, self._last
        body = {"events": [request], "epoch": lease.check(), "expect_version": version}
        body |= {"transcript": format, "transcript_after": mark}
        reply = await lease.transport.post(run_path(lease.run, "events"), body)
        transcript, kept = reply["transcript"], reply["transcript_kept"]
        items = transcript[kept["list"]] = items[: kept["count"]] + transcript[kept["list"]]
        self._last = reply["transcript_mark"], items
        whole: dict[str, Any] = copied(transcript)
        return whole
