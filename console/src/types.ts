// Generated from the OpenAPI description by clients/shapes/generate.mjs. Do not edit.
// The replies that the console reads.

export interface Alert {
  kind: "overdue" | "contradiction" | "stuck" | "unhealthy" | "parked" | "trigger" | "clock";
  /** Empty with clock. */
  run: string;
  /** With overdue and contradiction: the id of the call's tool.intent. */
  call?: string;
  since: string;
  /** With unhealthy: the seq of the last healthy checkpoint, if there is one. */
  rewind_to?: number | null;
  /** With trigger: its name. */
  trigger?: string;
}

/** safe: a second run does no harm. keyed: the tool drops a repeated key. unsafe: neither. */
export type Repeat = "safe" | "keyed" | "unsafe";

export type CallState =
  | "awaiting_approval"
  | "intended"
  | "running"
  | "maybe_done"
  | "done"
  | "failed"
  | "cancelled"
  | "abandoned";

/**
 * What to do next with a call. call: ask for an attempt. call_again: it is in doubt and may
 * be repeated, so probe it or ask for another attempt. settle: it is in doubt, and a probe
 * or a person must say what happened. approve: a person must decide. wait_tool: an attempt
 * is under way. wait_child: its child run is. wait_once: another call holds its once.
 * wait_retry: it gets an attempt at retry_at. wait_time, wait_signal: it is a wait, which
 * the server ends. use_outcome: it is closed, and its state says how. No word permits
 * running a tool: only execute does, in the reply to the request that asked. A spent budget
 * shows in the run's cursor.
 */
export type CallNext =
  | "call"
  | "call_again"
  | "settle"
  | "approve"
  | "wait_tool"
  | "wait_child"
  | "wait_once"
  | "wait_retry"
  | "wait_time"
  | "wait_signal"
  | "use_outcome";

/** What only one provider's format reads, such as a signature. */
export type Native = Record<string, unknown>;

export type Block =
  | {
      type: "text";
      text: string;
      native?: Native;
    }
  | {
      type: "media";
      media_type: string;
      /** Base64. */
      data: string;
    }
  | {
      type: "opaque";
      format: string;
      /** What only that provider understands. */
      block: unknown;
      /** Whether it goes back even after the messages or tools before it have changed. */
      lasting?: boolean;
    };

export type Content = string | Block[];

/** In doubt: the last answer about its latest attempt. */
export interface Probed {
  answer: "done" | "failed" | "absent" | "running" | "unknown";
  /** When that answer was first given. */
  at: string;
  sealed?: boolean;
  /** Why the answer settled nothing. */
  reason?: string;
}

/** The call that holds a once string. Left out if the token does not reach its run. */
export interface Owner {
  run: string;
  call: string;
}

export interface Wait {
  signal?: string;
  /** Its deadline, if it has one. */
  until?: string;
  /** What ended it. A signal's value is the call's. */
  woke?: "signal" | "time";
}

export interface Call {
  /** The id of the call's tool.intent. */
  call: string;
  step: number;
  tool: string;
  /** What to run: as in the intent, unless an approver changed it. */
  input: unknown;
  /** The idempotency key, the same for every attempt. */
  key: string;
  repeat: Repeat;
  state: CallState;
  /** The latest, or 0. */
  attempt: number;
  /** Whether a tool.call would be admitted. */
  may_call: boolean;
  next: CallNext;
  /** The model was asked again while this call was open. */
  gone_past?: boolean;
  /** In doubt, and recorded without a lease, so it carried no key. */
  recorded?: boolean;
  content?: Content;
  /** Any JSON, for the program. */
  value?: unknown;
  /** From the tool.settled or the refusal that closed it. */
  reason?: string;
  /** In doubt because it may have run in a part that the store has lost. */
  restored?: boolean;
  /** While it is open: the content of the last result that left it so. */
  error?: Content;
  /** In doubt: why it gets no new attempt, if it gets none. */
  why?: string;
  /** In doubt: who has a probe for it, if anyone has. */
  probed_by?: "server" | "worker";
  /** In doubt: the last answer about its latest attempt. */
  probe?: Probed;
  /** A worker's look that begins from then on, and finds nothing, settles it. */
  quiet_at?: string;
  /** The time left until quiet_at, by the server's clock. */
  quiet_in_ms?: number;
  /** Of a call with adopt: the id of its latest tool.call. */
  attempt_id?: string;
  /** Of a closed call with adopt: when it got its outcome. */
  closed_at?: string;
  /**
   * Running, and an earlier attempt may have taken effect. So a refusal of this one does not
   * show that the call has failed.
   */
  began_in_doubt?: boolean;
  /** The seq of the model.request whose turn asked for it. A program's own step has none. */
  turn?: number;
  /** While it awaits approval: 1, and one more for each approval that it has had. */
  hold?: number;
  /** When the server will refuse it. */
  approval_expires_at?: string;
  /** An approver gave it this input, and so this key. */
  changed?: boolean;
  /** The run's cancel has closed it, so its step raises that. */
  cancel_requested?: boolean;
  /** The run that carries it out. */
  child?: string;
  /** A step inside a tool. */
  inner?: boolean;
  /** It was held since it equals a done step that its replay had skipped. */
  skipped_twin?: boolean;
  /** It is held since its tool does not take its input. error says why. */
  unfit?: boolean;
  /** An earlier call with the same tool and input. */
  twin?: string;
  /** The twin's run, if that is a fork's origin. */
  twin_run?: string;
  once?: string;
  owner?: Owner;
  /** It waits for a person after 100 attempts that ended not_done. */
  turned_away?: boolean;
  /**
   * Its once was taken by another tenant's call, or by one whose input was changed, so a
   * person decides.
   */
  foreign_once?: boolean;
  /** No attempt starts earlier. */
  retry_at?: string;
  /** The time left until retry_at, by the server's clock. */
  retry_in_ms?: number;
  /** Its retries have run out, so a person decides. */
  gave_up?: boolean;
  /** It lies in a part that was rewound. */
  rewound?: boolean;
  wait?: Wait;
}

export interface Approval extends Call {
  /** Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects. */
  run: string;
  /** When it was asked for. */
  since: string;
  /** Its run's. */
  version: number;
}

export interface Doubt extends Call {
  /** Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects. */
  run: string;
  /** When it fell in doubt. */
  since: string;
  /** Its run's. */
  version: number;
}

export interface Event {
  run: string;
  seq: number;
  id: string;
  /**
   * A type of NewEvent, or one of the server's: tool.probe, tool.guarded, lease.began,
   * lease.ended, run.spawned, run.forked, run.restored, run.erased, run.redacted,
   * clock.corrected; and in its own runs trigger.set, trigger.fired, trigger.removed,
   * canonical.set, canonical.removed, once.kept and blob.stored.
   */
  type: string;
  /** The server's clock. It never decreases within a run. */
  at: string;
  /**
   * The name of the token whose request wrote it. Null with no tokens, and on what the server
   * writes by itself.
   */
  actor: string | null;
  /** 0 for none. */
  epoch: number;
  imported?: boolean;
  hash: string;
  /**
   * As sent, less the white space between tokens. For tool.probe it is an Answer, with a
   * reason where there is one; for lease.began, worker and ttl_ms; for lease.ended, a reason:
   * released, expired or taken; for run.restored and run.erased, a reason and a floor.
   * docs/reference/api.md has the data of the other types that the server writes.
   */
  data: Record<string, unknown>;
  /** The client's own. No projection reads it. */
  meta?: Record<string, unknown>;
  /** Some text has been removed from it. */
  redacted?: boolean;
}

/** running: a lease is open. interrupted: the last lease expired. */
export type Status = "running" | "interrupted" | "ended" | "idle";

export type Labels = Record<string, string>;

export interface RunSummary {
  run: string;
  version: number;
  status: Status;
  labels: Labels;
  updated_at: string;
}

export interface Sums {
  turns: number;
  input: number;
  output: number;
  cache_read: number;
  cache_write: number;
  /** Of the turns that have a price. Null if none has, and some lack one. */
  cost_usd: number | null;
  /** Those that count at a list price. */
  estimated_turns: number;
  /** Those whose cost is unknown. */
  unpriced_turns: number;
  calls: number;
  /** Calls that are failed. */
  failures: number;
  /** Calls that were ever maybe_done. */
  doubts: number;
}

export interface ListedRun extends RunSummary {
  /** Its label project. */
  project?: string | null;
  /** With details, once it has ended. */
  outcome?: "completed" | "failed" | "cancelled";
  /** With details: its statistics, without its descendants'. */
  sums?: Sums;
  /** With details: its first own time. */
  started_at?: string;
  /** With details: its latest own time. */
  active_at?: string;
  /** With details: the start of its first message from a person, or else from another agent. */
  title?: string | null;
}

/** Once it has ended. */
export type RunOutcome = "completed" | "failed" | "cancelled";

export interface Lease {
  worker: string;
  epoch: number;
  ttl_ms: number;
}

export interface Cursor {
  /** The last step. */
  step: number;
  /** What the worker should do next. */
  next:
    | "ended"
    | "wait_model"
    | "settle"
    | "run_tools"
    | "approve"
    | "wait_tools"
    | "cancel"
    | "call_model"
    | "over_budget"
    | "idle";
}

export interface ToolDefinition {
  name: string;
  description?: string;
  input_schema?: object;
  /** Its definition in one provider's words, which that format sends instead. */
  native?: {
    format: string;
    definition: object;
  };
  repeat?: Repeat;
  /** How long the tool remembers a key. */
  key_ttl_ms?: number;
  /** A person must approve the call first. */
  approval?: boolean;
  /** The server refuses the call if nobody has decided by then. */
  approval_ttl_ms?: number;
}

export interface Agent {
  model?: string;
  settings?: object;
  system?: Content;
  tools?: ToolDefinition[];
}

export interface Usage {
  input: number;
  output: number;
  cache_read: number;
  cache_write: number;
  /** Of the turns that have a price. Null if none has, and some lack one. */
  cost_usd: number | null;
  /** Those that count at a list price. */
  estimated_turns: number;
  /** Those whose cost is unknown. */
  unpriced_turns: number;
}

/** Replaces the earlier one whole. Budgets count the run's descendants. */
export interface Policy {
  max_cost_usd?: number;
  /** The sum of all four counts. */
  max_tokens?: number;
  /** Calls with an attempt. */
  max_steps?: number;
  /** Allows this much for each completed task, and for one more. */
  max_cost_per_task_usd?: number;
  /** How many turns of unknown cost a budget in dollars lets pass. */
  max_unpriced_turns?: number;
  /** The cosine from which two tasks are one. */
  similarity?: number;
  /** Unhealthy intervals in a row that raise the alert. */
  unhealthy_after?: number;
  on_unhealthy?: "alert" | "rewind";
}

export interface Cancel {
  /** When it was asked for. */
  at: string;
  reason?: string;
  /** The step that raises it, once one has. */
  step?: string;
}

export interface Origin {
  run: string;
  at: number;
}

export interface Effect extends Call {
  /** Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects. */
  run?: string;
}

/** The files of a rewind are not yet back. */
export interface Rewinding {
  to: number;
  tree: string;
  from?: string;
}

export interface RewoundPart {
  after: number;
  before: number;
}

/** Of the interval that the last checkpoint ended. */
export interface Health {
  added: number;
  completed: number;
  /** Tasks added for each one completed. Null if none was completed. */
  branching: number | null;
  unhealthy_in_a_row: number;
  /** A checkpoint's seq. */
  last_healthy: number | null;
}

export interface Run extends RunSummary {
  /** Once it has ended. */
  outcome?: RunOutcome;
  lease: Lease | null;
  cursor: Cursor;
  /** The open ones. */
  calls: Call[];
  agent: Agent | null;
  /** As last configured, or null. */
  env: unknown;
  /** Over all of this run's turns. */
  usage: Usage;
  /** It has gone back in time, and its new calls begin in doubt until run.trusted. */
  restored?: boolean;
  /** That of its run.started, if it has one. */
  input?: unknown;
  /** With that of its descendants. */
  usage_total: Usage;
  /** While a budget stops the run: why, and how to go on. */
  over_budget?: string;
  policy: Policy | null;
  cancel?: Cancel;
  parent: string | null;
  /** The call of the parent that this run carries out. */
  parent_call?: string;
  /** The direct ones. */
  children: string[];
  /** Why its last worker gave it up. */
  error?: string;
  /** The id of the latest call, memo or message that the program itself began. */
  last_step?: string;
  /** The names to verify again. */
  stale_facts: string[];
  forked_from?: Origin;
  /** What did or may have happened in a rewound part, or in a fork's origin since the fork. */
  kept_effects: Effect[];
  /** There are more than these. */
  more_kept_effects?: boolean;
  /** The files of a rewind are not yet back. */
  rewinding?: Rewinding;
  /** The parts that rewinds have taken back, each between two seqs. */
  rewound?: RewoundPart[];
  /** Of the interval that the last checkpoint ended. */
  health: Health;
  /** How many signals no wait has taken yet, if any. */
  signals?: number;
}

export interface Recovered extends Run {
  /** The calls that this request settled. */
  settled: Call[];
}

export type CallKind = "command" | "read" | "edit" | "web" | "other";

export interface FoundCall {
  run: string;
  call: string;
  /** Of its intent. */
  seq: number;
  tool: string;
  kind: CallKind;
  target: string | null;
  state: CallState;
  /** Its intent's own time. */
  at: string;
  /** From the first attempt to the close. Null if it is open, or was not timed. */
  duration_ms: number | null;
  model: string | null;
}

export interface Hit {
  run: string;
  seq: number;
  type: string;
  /** The event's own time. */
  at: string;
  tool?: string;
  call?: string;
  /** Plain text: about 200 characters round the first match, with … where cut. */
  snippet: string;
}

export interface SearchPage {
  hits: Hit[];
  /** Null at the end. */
  cursor: string | null;
  /** How many events the index has yet to read. */
  lag: number;
}

export interface StatsRow extends Sums {
  /** In tz, by own time. */
  day?: string;
  model?: string | null;
  tool?: string;
  run?: string;
  /** NAME:VALUE with by=label; the value with by=label:NAME. */
  label?: string | null;
}

export interface Stats {
  rows: StatsRow[];
  /** Each turn and call counted once. */
  total: Sums;
  /** There are more than the 10,000 rows given. */
  more: boolean;
  /** How many events the index has yet to read. */
  lag: number;
}

export interface ToolCall {
  type: "tool_call";
  /** The id of the call's tool.intent. */
  call: string;
  tool: string;
  /** As in the intent. */
  input: unknown;
}

export interface Message {
  /** Negative for a message that a fork inherited. */
  seq: number;
  role: "user" | "assistant" | "tool";
  /** With full: why the model no longer sees it. */
  gone?: "compacted" | "rewound";
  content: (Block | ToolCall)[];
  /** On a tool message, and on a user message that brings a late outcome. */
  call?: string;
  state?: CallState;
  /** It stands for a result that was not there. */
  stand_in?: boolean;
  /** It comes from a compaction. */
  summary?: boolean;
  /** The turn has nothing to tell people. */
  silent?: boolean;
}

export interface Transcript {
  version: number;
  system: Content | null;
  tools: ToolDefinition[];
  messages: Message[];
}

export interface TranscriptPage extends Transcript {
  /** With limit: the index of the first message given. */
  offset: number;
  /** With limit: how many messages there are in all. */
  total: number;
}

export interface Waiting {
  doubts: {
    tool: string;
    count: number;
  }[];
  approvals: {
    tool: string;
    count: number;
  }[];
  alerts: {
    kind: string;
    count: number;
  }[];
  /** It changes when a list does, or a run with a listed call gains an event. */
  mark: string;
}

export interface Caller {
  /** The token's. Null with no tokens. */
  name: string | null;
  scopes: ("read" | "write" | "approve" | "admin")[];
  /** Of the runs that it reaches. */
  prefix: string;
  /** Whether the server has the search index. */
  search: boolean;
}
