// A program from outside: starting it, signals, a cancel, its text as it comes, and its result.
import { randomUUID } from "node:crypto";

import { ApiError, hasCode, quote, RunCancelled, RunFailed, textOf, TimedOut } from "../errors.js";
import type { Json } from "../json.js";
import { PAGE_ITEMS_MAX } from "../limits.js";
import { idOf } from "../names.js";
import { path } from "../transport.js";
import type * as wire from "../types.js";
import { type Abortable, FOLLOW_WAIT_MS, type Outlasting, outlast } from "./base.js";
import { Reads } from "./reads.js";

export interface StartOptions extends Abortable {
  /** The program reads it as `run.input`. */
  input?: unknown;
  labels?: Record<string, string>;
  env?: unknown;
}

// How long past its time limit `result` waits for a server that does not answer.
const GRACE_MS = 2000;
// A timer cannot be set for much longer.
const TIMER_MS_MAX = 86_400_000;

export class Programs extends Reads {
  /** Has a pool take the run. A repeat adds nothing, even after the run's end. */
  async start(run: string, { signal, input, labels, env }: StartOptions = {}): Promise<void> {
    const data = { input: input ?? undefined, labels, env };
    const event = { id: "run:started", type: "run.started", data };
    await this.append(run, [event], { signal }).catch((error: unknown) => {
      if (!hasCode(error, "id_conflict")) throw error;
      const detail = `run ${quote(run)} was started with another input, labels or env; a new run needs a new id`;
      throw new ApiError(error.status, { ...error.problem, detail });
    });
  }

  /** Sends a signal, which one wait takes. Another with the same `id` adds none. */
  async signal(
    run: string,
    name: string,
    value?: unknown,
    { id = randomUUID(), signal }: { id?: string } & Abortable = {},
  ): Promise<void> {
    const data = { signal: name, value: value ?? undefined };
    await this.append(run, [{ id: idOf("signal", id), type: "signal.sent", data }], { signal });
  }

  /** Asks the run to clean up and stop. A repeat, or a run that has ended, is no error. */
  async cancel(
    run: string,
    { reason, signal }: { reason?: string } & Abortable = {},
  ): Promise<void> {
    await this.addEvent(run, "cancel.requested", { reason }, signal).catch((error: unknown) => {
      if (!hasCode(error, "run_ended")) throw error;
    });
  }

  /** Waits for the run's end, and gives its value. Throws `RunFailed`, `RunCancelled` or `TimedOut`. */
  async result<T = Json>(
    run: string,
    { timeoutMs = Infinity, ...options }: { timeoutMs?: number } & Outlasting = {},
  ): Promise<T> {
    if (!(timeoutMs >= 0)) throw new TypeError(`timeoutMs must be from 0, not ${timeoutMs}`);
    const deadline = performance.now() + timeoutMs;
    const left = (most: number): number =>
      Math.ceil(Math.min(Math.max(deadline - performance.now(), 0), most));
    do {
      const late = AbortSignal.timeout(left(TIMER_MS_MAX) + GRACE_MS);
      const signal = AbortSignal.any([late, options.signal ?? late]);
      const read = (): Promise<wire.Event | undefined> =>
        this.#end(run, left(FOLLOW_WAIT_MS), signal);
      const end = await outlast(read, { ...options, signal }).catch((error: unknown) => {
        if (error !== late.reason) throw error;
      });
      if (end) return resultOf(end) as T;
    } while (performance.now() < deadline);
    throw new TimedOut(`run ${quote(run)} was not seen to end within ${timeoutMs} ms`);
  }

  /** The text that the run emits, through outages, up to its `end`. `after` is an item's `seq`. */
  async *watch(
    run: string,
    { after = 0, ...options }: { after?: number } & Outlasting = {},
  ): AsyncGenerator<wire.Watched> {
    const { signal } = options;
    const end = after > 0 && (await outlast(() => this.#end(run, 0, signal), options));
    if (end && end.seq <= after) return;
    const query = { after, limit: PAGE_ITEMS_MAX, wait_ms: FOLLOW_WAIT_MS };
    const request = { path: path`/v1/runs/${run}/watch`, query, signal };
    for (;;) {
      const page = await outlast(
        () => this.transport.json<{ events: wire.Watched[] }>(request),
        options,
      );
      for (const item of page.events) {
        query.after = item.seq;
        yield item;
        if (item.type === "end") return;
      }
    }
  }

  async #end(run: string, wait_ms: number, signal?: AbortSignal): Promise<wire.Event | undefined> {
    const query = { type: "run.ended", wait_ms };
    const request = { path: path`/v1/runs/${run}/events`, query, signal };
    return (await this.transport.json<{ events: wire.Event[] }>(request)).events[0];
  }
}

function resultOf({ run, data }: wire.Event): Json {
  const { outcome, value, content } = data as {
    outcome: string;
    value?: Json;
    content?: wire.Content;
  };
  if (outcome === "completed") return value ?? (content === undefined ? null : textOf(content));
  const reason = typeof data.reason === "string" ? data.reason : textOf(content);
  const detail = `run ${quote(run)} has ended as ${outcome}${reason && ` (${quote(reason)})`}`;
  const problem = { code: "run_ended", detail, outcome, ...(reason && { reason }) };
  throw new (outcome === "cancelled" ? RunCancelled : RunFailed)(409, problem);
}
