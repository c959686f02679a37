// Generated from the OpenAPI description by clients/shapes/generate.mjs. Do not edit.
// The JSON of the HTTP API, under the server's own names.
import type { Json, JsonObject } from "./json.js";

export type Labels = Record<string, string>;

/** What only one provider's format reads, such as a signature. */
export type Native = JsonObject;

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
      block: Json;
      /** Whether it goes back even after the messages or tools before it have changed. */
      lasting?: boolean;
    };

export type Content = string | Block[];

export interface ToolCall {
  type: "tool_call";
  /** The id of the call's tool.intent. */
  call: string;
  tool: string;
  /** As in the intent. */
  input: Json;
}

export type CallState =
  | "awaiting_approval"
  | "intended"
  | "running"
  | "maybe_done"
  | "done"
  | "failed"
  | "cancelled"
  | "abandoned";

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
  data: JsonObject;
  /** The client's own. No projection reads it. */
  meta?: JsonObject;
  /** Some text has been removed from it. */
  redacted?: boolean;
}

export type Format = "anthropic" | "openai-chat" | "openai-responses" | "gemini";

export interface NewEvent {
  /** Unique within the run. It makes a resend safe. */
  id: string;
  type: string;
  data: object;
  /** The client's own. No projection reads it. */
  meta?: object;
}

/** safe: a second run does no harm. keyed: the tool drops a repeated key. unsafe: neither. */
export type Repeat = "safe" | "keyed" | "unsafe";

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

export interface CutFigures {
  /** For the compaction; 0 if there is nothing to summarise. */
  through: number;
  /** Of all the messages, by estimate. */
  tokens: number;
  /** Of those after the cut. */
  kept_tokens: number;
}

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

/** The call that holds a once string. Left out if the token does not reach its run. */
export interface Owner {
  run: string;
  call: string;
}

/** In doubt: the last answer about its latest attempt. */
export interface Probed {
  answer: "done" | "failed" | "absent" | "running" | "unknown";
  /** When that answer was first given. */
  at: string;
  sealed?: boolean;
  /** Why the answer settled nothing. */
  reason?: string;
}

export interface RetryPolicy {
  /** The first pause. Each is twice the last, less up to half by chance. */
  first_ms?: number;
  /** The longest pause. */
  max_ms?: number;
  /** No retry is due later than this after the first attempt. */
  for_ms?: number;
}

export interface Wait {
  signal?: string;
  /** Its deadline, if it has one. */
  until?: string;
  /** What ended it. A signal's value is the call's. */
  woke?: "signal" | "time";
}

export interface Cancel {
  /** When it was asked for. */
  at: string;
  reason?: string;
  /** The step that raises it, once one has. */
  step?: string;
}

export interface Watched {
  seq: number;
  /**
   * text adds to a part. done says that the part stands, and drop that it does not. end is the
   * run's.
   */
  type: "text" | "done" | "drop" | "end";
  /** The seq of the turn's model.request, or of the attempt's tool.call. */
  part?: number;
  /** With a tool's text. */
  call?: string;
  text?: string;
  outcome?: "completed" | "failed" | "cancelled";
}

export interface CallView {
  /** The id of the call's tool.intent. */
  call: string;
  step: number;
  tool: string;
  /** What to run: as in the intent, unless an approver changed it. */
  input: Json;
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
  value?: Json;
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

export interface Effect extends CallView {
  /** Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects. */
  run?: string;
}

export interface Approval extends CallView {
  /** Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects. */
  run: string;
  /** When it was asked for. */
  since: string;
  /** Its run's. */
  version: number;
}

export interface Doubt extends CallView {
  /** Only where a list spans runs: in approvals, in doubts, and in a fork's kept_effects. */
  run: string;
  /** When it fell in doubt. */
  since: string;
  /** Its run's. */
  version: number;
}

export interface AskRequest {
  epoch: number;
  /** Names the call: the same on every replay. */
  id: string;
  /** Random for each execution; the same only in a resend. Without it no attempt is made. */
  attempt_id?: string;
  tool: string;
  /** Any JSON, null too. */
  input: unknown;
  /** The model provider's id for the call. */
  provider_id?: string;
  repeat?: Repeat;
  /** How long the tool remembers a key. */
  key_ttl_ms?: number;
  native?: Native;
  /** A person must approve the call first. */
  approval?: boolean;
  /** The server refuses the call if nobody has decided by then. */
  approval_ttl_ms?: number;
  /**
   * Names the action, for this tool in the whole store. It also counts for an intent that is
   * there with none, and was never tried.
   */
  once?: string;
  /**
   * Answer for an equal call that was made with adopt and is not yet delivered, if there is
   * one. Its id may differ from the one sent.
   */
  adopt?: boolean;
  /** The client's own. No projection reads it. */
  meta?: object;
  /** A step inside a tool. */
  inner?: boolean;
  /**
   * How many steps with this tool and input the replay has met. If more are done, a new call
   * that is not safe awaits approval. Leave it out to mean a repeat.
   */
  passed?: number;
  /**
   * The worker has a probe for this tool, so claims are to offer the run if the call falls in
   * doubt.
   */
  probe?: boolean;
  /**
   * Makes the call a wait, which runs no tool and which the server ends. Only the first
   * request's counts.
   */
  wait?: {
    /** The name of the signal to wait for. */
    signal?: string;
    /** The deadline, from when the step is first reached. */
    ms?: number;
    /** The deadline, in place of ms. */
    until?: string;
  };
}

export interface Asked extends CallView {
  /** The permission. Where it is false, the view says why, or holds the stored result. */
  execute: boolean;
  /** With adopt, for a closed call: the time since closed_at, by the server's clock. */
  closed_ms_ago?: number;
}

/** What a look at the tool found. */
export interface CallAnswer {
  /** The id of the call's tool.intent. */
  call: string;
  attempt: number;
  answer: "done" | "failed" | "absent" | "running" | "unknown";
  /** The tool will refuse this key for this attempt and earlier ones. */
  sealed?: boolean;
  content?: Content;
  /** Any JSON, for the program. */
  value?: unknown;
  /** The key that was asked about. An answer about another key than the call's is dropped. */
  key?: string;
  /** Why the look could not tell. */
  reason?: string;
  /** The worker can look again, so claims are to offer the run for that. */
  probe?: boolean;
  /** Lets absent with no seal settle a call that had been in doubt so long before the look. */
  quiet_after_ms?: number;
  /** The call's quiet_at, if the look began after a view whose quiet_in_ms was 0. */
  looked_after?: string;
}

export interface Answer {
  answer: "done" | "failed" | "absent" | "running" | "unknown";
  /** The tool will refuse this key for this attempt and earlier ones. */
  sealed?: boolean;
  content?: Content;
  /** Any JSON, for the program. */
  value?: unknown;
}

export interface Settlement {
  /** The latest attempt, or 0 for none. */
  attempt: number;
  outcome: "done" | "failed" | "not_done" | "abandoned" | "cancelled";
  content?: Content;
  /** Any JSON, for the program. */
  value?: unknown;
  reason?: string;
  /** The call's key, as the sender saw it. If the call has another by now, this is refused. */
  key?: string;
}

/** running: a lease is open. interrupted: the last lease expired. */
export type Status = "running" | "interrupted" | "ended" | "idle";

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

/** Once it has ended. */
export type RunOutcome = "completed" | "failed" | "cancelled";

export interface Lease {
  worker: string;
  epoch: number;
  ttl_ms: number;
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

export interface Origin {
  run: string;
  at: number;
}

export interface RewoundPart {
  after: number;
  before: number;
}

/** The files of a rewind are not yet back. */
export interface Rewinding {
  to: number;
  tree: string;
  from?: string;
}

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

export interface RecentRun extends RunSummary {
  /** Its label project. */
  project?: string | null;
  /** With details, once it has ended. */
  outcome?: "completed" | "failed" | "cancelled";
  /** With details: its statistics, without its descendants'. */
  sums: Sums;
  /** With details: its first own time. */
  started_at: string;
  /** With details: its latest own time. */
  active_at: string;
  /** With details: the start of its first message from a person, or else from another agent. */
  title: string | null;
}

export interface RunView extends RunSummary {
  /** Once it has ended. */
  outcome?: RunOutcome;
  lease: Lease | null;
  cursor: Cursor;
  /** The open ones. */
  calls: CallView[];
  agent: Agent | null;
  /** As last configured, or null. */
  env: Json;
  /** Over all of this run's turns. */
  usage: Usage;
  /** It has gone back in time, and its new calls begin in doubt until run.trusted. */
  restored?: boolean;
  /** That of its run.started, if it has one. */
  input?: Json;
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

export interface Recovered extends RunView {
  /** The calls that this request settled. */
  settled: CallView[];
}

export interface Resumed extends Recovered {
  /** The new lease's. Only from a resume of a run that has not ended. */
  epoch?: number;
}

export interface ResumeRequest {
  worker: string;
  /** Becomes the id of lease.began. A resend gets the same lease, or fenced if that has ended. */
  id?: string;
  ttl_ms?: number;
  /** End the open lease, if there is one. */
  take_over?: boolean;
  /** Join the open lease if it has the same worker, and begin none. */
  share?: boolean;
}

export interface Parting {
  /** With release: what went wrong. The lease counts as failed. */
  error?: string;
  /** With release: offer the run to no claim, and raise the alert parked. */
  park?: boolean;
  /**
   * With release: a pool's handler has returned. If it knew of a cancel and met no step, the
   * run ends as cancelled.
   */
  returned?: boolean;
  /** With release: keep the lease open if a call is running. */
  share?: boolean;
}

export interface AppendOptions {
  /** The lease to append under; 0 is none. */
  epoch?: number;
  /** Refuse unless the run is at this version; 0 for a new run, also under an erased run's id. */
  expect_version?: number;
  /** Marks old history. Cannot go with an epoch. */
  imported?: boolean;
  /** Also return the transcript, as it is after the batch. */
  transcript?: "neutral" | "anthropic" | "openai-chat" | "openai-responses" | "gemini";
  /**
   * With transcript: the transcript_mark of an earlier reply, or empty. Leaves out the
   * messages that came with that.
   */
  transcript_after?: string;
}

export interface Receipt {
  id: string;
  seq: number;
  /** It was there already. */
  duplicate: boolean;
}

/**
 * With transcript_after: that list lacks so many first items, which are those of the earlier
 * one.
 */
export interface TranscriptKept {
  list: "messages" | "input" | "contents";
  count: number;
}

export interface Appended {
  events: Receipt[];
  version: number;
  cursor: Cursor;
  /** The calls that the batch names. */
  calls: CallView[];
  transcript?: JsonObject;
  /** How many secrets were masked in the imported events that were new. Left out for none. */
  masked?: number;
  /** For the next transcript_after. */
  transcript_mark?: string;
  /**
   * With transcript_after: that list lacks so many first items, which are those of the earlier
   * one.
   */
  transcript_kept?: TranscriptKept;
}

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

export interface Task {
  task: string;
  title: string;
  /** Of its task.added. */
  seq: number;
  state: "open" | "done" | "dropped";
  parent?: string;
  cost?: number;
  value?: number;
  anyway?: boolean;
}

export interface ChildRequest {
  epoch: number;
  /** The child's first message. */
  content: Content;
  /** The default is the parent's. */
  agent?: Agent;
  /**
   * Names the action, for this tool in the whole store. It also counts for an intent that is
   * there with none, and was never tried.
   */
  once?: string;
}

export interface ClaimRequest {
  worker: string;
  /** A resend gets the same run and lease, while that lease is open. */
  id?: string;
  /** Only a run that has all of these. */
  labels?: Labels;
  ttl_ms?: number;
  /** Wait this long for work. A wait is cut to 300,000. */
  wait_ms?: number;
}

/** Fire for each such event of the feed. */
export interface On {
  type: string;
  /** Those of the event's run. */
  labels?: Labels;
}

/** How many of the due times that passed during downtime still fire. */
export type Missed = "one" | "all" | "none";

export interface TriggerRequest {
  /** Gets the messages, and is created if need be. */
  run: string;
  /** At most 1 MiB. */
  content: Content;
  /** Counted from the PUT. */
  every_ms?: number;
  at?: string;
  /** Five fields, or @hourly, @daily, @weekly, @monthly or @yearly. */
  cron?: string;
  /** With cron: an IANA time zone. The default is UTC. */
  tz?: string;
  /** Fire for each such event of the feed. */
  on?: On;
  /** How many of the due times that passed during downtime still fire. */
  missed?: Missed;
}

export interface Trigger {
  /** Gets the messages, and is created if need be. */
  run: string;
  /** At most 1 MiB. */
  content: Content;
  /** Counted from the PUT. */
  every_ms?: number;
  at?: string;
  /** Five fields, or @hourly, @daily, @weekly, @monthly or @yearly. */
  cron?: string;
  /** With cron: an IANA time zone. The default is UTC. */
  tz?: string;
  /** Fire for each such event of the feed. */
  on?: On;
  /** How many of the due times that passed during downtime still fire. */
  missed: Missed;
  name: string;
  /** The next due times. Empty with on. */
  next: string[];
  /** Why it fires no more. */
  stopped?: string;
}

export interface StoredBlob {
  sha256: string;
  bytes: number;
  /** False if the run had it already. */
  new: boolean;
}

export interface Effects {
  /** The seq really gone back to: for one inside a turn, that before the turn. */
  to: number;
  calls: Effect[];
  /** There are more than these. */
  more: boolean;
}

export interface Sourced {
  /** Any JSON. */
  value: Json;
  source: string;
  verified_at: string;
  ttl_ms?: number;
  stale: boolean;
  /** Of its fact.recorded. */
  seq: number;
}

export interface Fact extends Sourced {
  name: string;
  /** The other sources' entries whose value differs. */
  conflicts: Sourced[];
}

export interface FactFields {
  source: string;
  /** The default is the event's time. */
  verified_at?: string;
  /** It is stale this long after verified_at. */
  ttl_ms?: number;
}

export interface TaskFields {
  /** Another task's id. */
  parent?: string;
  embedding?: readonly number[];
  cost?: number;
  value?: number;
  /** Overrides either refusal. */
  anyway?: boolean;
}

export interface CanonicalTaskRequest {
  titles: readonly string[];
  embedding?: readonly number[];
  /** A run may add the task again after this long. */
  every_ms?: number;
}

export interface CanonicalTask {
  name: string;
  titles: string[];
  every_ms?: number;
  /** Of its embedding, or 0. */
  dimensions: number;
}

/** All but `seq` need a directory. `secrets` are the files that were left out. */
export interface Checkpoint {
  seq: number;
  tree?: string;
  files?: number;
  uploaded?: number;
  secrets?: string[];
}

export interface Rewound {
  to: number;
  /** The seq of the checkpoint that was restored. */
  checkpoint?: number;
  /** The seq of the checkpoint of what it overwrote. */
  saved?: number;
  write: string[];
  remove: string[];
  /** Left alone, since they may hold secrets. */
  secrets?: string[];
  kept_effects: Effect[];
  dry_run: boolean;
}

export interface RowFields {
  run: string;
  /** Of the event that made the row. */
  seq: number;
  /** Tells the run from an erased one of the same id. */
  life: string;
  parent: string | null;
  parent_call: string | null;
  parent_life: string | null;
  /** The life of the top of its tree of sub-agents. */
  root_life: string;
  /** As of that event. */
  labels: Labels;
  imported: boolean;
  /** An own time. */
  started_at: string | null;
  /** The own time of the event that made the row. */
  at: string;
  model: string | null;
}

export interface Consumer {
  name: string;
  /** A cursor of the feed. The empty one is its start. */
  cursor: string;
  /** How many events of the whole feed follow the cursor. Null if the cursor was lost. */
  lag: number | null;
  updated_at: string;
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

/** A turn was closed, or a model.usage told of tokens outside one. */
export interface TurnRow extends RowFields {
  table: "turns";
  /** The seq of its model.request. Null for a model.usage. */
  turn: number | null;
  stop: string | null;
  input: number | null;
  output: number | null;
  cache_read: number | null;
  cache_write: number | null;
  cost_usd: number | null;
  /** Where its cost comes from. Null if it used nothing. */
  pricing: "reported" | "estimated" | "unpriced" | null;
  /** What a model.usage was for. */
  purpose: string | null;
  latency_ms: number | null;
  /** It is no new turn: a later piece of one, or a model.usage. */
  continues: boolean;
}

/** A call closed, or a closed one changed state. The row with the highest seq holds. */
export interface CallRow extends RowFields {
  table: "calls";
  call: string;
  step: number;
  tool: string;
  kind: CallKind;
  target: string | null;
  /** The seq of its turn's model.request. */
  turn: number | null;
  attempts: number;
  outcome: "done" | "failed" | "cancelled" | "abandoned";
  /** From the first attempt. Null if it was never tried. */
  duration_ms: number | null;
  /** From first falling in doubt. Null if it never did. */
  doubt_ms: number | null;
  child: string | null;
}

/** A call became maybe_done. */
export interface DoubtRow extends RowFields {
  table: "doubts";
  call: string;
  step: number;
  tool: string;
  kind: CallKind;
  target: string | null;
  /** The seq of its turn's model.request. */
  turn: number | null;
  attempts: number;
}

/** A run ended. */
export interface RunRow extends RowFields {
  table: "runs";
  outcome: "completed" | "failed" | "cancelled";
  duration_ms: number | null;
}

/** A flat fact. docs/reference/sinks.md says when each is made. */
export type Row = TurnRow | CallRow | DoubtRow | RunRow;

export interface FeedPage {
  events: Event[];
  /** Where to go on. */
  cursor: string;
  /** With rows=true. In the order of the page's events. */
  rows?: Row[];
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

export interface Imported {
  run: string;
  version: number;
  /** How many events were new. */
  added: number;
}

export interface Erasure {
  run: string;
  /** False for a dry run. */
  erased: boolean;
  descendants?: string[];
}

export interface RetentionRequest {
  /** Only list the runs. */
  dry_run?: boolean;
  /** For ended runs: the age of the last event. */
  ended_ms?: number;
  /** For idle runs: the age of the last event. */
  idle_ms?: number;
}

export interface Retention {
  dry_run: boolean;
  count: number;
  /** The first 1,000. */
  runs: string[];
}

export interface ScanRequest {
  /** In RE2's syntax. The default is well-known kinds of credential. */
  pattern?: string;
  /** Only this run. */
  run?: string;
  /** Give each text whole. */
  show?: boolean;
  cursor?: string;
}

export interface Found {
  run: string;
  seq: number;
  type: string;
  /** Such as anthropic, github or pattern. */
  kind: string;
  bytes: number;
  /** At most a quarter of the text. */
  begins: string;
  /** With show. At most 8 KiB of it. */
  text?: string;
}

export interface ScanPage {
  found: Found[];
  cursor: string | null;
}

export interface RedactRequest {
  /** The text, exactly: 4 bytes to 8 KiB. */
  match: string;
  /** The default is all that the token reaches. */
  runs?: readonly string[];
  /** It stays in the log. */
  reason?: string;
  /** Change nothing. */
  dry_run?: boolean;
}

export interface RedactedEvent {
  run: string;
  seq: number;
}

export interface LeftPlace {
  run: string;
  seq?: number;
  why: string;
}

export interface Redaction {
  dry_run: boolean;
  /** Of redacted events. */
  count: number;
  /** The first 1,000. */
  redacted: RedactedEvent[];
  /** Of places where the text stays. */
  left_count: number;
  /** The first 1,000. */
  left: LeftPlace[];
}

export interface Backup {
  /** Its number. */
  backup: number;
  directory: string;
  bytes: number;
}

export interface Finding {
  /** Null if it concerns no one run. */
  run: string | null;
  detail: string;
}

export interface Verified {
  ok: boolean;
  runs: number;
  events: number;
  /** The first for each run. */
  findings: Finding[];
  /** Left out if no event is redacted. */
  redacted_count?: number;
  /** The first 1,000. */
  redacted?: RedactedEvent[];
}

export interface Head {
  size: number;
  root: string;
  at: string;
  /** The raw Ed25519 public key. */
  key: string;
  signature: string;
}

export interface ConsistencyProof {
  from: number;
  to: number;
  path: string[];
}

export interface InclusionProof {
  run: string;
  seq: number;
  hash: string;
  /** The leaf, from 0. */
  index: number;
  size: number;
  path: string[];
}
