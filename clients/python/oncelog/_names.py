"""From the names that a program chooses to ids that the log takes."""

import hashlib
import re

from ._limits import ID_BYTES_MAX

# How the ids begin that the server and the clients give to other events.
_TAKEN = re.compile(
    "(oncelog|approval|attempt|cancel|checkpoint|compaction|configured|delivered|fact|lease|memo"
    "|message|patch|rewound|run|settled|signal|stale|step|stream|task|task-closed|trusted|turn"
    "|unfit):"
)
_UNFIT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def is_id(text: str) -> bool:
    return not _UNFIT.search(text) and 0 < len(text.encode()) <= ID_BYTES_MAX


def is_free(name: str) -> bool:
    """Whether a call of that name is in no other event's way."""
    return is_id(name) and not _TAKEN.match(name)


def hashed(kind: str, name: str) -> str:
    # As in JavaScript, a lone surrogate counts as U+FFFD.
    text = name.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return f"{kind}:{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def named_id(kind: str, name: str) -> str:
    id = f"{kind}:{name}"
    return id if is_id(id) else hashed(kind, name)
