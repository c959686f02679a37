export type { AgentOptions } from "./agent.js";
export type {
  Abortable,
  Api,
  CallsQuery,
  ConsumeOptions,
  Cut,
  EventsQuery,
  FeedQuery,
  Grouping,
  RunsQuery,
  SearchQuery,
  StartOptions,
  StatsQuery,
} from "./api/index.js";
export { checkReplay, ReplayFailed } from "./check.js";
export { Client, type RunOptions } from "./client.js";
export type { Current } from "./current.js";
export { emit } from "./emit.js";
export {
  Abandoned,
  ApiError,
  Asleep,
  AwaitingApproval,
  AwaitingSignal,
  CallError,
  Cancelled,
  CancelRequested,
  ChildRunning,
  CursorConflict,
  CursorLost,
  DuplicateTask,
  Erased,
  Failed,
  Fenced,
  InDoubt,
  LeaseHeld,
  ModelFailed,
  NoSuchConsumer,
  NotDone,
  NotWorthIt,
  OncelogError,
  OnceTaken,
  OverBudget,
  RetryLater,
  RunCancelled,
  RunEnded,
  RunFailed,
  Sealed,
  SearchOff,
  StepChanged,
  StepRepeated,
  StillRunning,
  TimedOut,
  TooManyTurns,
  Unauthorized,
  Unclear,
  Unreachable,
  Unstorable,
  Waiting,
} from "./errors.js";
export {
  type Attempt,
  type PostgresConnection,
  PostgresGuard,
  type SqliteDatabase,
  SqliteGuard,
} from "./guard.js";
export * as http from "./http/index.js";
export {
  type Json,
  type JsonObject,
  parse as parseJson,
  type Stored,
  stringify as stringifyJson,
} from "./json.js";
export { local, type LocalClient, type LocalOptions } from "./local.js";
export { mask } from "./masking.js";
export type { WorkOptions } from "./pool.js";
export type { CallOptions, Configuration, Ending, PerformOptions, Run } from "./run.js";
export { current, fromInnerStep } from "./steps.js";
export {
  absent,
  type AnyTool,
  BadInput,
  type Child,
  definitionOf,
  done,
  type Retry,
  type Schema,
  subAgent,
  type Tool,
  tool,
} from "./tool.js";
export type { ClientOptions } from "./transport.js";
export type * from "./types.js";
export { sleepTool, waitTool } from "./waits.js";
