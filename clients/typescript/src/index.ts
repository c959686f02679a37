export type { AgentOptions } from "./agent.js";
export type { Abortable, Api, EventsQuery, FeedPage, FeedQuery, RunsQuery } from "./api.js";
export { Client, type RunOptions } from "./client.js";
export { type Current, current } from "./current.js";
export {
  Abandoned,
  ApiError,
  CallError,
  Cancelled,
  Erased,
  Failed,
  Fenced,
  InDoubt,
  LeaseHeld,
  OncelogError,
  RunEnded,
  Sealed,
  StepChanged,
  StillRunning,
  TooManyTurns,
  Unauthorized,
  Unreachable,
  Unstorable,
} from "./errors.js";
export {
  type Attempt,
  type PostgresConnection,
  PostgresGuard,
  type SqliteDatabase,
  SqliteGuard,
} from "./guard.js";
export {
  type Json,
  type JsonObject,
  parse as parseJson,
  type Stored,
  stringify as stringifyJson,
} from "./json.js";
export { local, type LocalClient, type LocalOptions } from "./local.js";
export type { Configuration, Run } from "./run.js";
export {
  absent,
  type AnyTool,
  BadInput,
  definitionOf,
  done,
  type Schema,
  type Tool,
  tool,
} from "./tool.js";
export type { ClientOptions } from "./transport.js";
export type * from "./types.js";
