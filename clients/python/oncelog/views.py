"""The shapes of requests and replies. They are plain dicts, and a reply may have more fields."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Content: TypeAlias = str | list[dict[str, Any]]
Repeat: TypeAlias = Literal["safe", "keyed", "unsafe"]
Format: TypeAlias = Literal["anthropic", "openai-chat", "openai-responses", "gemini"]
Status: TypeAlias = Literal["running", "interrupted", "ended", "idle"]


class NewEvent(TypedDict):
    id: str
    type: str
    data: dict[str, Any]
    meta: NotRequired[dict[str, Any]]


class Event(NewEvent):
    run: str
    seq: int
    at: str
    actor: str | None
    epoch: int
    hash: str
    imported: NotRequired[bool]


class Call(TypedDict):
    call: str
    step: int
    tool: str
    input: Any
    key: str
    repeat: Repeat
    state: str
    attempt: int
    may_call: bool
    gone_past: NotRequired[bool]
    recorded: NotRequired[bool]
    content: NotRequired[Content]
    value: NotRequired[Any]
    reason: NotRequired[str]


class Asked(Call):
    execute: bool


class Cursor(TypedDict):
    step: int
    next: str


class Receipt(TypedDict):
    id: str
    seq: int
    duplicate: bool


class Appended(TypedDict):
    version: int
    events: list[Receipt]
    calls: list[Call]
    cursor: Cursor
    transcript: NotRequired[dict[str, Any]]


class Lease(TypedDict):
    worker: str
    epoch: int
    ttl_ms: int


class Usage(TypedDict):
    input: int
    output: int
    cache_read: int
    cache_write: int
    cost_usd: float


class RunSummary(TypedDict):
    run: str
    version: int
    status: Status
    labels: dict[str, str]
    updated_at: str


class RunView(RunSummary):
    outcome: NotRequired[str]
    lease: Lease | None
    cursor: Cursor
    calls: list[Call]
    agent: dict[str, Any] | None
    env: Any
    usage: Usage


class Recovered(RunView):
    settled: list[Call]


class Resumed(Recovered):
    epoch: NotRequired[int]


class Answer(TypedDict):
    call: str
    attempt: int
    answer: Literal["done", "failed", "absent", "running", "unknown"]
    sealed: NotRequired[bool]
    content: NotRequired[Content]
    value: NotRequired[Any]


class Cut(TypedDict):
    through: int
    transcript: dict[str, Any]
    tokens: int
    kept_tokens: int


class FeedPage(TypedDict):
    events: list[Event]
    cursor: str


class Imported(TypedDict):
    run: str
    version: int
    added: int


class Alert(TypedDict):
    kind: str
    run: str
    call: NotRequired[str]
    since: str


class Erasure(TypedDict):
    run: str
    erased: bool


class Retention(TypedDict):
    dry_run: bool
    count: int
    runs: list[str]


class Backup(TypedDict):
    backup: int
    directory: str
    bytes: int


class Finding(TypedDict):
    run: str | None
    detail: str


class Verified(TypedDict):
    ok: bool
    runs: int
    events: int
    findings: list[Finding]


class Head(TypedDict):
    size: int
    root: str
    at: str
    key: str
    signature: str


ConsistencyProof = TypedDict("ConsistencyProof", {"from": int, "to": int, "path": list[str]})


class InclusionProof(TypedDict):
    run: str
    seq: int
    hash: str
    index: int
    size: int
    path: list[str]
