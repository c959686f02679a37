// The JSON of the HTTP API, under the server's own names.
import type { Json, JsonObject } from "./json.js";

export type Repeat = "safe" | "keyed" | "unsafe";
export type Format = "anthropic" | "openai-chat" | "openai-responses" | "gemini";
export type Status = "running" | "interrupted" | "idle" | "ended";
export type RunOutcome = "completed" | "failed" | "cancelled";
export type CallState =
  "intended" | "running" | "maybe_done" | "done" | "failed" | "cancelled" | "abandoned";

export type Block =
  | { type: "text"; text: string; native?: JsonObject }
  | { type: "media"; media_type: string; data: string }
  | { type: "opaque"; format: string; block: Json };
export type Content = string | Block[];

export interface NewEvent {
  /** Unique within the run. It is what makes a resend safe. */
  id: string;
  type: string;
  data: object;
  meta?: object;
}

export interface Event extends NewEvent {
  run: string;
  seq: number;
  at: string;
  actor: string | null;
  epoch: number;
  hash: string;
  imported?: boolean;
  data: JsonObject;
  meta?: JsonObject;
}

export interface Cursor {
  step: number;
  next: "ended" | "wait_model" | "settle" | "run_tools" | "wait_tools" | "call_model" | "idle";
}

export interface CallView {
  call: string;
  step: number;
  tool: string;
  input: Json;
  key: string;
  repeat: Repeat;
  state: CallState;
  attempt: number;
  may_call: boolean;
  gone_past?: boolean;
  recorded?: boolean;
  content?: Content;
  value?: Json;
  reason?: string;
}

export interface ToolDefinition {
  name: string;
  description?: string;
  input_schema?: object;
  repeat?: Repeat;
  key_ttl_ms?: number;
}

export interface Agent {
  model?: string;
  settings?: object;
  system?: Content;
  tools?: ToolDefinition[];
}

export interface RunSummary {
  run: string;
  version: number;
  status: Status;
  labels: Record<string, string>;
  updated_at: string;
}

export interface RunView extends RunSummary {
  outcome?: RunOutcome;
  lease: { worker: string; epoch: number; ttl_ms: number } | null;
  cursor: Cursor;
  /** The open ones. */
  calls: CallView[];
  agent: Agent | null;
  env: Json;
  usage: Record<"input" | "output" | "cache_read" | "cache_write" | "cost_usd", number>;
}

export interface Message {
  seq: number;
  role: "user" | "assistant" | "tool";
  content: (Block | { type: "tool_call"; call: string; tool: string; input: Json })[];
  call?: string;
  state?: CallState;
  stand_in?: boolean;
  summary?: boolean;
}

export interface Transcript {
  version: number;
  system: Content | null;
  tools: ToolDefinition[];
  messages: Message[];
}

/** Where a compaction can cut. `through` is 0 when nothing can be cut. */
export interface Cut<Body = Transcript> {
  through: number;
  /** The older part, which the summary is to replace. */
  transcript: Body;
  tokens: number;
  kept_tokens: number;
}

export interface AppendOptions {
  epoch?: number;
  expect_version?: number;
  imported?: boolean;
  transcript?: Format | "neutral";
}

export interface Appended {
  version: number;
  events: { id: string; seq: number; duplicate: boolean }[];
  calls: CallView[];
  cursor: Cursor;
  transcript?: JsonObject;
}

export interface AskRequest {
  epoch: number;
  id: string;
  attempt_id: string;
  tool: string;
  input: unknown;
  repeat?: Repeat;
  key_ttl_ms?: number;
  meta?: object;
}

export interface ResumeRequest {
  worker: string;
  id?: string;
  ttl_ms?: number;
  take_over?: boolean;
}

export interface Recovered extends RunView {
  settled: CallView[];
}

export interface Resumed extends Recovered {
  /** Absent if the run has ended. */
  epoch?: number;
}

/** What a probe found. This is also the body that a `probe_url` answers with. */
export interface Answer {
  answer: "done" | "failed" | "absent" | "running" | "unknown";
  sealed?: boolean;
  content?: Content;
  value?: unknown;
}

export interface Settlement {
  /** The latest attempt, as you saw it; 0 for none. */
  attempt: number;
  outcome: "done" | "failed" | "not_done" | "abandoned" | "cancelled";
  content?: Content;
  value?: unknown;
  reason?: string;
}

export interface Alert {
  kind: "overdue" | "contradiction";
  run: string;
  call?: string;
  since: string;
}

export interface Imported {
  run: string;
  version: number;
  /** How many events the store lacked. */
  added: number;
}

export interface Erasure {
  run: string;
  erased: boolean;
}

/** An age given here replaces both of the configured ones. */
export interface RetentionRequest {
  dry_run?: boolean;
  ended_ms?: number;
  idle_ms?: number;
}

export interface Retention {
  dry_run: boolean;
  count: number;
  /** The first 1,000. */
  runs: string[];
}

export interface Backup {
  backup: number;
  directory: string;
  bytes: number;
}

export interface Verified {
  ok: boolean;
  runs: number;
  events: number;
  findings: { run: string | null; detail: string }[];
}

export interface Head {
  size: number;
  root: string;
  at: string;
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
  index: number;
  size: number;
  path: string[];
}
