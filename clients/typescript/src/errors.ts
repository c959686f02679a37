import { inspect } from "node:util";

import { type JsonObject, parse } from "./json.js";
import { mask } from "./masking.js";
import type { CallView, Content, RunOutcome } from "./types.js";

/** The base of every error of this package, except a `TypeError` for a wrong argument. */
export class OncelogError extends Error {
  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** The server refused a request. */
export class ApiError extends OncelogError {
  readonly code: string;

  constructor(
    readonly status: number,
    /** The server's whole reply, which may hold more, such as `version` or `retry_after_ms`. */
    readonly problem: JsonObject & { code: string; detail: string },
  ) {
    super(problem.detail);
    this.code = problem.code;
  }
}

/** The lease is lost. Start nothing more. */
export class Fenced extends ApiError {}

/** Another worker has the run. */
export class LeaseHeld extends ApiError {
  get retryAfterMs(): number {
    return Number(this.problem.retry_after_ms ?? 0);
  }
}

/** The run has ended, and takes no new step. If someone else ended it, its worker stops. */
export class RunEnded extends ApiError {
  get outcome(): RunOutcome | undefined {
    return this.problem.outcome as RunOutcome | undefined;
  }

  get reason(): string | undefined {
    return this.problem.reason as string | undefined;
  }
}

/** The run whose result was asked for has failed. */
export class RunFailed extends RunEnded {}

/** The run whose result was asked for was cancelled. */
export class RunCancelled extends RunEnded {}

/** The run was erased. Its worker stops, as a fenced one does. */
export class Erased extends ApiError {}

/** The token is missing, wrong or revoked. A worker stops, as a fenced one does. */
export class Unauthorized extends ApiError {}

/** A budget of the run, or of one above it, is spent. Nothing was written. */
export class OverBudget extends ApiError {}

/** The run has had this task before. `problem.task` names the first. */
export class DuplicateTask extends ApiError {}

/** The task's cost exceeds its value. */
export class NotWorthIt extends ApiError {}

/** Another reader has moved the consumer. `problem.cursor` is where it stands. */
export class CursorConflict extends ApiError {}

/** The cursor lies in a part of the feed that a repair or a restore lost. */
export class CursorLost extends ApiError {}

/** No place is saved under that name. */
export class NoSuchConsumer extends ApiError {}

/** The server keeps no index, which search, statistics and the order `recent` need. */
export class SearchOff extends ApiError {}

/** Resends ran out of time. The request may or may not have been written. */
export class Unreachable extends OncelogError {
  constructor(url: string, cause: unknown, advice = "is it running?") {
    super(`no answer from oncelog at ${url} (${describe(cause)}); ${advice}`, { cause });
  }
}

/** A step's name is in the log with another tool or input. */
export class StepChanged extends OncelogError {}

/** A step's name was used again after it had returned. `value` is what it returned. */
export class StepRepeated extends OncelogError {
  constructor(
    readonly run: string,
    readonly step: string,
    readonly value: unknown,
  ) {
    super(
      `step ${quote(step)} of run ${quote(run)} has already returned, and would only give that ` +
        "result again; give each step a name of its own: in a loop, put the round in it",
    );
  }
}

/** The run is asked to stop. Steps after this one are the clean-up; then let it leave the run. */
export class CancelRequested extends OncelogError {
  constructor(
    readonly run: string,
    readonly reason?: string,
  ) {
    super(`run ${quote(run)} was asked to cancel${reason ? ` (${quote(reason)})` : ""}`);
  }
}

/** No signal came in time, or no result. */
export class TimedOut extends OncelogError {
  constructor(
    message: string,
    /** The wait, if this is a step's outcome. */
    readonly call?: CallView,
  ) {
    super(message);
  }
}

/** A value is not JSON, or is past the server's limits. */
export class Unstorable extends OncelogError {}

/** The agent loop stopped at `maxTurns`. Calling it again goes on. */
export class TooManyTurns extends OncelogError {}

/** Several responses in a row ended with an error. Calling the loop again goes on. */
export class ModelFailed extends OncelogError {}

/** A probe has promised that this attempt takes no effect. */
export class Sealed extends OncelogError {}

/** Thrown by a tool, it is the tool's final answer. A call throws it again on every replay. */
export class Failed extends OncelogError {
  readonly value: unknown;
  /** The call that failed. Set only where the error came from the log. */
  readonly call: CallView | undefined;

  constructor(message: string, options: ErrorOptions & { value?: unknown; call?: CallView } = {}) {
    super(message, options);
    this.value = options.value;
    this.call = options.call;
  }
}

/** Thrown by a tool whose request never left or was turned away, so that it had no effect. */
export class NotDone extends OncelogError {
  /** The next attempt starts no sooner. */
  readonly retryAfterMs: number;

  constructor(message: string, options: ErrorOptions & { retryAfterMs?: number } = {}) {
    super(message, options);
    this.retryAfterMs = options.retryAfterMs ?? 0;
  }
}

/** A tool's request got no reply, or one that does not say whether the call took effect. */
export class Unclear extends OncelogError {
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(
    message: string,
    options: ErrorOptions & { status?: number; retryAfterMs?: number } = {},
  ) {
    super(message, options);
    this.status = options.status;
    this.retryAfterMs = options.retryAfterMs;
  }
}

/** A call whose state gives it no result. */
export class CallError extends OncelogError {
  constructor(
    readonly run: string,
    readonly call: CallView,
    what: string,
    options?: ErrorOptions,
  ) {
    const reason = call.reason === undefined ? "" : ` (${quote(call.reason)})`;
    super(`call ${quote(call.call)} of run ${quote(run)} ${what}${reason}`, options);
  }
}

/** The call never ran and never will. */
export class Cancelled extends CallError {}

/** Someone chose to go on without knowing whether the call happened. */
export class Abandoned extends CallError {}

/** This worker has the call under way elsewhere. */
export class StillRunning extends CallError {}

/** The call may have happened, and no probe could tell. */
export class InDoubt extends CallError {
  /** For a shell. Replace `OUTCOME`. */
  readonly command: string;

  constructor(run: string, call: CallView, options?: ErrorOptions) {
    const command = settleCommand(run, call, "OUTCOME");
    const advice =
      call.next === "settle"
        ? "Find out, then run"
        : "Its tool allows a repeat, so call it again; or find out, and run";
    const outcomes = "where OUTCOME is done, failed, not_done or abandoned";
    const what = `may have happened. ${advice} \`${command}\`, ${outcomes}${evidenceOf(call)}`;
    super(run, call, what, options);
    this.command = command;
  }
}

/** The run cannot go on yet. Leave it, and a later replay goes on from here. */
export class Waiting extends OncelogError {
  constructor(
    readonly run: string,
    what: string,
    readonly call?: CallView,
    options?: ErrorOptions,
  ) {
    super(`${call ? `call ${quote(call.call)} of ` : ""}run ${quote(run)} ${what}`, options);
  }
}

/** A person must approve, change or refuse the call. */
export class AwaitingApproval extends Waiting {
  declare readonly call: CallView;

  constructor(run: string, call: CallView, options?: ErrorOptions) {
    const what = `awaits approval${whyHeld(call)}; see \`oncelog approvals\`${evidenceOf(call)}`;
    super(run, what, call, options);
  }
}

function whyHeld({ twin, skipped_twin, unfit }: CallView): string {
  if (unfit)
    return ", since its tool does not take its input. Change the input or the tool, or refuse it";
  if (twin === undefined) return "";
  if (!skipped_twin) return `, and repeats the call ${quote(twin)}`;
  return (
    `, since it equals the done step ${quote(twin)}, which this replay has skipped. If that step ` +
    "was renamed, give it its old name back and refuse this call. If the repeat is meant, approve " +
    "it, and pass { again: true } for other runs"
  );
}

/** In a pool: the run sleeps. The server offers it again at `call.wait.until`. */
export class Asleep extends Waiting {
  declare readonly call: CallView;

  constructor(run: string, call: CallView) {
    super(run, `sleeps until ${call.wait?.until}`, call);
  }
}

/** In a pool: the run waits for a signal. The server offers it again then, or at its deadline. */
export class AwaitingSignal extends Waiting {
  declare readonly call: CallView;

  constructor(run: string, call: CallView) {
    const { signal = "", until } = call.wait ?? {};
    super(run, `waits for the signal ${quote(signal)}${until ? ` until ${until}` : ""}`, call);
  }
}

/** In a pool: the call's next attempt is not due yet. The server offers the run again then. */
export class RetryLater extends Waiting {
  declare readonly call: CallView;

  constructor(run: string, call: CallView, options?: ErrorOptions) {
    super(run, `is tried again at ${call.retry_at}${evidenceOf(call)}`, call, options);
  }
}

/** Another call owns this one's `once` string, and has no result yet. */
export class OnceTaken extends Waiting {
  declare readonly call: CallView;

  constructor(run: string, call: CallView) {
    super(run, `waits for the call that owns ${quote(call.once ?? "")}`, call);
  }
}

/** The call's child run has not ended. */
export class ChildRunning extends Waiting {
  declare readonly call: CallView;

  constructor(run: string, call: CallView) {
    super(run, `waits for its child ${quote(call.child ?? "")}`, call);
  }
}

// What the log knows of why a call has no outcome, as sentences to add to a message.
function evidenceOf({ gave_up, error, probe, quiet_at, quiet_in_ms }: CallView): string {
  const reason = probe?.reason === undefined ? "" : ` (${quote(probe.reason)})`;
  const sentences = [
    gave_up && "Its retries have run out",
    error !== undefined && `Its last error was ${quote(textOf(error))}`,
    probe && `Its probe last answered ${probe.answer}${reason}`,
    quiet_in_ms && `A look from ${quiet_at} on can settle it`,
  ];
  return sentences.map((sentence) => (sentence ? `. ${sentence}` : "")).join("");
}

/** For a shell. `options` must be safe there as it is. */
export function settleCommand(run: string, call: CallView, outcome: string, options = ""): string {
  const dashes = [run, call.call].some((word) => /^[-+]/.test(word));
  const words = `${shellWord(run)} ${shellWord(call.call)} ${outcome}`;
  // A number might also be another call's step.
  const by = /^\d+$/.test(call.call) ? " --by id" : "";
  const flags = `${options} --attempt ${call.attempt}${by}`.trim();
  return `oncelog settle ${dashes ? `${flags} -- ${words}` : `${words} ${flags}`}`;
}

/** How to close an open call whose step the program no longer has. */
export function wayOut(run: string, call: CallView): string {
  if (call.state === "running") return "Wait for its outcome";
  if (call.state !== "maybe_done")
    return `To drop it, run \`${settleCommand(run, call, "cancelled")}\``;
  return `Find out whether it happened, then run \`${settleCommand(run, call, "OUTCOME")}\``;
}

export function textOf(content: Content | undefined): string {
  if (!Array.isArray(content)) return content ?? "";
  return content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

function shellWord(word: string): string {
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function quote(text: string): string {
  return JSON.stringify(text);
}

/** A short text for anything that can be thrown, with no credentials. */
export function describe(error: unknown): string {
  // A refused connection to a name with several addresses has no message of its own.
  if (error instanceof AggregateError && !error.message) return describe(error.errors[0]);
  const text = error instanceof Error ? `${error.name}: ${error.message}` : inspect(error);
  // Masked before it is cut, since half a URL would not be recognised.
  return mask(text).slice(0, 4000);
}

export function hasCode(error: unknown, ...codes: string[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

const BY_CODE = new Map([
  ["cursor_conflict", CursorConflict],
  ["cursor_lost", CursorLost],
  ["duplicate_task", DuplicateTask],
  ["erased", Erased],
  ["fenced", Fenced],
  ["lease_held", LeaseHeld],
  ["no_such_consumer", NoSuchConsumer],
  ["not_worth_it", NotWorthIt],
  ["over_budget", OverBudget],
  ["run_ended", RunEnded],
  ["search_off", SearchOff],
  ["unauthorized", Unauthorized],
]);

/** The error for a reply other than 200. */
export function refusal(status: number, body: string): ApiError {
  let problem: JsonObject | null = null;
  try {
    problem = parse(body) as JsonObject | null;
  } catch {
    // A proxy's own page, which is quoted below.
  }
  const { code, detail } = problem ?? {};
  if (typeof code === "string" && typeof detail === "string") {
    const kind = code === "fenced" && problem?.outcome ? RunEnded : BY_CODE.get(code);
    return new (kind ?? ApiError)(status, { ...problem, code, detail });
  }
  const text = `HTTP ${status}, and not from oncelog: ${quote(body.slice(0, 200))}`;
  return new ApiError(status, { code: "http", detail: text });
}
