# Generated from the OpenAPI description by clients/shapes/generate.mjs. Do not edit.
"""The shapes of requests and replies. They are plain dicts, and a reply may have more fields."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Labels: TypeAlias = dict[str, str]


Content: TypeAlias = str | list[dict[str, Any]]


class Event(TypedDict):
    run: str
    seq: int
    id: str
    # A type of NewEvent, or one of the server's: tool.probe, tool.guarded, lease.began,
    # lease.ended, run.spawned, run.forked, run.restored, run.erased, run.redacted, clock.corrected;
    # and in its own runs trigger.set, trigger.fired, trigger.removed, canonical.set,
    # canonical.removed, once.kept and blob.stored.
    type: str
    # The server's clock. It never decreases within a run.
    at: str
    # The name of the token whose request wrote it. Null with no tokens, and on what the server
    # writes by itself.
    actor: str | None
    # 0 for none.
    epoch: int
    imported: NotRequired[bool]
    hash: str
    # As sent, less the white space between tokens. For tool.probe it is an Answer, with a reason
    # where there is one; for lease.began, worker and ttl_ms; for lease.ended, a reason: released,
    # expired or taken; for run.restored and run.erased, a reason and a floor. docs/reference/api.md
    # has the data of the other types that the server writes.
    data: dict[str, Any]
    # The client's own. No projection reads it.
    meta: NotRequired[dict[str, Any]]
    # Some text has been removed from it.
    redacted: NotRequired[bool]


Format: TypeAlias = Literal["anthropic", "openai-chat", "openai-responses", "gemini"]


class CutFigures(TypedDict):
    # For the compaction; 0 if there is nothing to summarise.
    through: int
    # Of all the messages, by estimate.
    tokens: int
    # Of those after the cut.
    kept_tokens: int


class Cut(CutFigures):
    transcript: dict[str, Any]


# safe: a second run does no harm. keyed: the tool drops a repeated key. unsafe: neither.
Repeat: TypeAlias = Literal["safe", "keyed", "unsafe"]


CallState: TypeAlias = Literal[
    "awaiting_approval",
    "intended",
    "running",
    "maybe_done",
    "done",
    "failed",
    "cancelled",
    "abandoned",
]


# What to do next with a call. call: ask for an attempt. call_again: it is in doubt and may be
# repeated, so probe it or ask for another attempt. settle: it is in doubt, and a probe or a person
# must say what happened. approve: a person must decide. wait_tool: an attempt is under way.
# wait_child: its child run is. wait_once: another call holds its once. wait_retry: it gets an
# attempt at retry_at. wait_time, wait_signal: it is a wait, which the server ends. use_outcome: it
# is closed, and its state says how. No word permits running a tool: only execute does, in the reply
# to the request that asked. A spent budget shows in the run's cursor.
CallNext: TypeAlias = Literal[
    "call",
    "call_again",
    "settle",
    "approve",
    "wait_tool",
    "wait_child",
    "wait_once",
    "wait_retry",
    "wait_time",
    "wait_signal",
    "use_outcome",
]


# The call that holds a once string. Left out if the token does not reach its run.
class Owner(TypedDict):
    run: str
    call: str


# In doubt: the last answer about its latest attempt.
class Probed(TypedDict):
    answer: Literal["done", "failed", "absent", "running", "unknown"]
    # When that answer was first given.
    at: str
    sealed: NotRequired[bool]
    # Why the answer settled nothing.
    reason: NotRequired[str]


class RetryPolicy(TypedDict):
    # The first pause. Each is twice the last, less up to half by chance.
    first_ms: NotRequired[int]
    # The longest pause.
    max_ms: NotRequired[int]
    # No retry is due later than this after the first attempt.
    for_ms: NotRequired[int]


class Wait(TypedDict):
    signal: NotRequired[str]
    # Its deadline, if it has one.
    until: NotRequired[str]
    # What ended it. A signal's value is the call's.
    woke: NotRequired[Literal["signal", "time"]]


class Cancel(TypedDict):
    # When it was asked for.
    at: str
    reason: NotRequired[str]
    # The step that raises it, once one has.
    step: NotRequired[str]


class Watched(TypedDict):
    seq: int
    # text adds to a part. done says that the part stands, and drop that it does not. end is the
    # run's.
    type: Literal["text", "done", "drop", "end"]
    # The seq of the turn's model.request, or of the attempt's tool.call.
    part: NotRequired[int]
    # With a tool's text.
    call: NotRequired[str]
    text: NotRequired[str]
    outcome: NotRequired[Literal["completed", "failed", "cancelled"]]


class Call(TypedDict):
    # The id of the call's tool.intent.
    call: str
    step: int
    tool: str
    # What to run: as in the intent, unless an approver changed it.
    input: Any
    # The idempotency key, the same for every attempt.
    key: str
    repeat: Repeat
    state: CallState
    # The latest, or 0.
    attempt: int
    # Whether a tool.call would be admitted.
    may_call: bool
    next: CallNext
    # The model was asked again while this call was open.
    gone_past: NotRequired[bool]
    # In doubt, and recorded without a lease, so it carried no key.
    recorded: NotRequired[bool]
    content: NotRequired[Content]
    # Any JSON, for the program.
    value: NotRequired[Any]
    # From the tool.settled or the refusal that closed it.
    reason: NotRequired[str]
    # In doubt because it may have run in a part that the store has lost.
    restored: NotRequired[bool]
    # While it is open: the content of the last result that left it so.
    error: NotRequired[Content]
    # In doubt: why it gets no new attempt, if it gets none.
    why: NotRequired[str]
    # In doubt: who has a probe for it, if anyone has.
    probed_by: NotRequired[Literal["server", "worker"]]
    # In doubt: the last answer about its latest attempt.
    probe: NotRequired[Probed]
    # A worker's look that begins from then on, and finds nothing, settles it.
    quiet_at: NotRequired[str]
    # The time left until quiet_at, by the server's clock.
    quiet_in_ms: NotRequired[int]
    # Of a call with adopt: the id of its latest tool.call.
    attempt_id: NotRequired[str]
    # Of a closed call with adopt: when it got its outcome.
    closed_at: NotRequired[str]
    # Running, and an earlier attempt may have taken effect. So a refusal of this one does not show
    # that the call has failed.
    began_in_doubt: NotRequired[bool]
    # The seq of the model.request whose turn asked for it. A program's own step has none.
    turn: NotRequired[int]
    # While it awaits approval: 1, and one more for each approval that it has had.
    hold: NotRequired[int]
    # When the server will refuse it.
    approval_expires_at: NotRequired[str]
    # An approver gave it this input, and so this key.
    changed: NotRequired[bool]
    # The run's cancel has closed it, so its step raises that.
    cancel_requested: NotRequired[bool]
    # The run that carries it out.
    child: NotRequired[str]
    # A step inside a tool.
    inner: NotRequired[bool]
    # It was held since it equals a done step that its replay had skipped.
    skipped_twin: NotRequired[bool]
    # It is held since its tool does not take its input. error says why.
    unfit: NotRequired[bool]
    # An earlier call with the same tool and input.
    twin: NotRequired[str]
    # The twin's run, if that is a fork's origin.
    twin_run: NotRequired[str]
    once: NotRequired[str]
    owner: NotRequired[Owner]
    # It waits for a person after 100 attempts that ended not_done.
    turned_away: NotRequired[bool]
    # Its once was taken by another tenant's call, or by one whose input was changed, so a person
    # decides.
    foreign_once: NotRequired[bool]
    # No attempt starts earlier.
    retry_at: NotRequired[str]
    # The time left until retry_at, by the server's clock.
    retry_in_ms: NotRequired[int]
    # Its retries have run out, so a person decides.
    gave_up: NotRequired[bool]
    # It lies in a part that was rewound.
    rewound: NotRequired[bool]
    wait: NotRequired[Wait]


class Effect(Call):
    # Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects.
    run: NotRequired[str]


class Approval(Call):
    # Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects.
    run: str
    # When it was asked for.
    since: str
    # Its run's.
    version: int


class Doubt(Call):
    # Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects.
    run: str
    # When it fell in doubt.
    since: str
    # Its run's.
    version: int


class Asked(Call):
    # The permission. Where it is false, the view says why, or holds the stored result.
    execute: bool
    # With adopt, for a closed call: the time since closed_at, by the server's clock.
    closed_ms_ago: NotRequired[int]


# running: a lease is open. interrupted: the last lease expired.
Status: TypeAlias = Literal["running", "interrupted", "ended", "idle"]


class Cursor(TypedDict):
    # The last step.
    step: int
    # What the worker should do next.
    next: Literal[
        "ended",
        "wait_model",
        "settle",
        "run_tools",
        "approve",
        "wait_tools",
        "cancel",
        "call_model",
        "over_budget",
        "idle",
    ]


class Usage(TypedDict):
    input: int
    output: int
    cache_read: int
    cache_write: int
    # Of the turns that have a price. Null if none has, and some lack one.
    cost_usd: float | None
    # Those that count at a list price.
    estimated_turns: int
    # Those whose cost is unknown.
    unpriced_turns: int


# Replaces the earlier one whole. Budgets count the run's descendants.
class Policy(TypedDict):
    max_cost_usd: NotRequired[float]
    # The sum of all four counts.
    max_tokens: NotRequired[int]
    # Calls with an attempt.
    max_steps: NotRequired[int]
    # Allows this much for each completed task, and for one more.
    max_cost_per_task_usd: NotRequired[float]
    # How many turns of unknown cost a budget in dollars lets pass.
    max_unpriced_turns: NotRequired[int]
    # The cosine from which two tasks are one.
    similarity: NotRequired[float]
    # Unhealthy intervals in a row that raise the alert.
    unhealthy_after: NotRequired[int]
    on_unhealthy: NotRequired[Literal["alert", "rewind"]]


# Once it has ended.
RunOutcome: TypeAlias = Literal["completed", "failed", "cancelled"]


class Lease(TypedDict):
    worker: str
    epoch: int
    ttl_ms: int


# Of the interval that the last checkpoint ended.
class Health(TypedDict):
    added: int
    completed: int
    # Tasks added for each one completed. Null if none was completed.
    branching: float | None
    unhealthy_in_a_row: int
    # A checkpoint's seq.
    last_healthy: int | None


class Origin(TypedDict):
    run: str
    at: int


class RewoundPart(TypedDict):
    after: int
    before: int


# The files of a rewind are not yet back.
Rewinding = TypedDict(
    "Rewinding",
    {
        "to": int,
        "tree": str,
        "from": NotRequired[str],
    },
)


class RunSummary(TypedDict):
    run: str
    version: int
    status: Status
    labels: Labels
    updated_at: str


class Sums(TypedDict):
    turns: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    # Of the turns that have a price. Null if none has, and some lack one.
    cost_usd: float | None
    # Those that count at a list price.
    estimated_turns: int
    # Those whose cost is unknown.
    unpriced_turns: int
    calls: int
    # Calls that are failed.
    failures: int
    # Calls that were ever maybe_done.
    doubts: int


class ListedRun(RunSummary):
    # Its label project.
    project: NotRequired[str | None]
    # With details, once it has ended.
    outcome: NotRequired[Literal["completed", "failed", "cancelled"]]
    # With details: its statistics, without its descendants'.
    sums: NotRequired[Sums]
    # With details: its first own time.
    started_at: NotRequired[str]
    # With details: its latest own time.
    active_at: NotRequired[str]
    # With details: the start of its first message from a person, or else from another agent.
    title: NotRequired[str | None]


class RunView(RunSummary):
    # Once it has ended.
    outcome: NotRequired[RunOutcome]
    lease: Lease | None
    cursor: Cursor
    # The open ones.
    calls: list[Call]
    agent: dict[str, Any] | None
    # As last configured, or null.
    env: Any
    # Over all of this run's turns.
    usage: Usage
    # It has gone back in time, and its new calls begin in doubt until run.trusted.
    restored: NotRequired[bool]
    # That of its run.started, if it has one.
    input: NotRequired[Any]
    # With that of its descendants.
    usage_total: Usage
    # While a budget stops the run: why, and how to go on.
    over_budget: NotRequired[str]
    policy: Policy | None
    cancel: NotRequired[Cancel]
    parent: str | None
    # The call of the parent that this run carries out.
    parent_call: NotRequired[str]
    # The direct ones.
    children: list[str]
    # Why its last worker gave it up.
    error: NotRequired[str]
    # The id of the latest call, memo or message that the program itself began.
    last_step: NotRequired[str]
    # The names to verify again.
    stale_facts: list[str]
    forked_from: NotRequired[Origin]
    # What did or may have happened in a rewound part, or in a fork's origin since the fork.
    kept_effects: list[Effect]
    # There are more than these.
    more_kept_effects: NotRequired[bool]
    # The files of a rewind are not yet back.
    rewinding: NotRequired[Rewinding]
    # The parts that rewinds have taken back, each between two seqs.
    rewound: NotRequired[list[RewoundPart]]
    # Of the interval that the last checkpoint ended.
    health: Health
    # How many signals no wait has taken yet, if any.
    signals: NotRequired[int]


class Recovered(RunView):
    # The calls that this request settled.
    settled: list[Call]


class Resumed(Recovered):
    # The new lease's. Only from a resume of a run that has not ended.
    epoch: NotRequired[int]


class Receipt(TypedDict):
    id: str
    seq: int
    # It was there already.
    duplicate: bool


# With transcript_after: that list lacks so many first items, which are those of the earlier one.
class TranscriptKept(TypedDict):
    list: Literal["messages", "input", "contents"]
    count: int


class Appended(TypedDict):
    events: list[Receipt]
    version: int
    cursor: Cursor
    # The calls that the batch names.
    calls: list[Call]
    transcript: NotRequired[dict[str, Any]]
    # How many secrets were masked in the imported events that were new. Left out for none.
    masked: NotRequired[int]
    # For the next transcript_after.
    transcript_mark: NotRequired[str]
    # With transcript_after: that list lacks so many first items, which are those of the earlier
    # one.
    transcript_kept: NotRequired[TranscriptKept]


class Alert(TypedDict):
    kind: Literal["overdue", "contradiction", "stuck", "unhealthy", "parked", "trigger", "clock"]
    # Empty with clock.
    run: str
    # With overdue and contradiction: the id of the call's tool.intent.
    call: NotRequired[str]
    since: str
    # With unhealthy: the seq of the last healthy checkpoint, if there is one.
    rewind_to: NotRequired[int | None]
    # With trigger: its name.
    trigger: NotRequired[str]


class Task(TypedDict):
    task: str
    title: str
    # Of its task.added.
    seq: int
    state: Literal["open", "done", "dropped"]
    parent: NotRequired[str]
    cost: NotRequired[float]
    value: NotRequired[float]
    anyway: NotRequired[bool]


# Fire for each such event of the feed.
class On(TypedDict):
    type: str
    # Those of the event's run.
    labels: NotRequired[Labels]


# How many of the due times that passed during downtime still fire.
Missed: TypeAlias = Literal["one", "all", "none"]


class Trigger(TypedDict):
    # Gets the messages, and is created if need be.
    run: str
    # At most 1 MiB.
    content: Content
    # Counted from the PUT.
    every_ms: NotRequired[int]
    at: NotRequired[str]
    # Five fields, or @hourly, @daily, @weekly, @monthly or @yearly.
    cron: NotRequired[str]
    # With cron: an IANA time zone. The default is UTC.
    tz: NotRequired[str]
    # Fire for each such event of the feed.
    on: NotRequired[On]
    # How many of the due times that passed during downtime still fire.
    missed: Missed
    name: str
    # The next due times. Empty with on.
    next: list[str]
    # Why it fires no more.
    stopped: NotRequired[str]


class Blob(TypedDict):
    sha256: str
    bytes: int
    # False if the run had it already.
    new: bool


class Effects(TypedDict):
    # The seq really gone back to: for one inside a turn, that before the turn.
    to: int
    calls: list[Effect]
    # There are more than these.
    more: bool


class Sourced(TypedDict):
    # Any JSON.
    value: Any
    source: str
    verified_at: str
    ttl_ms: NotRequired[int]
    stale: bool
    # Of its fact.recorded.
    seq: int


class Fact(Sourced):
    name: str
    # The other sources' entries whose value differs.
    conflicts: list[Sourced]


class CanonicalTask(TypedDict):
    name: str
    titles: list[str]
    every_ms: NotRequired[int]
    # Of its embedding, or 0.
    dimensions: int


# All but `seq` need a directory. `secrets` are the files that were left out.
class Checkpoint(TypedDict):
    seq: int
    tree: NotRequired[str]
    files: NotRequired[int]
    uploaded: NotRequired[int]
    secrets: NotRequired[list[str]]


class Rewind(TypedDict):
    to: int
    # The seq of the checkpoint that was restored.
    checkpoint: NotRequired[int]
    # The seq of the checkpoint of what it overwrote.
    saved: NotRequired[int]
    write: list[str]
    remove: list[str]
    # Left alone, since they may hold secrets.
    secrets: NotRequired[list[str]]
    kept_effects: list[Effect]
    dry_run: bool


class RowFields(TypedDict):
    run: str
    # Of the event that made the row.
    seq: int
    # Tells the run from an erased one of the same id.
    life: str
    parent: str | None
    parent_call: str | None
    parent_life: str | None
    # The life of the top of its tree of sub-agents.
    root_life: str
    # As of that event.
    labels: Labels
    imported: bool
    # An own time.
    started_at: str | None
    # The own time of the event that made the row.
    at: str
    model: str | None


class Consumer(TypedDict):
    name: str
    # A cursor of the feed. The empty one is its start.
    cursor: str
    # How many events of the whole feed follow the cursor. Null if the cursor was lost.
    lag: int | None
    updated_at: str


class Hit(TypedDict):
    run: str
    seq: int
    type: str
    # The event's own time.
    at: str
    tool: NotRequired[str]
    call: NotRequired[str]
    # Plain text: about 200 characters round the first match, with … where cut.
    snippet: str


CallKind: TypeAlias = Literal["command", "read", "edit", "web", "other"]


class FoundCall(TypedDict):
    run: str
    call: str
    # Of its intent.
    seq: int
    tool: str
    kind: CallKind
    target: str | None
    state: CallState
    # Its intent's own time.
    at: str
    # From the first attempt to the close. Null if it is open, or was not timed.
    duration_ms: int | None
    model: str | None


# A turn was closed, or a model.usage told of tokens outside one.
class TurnRow(RowFields):
    table: Literal["turns"]
    # The seq of its model.request. Null for a model.usage.
    turn: int | None
    stop: str | None
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cost_usd: float | None
    # Where its cost comes from. Null if it used nothing.
    pricing: Literal["reported", "estimated", "unpriced"] | None
    # What a model.usage was for.
    purpose: str | None
    latency_ms: int | None
    # It is no new turn: a later piece of one, or a model.usage.
    continues: bool


# A call closed, or a closed one changed state. The row with the highest seq holds.
class CallRow(RowFields):
    table: Literal["calls"]
    call: str
    step: int
    tool: str
    kind: CallKind
    target: str | None
    # The seq of its turn's model.request.
    turn: int | None
    attempts: int
    outcome: Literal["done", "failed", "cancelled", "abandoned"]
    # From the first attempt. Null if it was never tried.
    duration_ms: int | None
    # From first falling in doubt. Null if it never did.
    doubt_ms: int | None
    child: str | None


# A call became maybe_done.
class DoubtRow(RowFields):
    table: Literal["doubts"]
    call: str
    step: int
    tool: str
    kind: CallKind
    target: str | None
    # The seq of its turn's model.request.
    turn: int | None
    attempts: int


# A run ended.
class RunRow(RowFields):
    table: Literal["runs"]
    outcome: Literal["completed", "failed", "cancelled"]
    duration_ms: int | None


# A flat fact. docs/reference/sinks.md says when each is made.
Row: TypeAlias = TurnRow | CallRow | DoubtRow | RunRow


class FeedPage(TypedDict):
    events: list[Event]
    # Where to go on.
    cursor: str
    # With rows=true. In the order of the page's events.
    rows: NotRequired[list[Row]]


class SearchPage(TypedDict):
    hits: list[Hit]
    # Null at the end.
    cursor: str | None
    # How many events the index has yet to read.
    lag: int


class StatsRow(Sums):
    # In tz, by own time.
    day: NotRequired[str]
    model: NotRequired[str | None]
    tool: NotRequired[str]
    run: NotRequired[str]
    # NAME:VALUE with by=label; the value with by=label:NAME.
    label: NotRequired[str | None]


class Stats(TypedDict):
    rows: list[StatsRow]
    # Each turn and call counted once.
    total: Sums
    # There are more than the 10,000 rows given.
    more: bool
    # How many events the index has yet to read.
    lag: int


class Imported(TypedDict):
    run: str
    version: int
    # How many events were new.
    added: int


class Erasure(TypedDict):
    run: str
    # False for a dry run.
    erased: bool
    descendants: NotRequired[list[str]]


class Retention(TypedDict):
    dry_run: bool
    count: int
    # The first 1,000.
    runs: list[str]


class Found(TypedDict):
    run: str
    seq: int
    type: str
    # Such as anthropic, github or pattern.
    kind: str
    bytes: int
    # At most a quarter of the text.
    begins: str
    # With show. At most 8 KiB of it.
    text: NotRequired[str]


class ScanPage(TypedDict):
    found: list[Found]
    cursor: str | None


class RedactedEvent(TypedDict):
    run: str
    seq: int


class LeftPlace(TypedDict):
    run: str
    seq: NotRequired[int]
    why: str


class Redaction(TypedDict):
    dry_run: bool
    # Of redacted events.
    count: int
    # The first 1,000.
    redacted: list[RedactedEvent]
    # Of places where the text stays.
    left_count: int
    # The first 1,000.
    left: list[LeftPlace]


class Backup(TypedDict):
    # Its number.
    backup: int
    directory: str
    bytes: int


class Finding(TypedDict):
    # Null if it concerns no one run.
    run: str | None
    detail: str


class Verified(TypedDict):
    ok: bool
    runs: int
    events: int
    # The first for each run.
    findings: list[Finding]
    # Left out if no event is redacted.
    redacted_count: NotRequired[int]
    # The first 1,000.
    redacted: NotRequired[list[RedactedEvent]]


class Head(TypedDict):
    size: int
    root: str
    at: str
    # The raw Ed25519 public key.
    key: str
    signature: str


ConsistencyProof = TypedDict(
    "ConsistencyProof",
    {
        "from": int,
        "to": int,
        "path": list[str],
    },
)


class InclusionProof(TypedDict):
    run: str
    seq: int
    hash: str
    # The leaf, from 0.
    index: int
    size: int
    path: list[str]


class NewEvent(TypedDict):
    # Unique within the run. It makes a resend safe.
    id: str
    type: str
    data: dict[str, Any]
    # The client's own. No projection reads it.
    meta: NotRequired[dict[str, Any]]


# What a look at the tool found.
class Answer(TypedDict):
    # The id of the call's tool.intent.
    call: str
    attempt: int
    answer: Literal["done", "failed", "absent", "running", "unknown"]
    # The tool will refuse this key for this attempt and earlier ones.
    sealed: NotRequired[bool]
    content: NotRequired[Content]
    # Any JSON, for the program.
    value: NotRequired[Any]
    # The key that was asked about. An answer about another key than the call's is dropped.
    key: NotRequired[str]
    # Why the look could not tell.
    reason: NotRequired[str]
    # The worker can look again, so claims are to offer the run for that.
    probe: NotRequired[bool]
    # Lets absent with no seal settle a call that had been in doubt so long before the look.
    quiet_after_ms: NotRequired[int]
    # The call's quiet_at, if the look began after a view whose quiet_in_ms was 0.
    looked_after: NotRequired[str]
