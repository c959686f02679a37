// From what a tool or a probe did to what the log is told, and from a call's view to its result.
import * as errors from "./errors.js";
import { type Json, stored } from "./json.js";
import { ANSWERS } from "./limits.js";
import { mask } from "./masking.js";
import type { Scope, Step } from "./steps.js";
import { type AnyTool, DURATION_MS_MAX } from "./tool.js";
import type { Answer, CallView, Content, RetryPolicy } from "./types.js";

/** What a result or an answer says besides its verdict. */
export interface Said {
  content?: Content;
  value?: unknown;
}

export interface Result extends Said {
  outcome: "done" | "failed" | "not_done" | "unknown";
  retry?: RetryPolicy | "auto";
  retry_after_ms?: number;
}

/** What a tool or a probe threw, if it did. */
export type Thrown = { cause: unknown } | undefined;

const UNSTORABLE = "oncelog:unstorable";

/** Stands in for a value, so that the effect is on record although its result is not. */
export function marker(reason: string): Json {
  return { [UNSTORABLE]: mask(reason) };
}

/** Whether the value is such a marker. */
export function isLost(value: Json | undefined): boolean {
  return (value as Record<string, Json> | null | undefined)?.[UNSTORABLE] !== undefined;
}

/** `value` as the log would give it back. `what` names it in the error. */
export function storable(value: unknown, what: string): Json {
  try {
    return stored(value);
  } catch (cause) {
    throw new errors.Unstorable(`${what} cannot be stored: ${errors.describe(cause)}`, { cause });
  }
}

function valueOrMarker(value: unknown): Json {
  try {
    return stored(value);
  } catch (error) {
    return marker(errors.describe(error));
  }
}

/** Never throws: whatever a tool returned, the call is done. */
export function saidOfOutput(tool: AnyTool, output: unknown, forModel: boolean): Said {
  if (!forModel) return { value: valueOrMarker(output) };
  if (!tool.toContent) {
    return typeof output === "string" ? { content: output } : { value: valueOrMarker(output) };
  }
  try {
    return { content: stored(tool.toContent(output)) as Content };
  } catch (error) {
    return { value: marker(errors.describe(error)) };
  }
}

function saidOfFailure({ message, value }: errors.Failed): Said {
  return { content: mask(message), value: value === undefined ? undefined : valueOrMarker(value) };
}

function isOwnFailure(error: unknown, scope: Scope): error is errors.Failed {
  return error instanceof errors.Failed && !scope.isInner(error);
}

function neverLeft({ notDone = [] }: AnyTool, error: unknown): boolean {
  if (error instanceof errors.NotDone) return true;
  try {
    if (typeof notDone !== "function") return notDone.some((type) => error instanceof type);
    // Only true itself: a promise, or a class given without its list, must not pass for proof.
    return (notDone(error) as unknown) === true;
  } catch {
    return false;
  }
}

function retryOf({ tool: { retry }, autoRetry }: Step): Result["retry"] {
  if (retry === undefined) return autoRetry ? "auto" : undefined;
  if (retry === false) return undefined;
  return { first_ms: retry.firstMs, max_ms: retry.maxMs, for_ms: retry.forMs };
}

// Whatever a service asked for, the server must take the result.
function retryAfterOf(error: unknown): number | undefined {
  const tells = error instanceof errors.NotDone || error instanceof errors.Unclear;
  if (!tells || error.retryAfterMs === undefined) return undefined;
  return Math.min(Math.max(Math.ceil(error.retryAfterMs) || 0, 0), DURATION_MS_MAX);
}

export function resultOfError(step: Step, error: unknown, scope: Scope): Result {
  const { tool } = step;
  if (isOwnFailure(error, scope)) return { outcome: "failed", ...saidOfFailure(error) };
  const content = errors.describe(error);
  // The tool only waits, and whoever ends that wait begins it again.
  if (scope.givesWay(error) || tool.pauses?.(error) === true)
    return { outcome: "not_done", content };
  const proven = scope.mayProve(error) && neverLeft(tool, error);
  return {
    outcome: proven ? "not_done" : "unknown",
    content,
    retry: retryOf(step),
    retry_after_ms: scope.isInner(error) ? undefined : retryAfterOf(error),
  };
}

/** Runs a probe. `error` is why it could not tell, if it threw or returned nonsense. */
export async function answerOf(
  tool: AnyTool,
  probe: () => unknown,
  forModel: boolean,
  scope: Scope,
): Promise<{ answer: Answer; error?: unknown }> {
  try {
    const found = ((await scope.enter(probe)) ?? { answer: "unknown" }) as Answer;
    if (found instanceof errors.Failed) throw found;
    if (!ANSWERS.includes(found.answer)) {
      throw new TypeError("a probe returns done(), absent(), a Failed or nothing");
    }
    const { answer, content, value } = found;
    if (answer === "absent") return { answer: { answer, sealed: found.sealed === true } };
    if (answer === "done" && content === undefined) {
      return { answer: { answer, ...saidOfOutput(tool, value, forModel) } };
    }
    return { answer: { answer, content, value: valueOrMarker(value) } };
  } catch (error) {
    if (isOwnFailure(error, scope))
      return { answer: { answer: "failed", ...saidOfFailure(error) } };
    return { answer: { answer: "unknown" }, error };
  }
}

/** Sends `said`; or, if the server will not take it, the same verdict with only the reason. */
export async function sendOrShrink<T>(
  verdict: string,
  said: Said,
  send: (said: Said) => Promise<T>,
): Promise<T> {
  try {
    return await send(said);
  } catch (error) {
    if (!errors.hasCode(error, "invalid", "too_large")) throw error;
    if (verdict === "done") return send({ value: marker(error.message) });
    return send({
      content: errors.textOf(said.content).slice(0, 4000),
      value: marker(error.message),
    });
  }
}

/** The call's value, or why it has none. `thrown` holds what its tool or probe threw. */
export function valueOf(run: string, call: CallView, thrown?: Thrown): Json {
  if (call.state === "maybe_done") throw new errors.InDoubt(run, call, thrown);
  switch (call.next) {
    case "use_outcome":
      return outcomeOf(run, call, thrown);
    case "approve":
      throw new errors.AwaitingApproval(run, call, thrown);
    case "wait_child":
      throw new errors.ChildRunning(run, call);
    case "wait_time":
      throw new errors.Asleep(run, call);
    case "wait_signal":
      throw new errors.AwaitingSignal(run, call);
    case "wait_once":
      throw new errors.OnceTaken(run, call);
    case "wait_tool":
      throw new errors.StillRunning(run, call, "is still running in this worker");
    default:
      throw thrown ? thrown.cause : new errors.CallError(run, call, `is ${call.state}`);
  }
}

function outcomeOf(run: string, call: CallView, thrown?: Thrown): Json {
  switch (call.state) {
    case "done": {
      const reason = (call.value as Record<string, Json> | undefined)?.[UNSTORABLE];
      if (typeof reason !== "string") return call.value ?? null;
      const command = errors.settleCommand(run, call, "done", "--value JSON");
      throw new errors.Unstorable(
        `call ${errors.quote(call.call)} is done, but its value was not stored: ${reason}. ` +
          `To supply it, run \`${command}\``,
      );
    }
    case "failed": {
      const message =
        errors.textOf(call.content) || call.reason || `${errors.quote(call.call)} failed`;
      throw new errors.Failed(message, { ...thrown, value: call.value, call });
    }
    case "cancelled":
      throw new errors.Cancelled(run, call, "was cancelled, and did not run", thrown);
    default:
      throw new errors.Abandoned(run, call, "was abandoned: nobody knows whether it happened");
  }
}
