// What a tool or a probe is told of its attempt.
import type { Json } from "./json.js";
import type { CallView } from "./types.js";

/** The attempt that a tool is making, or that a probe is asked about. */
export interface Current {
  run: string;
  call: string;
  /** The idempotency key: the same for every attempt of the call. */
  key: string;
  attempt: number;
  /** An earlier attempt may have taken effect, so a refusal of this one proves nothing. True in a probe. */
  inDoubt: boolean;
  /** The key and the attempt, to send with the tool's own request. */
  headers: { "Idempotency-Key": string; "Oncelog-Attempt": string };
  /** What the run recorded as its environment. */
  env: Json;
  /** The caller's signal. Losing the lease does not abort it: that would turn a result into a doubt. */
  signal: AbortSignal | undefined;
  /** The run was asked to cancel. The first look begins to watch for that, so look more than once. */
  readonly cancelRequested: boolean;
  /** The same as a signal. A tool that stops for it throws `NotDone` or `Failed`, or returns. */
  readonly cancelSignal: AbortSignal;
}

export function currentOf(
  run: string,
  view: CallView,
  { env, signal }: Pick<Current, "env" | "signal">,
  cancel?: { readonly signal: AbortSignal },
): Current {
  const { call, key, attempt } = view;
  const inDoubt = view.state === "maybe_done" || view.began_in_doubt === true;
  const headers = { "Idempotency-Key": key, "Oncelog-Attempt": String(attempt) };
  return {
    run,
    call,
    key,
    attempt,
    inDoubt,
    headers,
    env,
    signal,
    get cancelRequested() {
      return cancel?.signal.aborted ?? false;
    },
    get cancelSignal() {
      return (cancel ??= new AbortController()).signal;
    },
  };
}
