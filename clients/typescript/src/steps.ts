// The rules between steps: a name returns once in a pass, and a step may lie inside a tool.
import { AsyncLocalStorage } from "node:async_hooks";

import type { Current } from "./current.js";
import {
  CancelRequested,
  Failed,
  InDoubt,
  OncelogError,
  OverBudget,
  StepRepeated,
  TimedOut,
  Waiting,
} from "./errors.js";
import type { Facts } from "./facts.js";
import type { Json } from "./json.js";
import type { Lease } from "./lease.js";
import type { Stream } from "./streams.js";
import type { AnyTool } from "./tool.js";
import { pause } from "./transport.js";
import type { CallView, Repeat } from "./types.js";

const PAUSE_FIRST_MS = 50;
const PAUSE_MAX_MS = 2000;
// A shorter wait costs a pool less than a release, a claim and a replay.
const POOL_WAIT_MS_MAX = 1000;
// A person may decide the call meanwhile.
const SLEEP_MS_MAX = 5000;

export interface Step {
  name: string;
  /** Of its intent: the name, unless that cannot be an id. */
  id: string;
  tool: AnyTool;
  /** As the intent holds it, and as the tool takes it. A person may since have changed it. */
  input: Json;
  parsed: unknown;
  once: string | undefined;
  approval: boolean | undefined;
  passed: number | undefined;
  /** It lies inside a tool. */
  inner: true | undefined;
  /** It follows the step that raised the cancel. */
  cleansUp: boolean;
  adopt: boolean | undefined;
  /** The call, if a model asked for it. The model reads the result, not the program. */
  ofModel: CallView | undefined;
  /** A tool that says nothing of retries gets them, if the server finds that they help. */
  autoRetry: boolean;
  env: Json;
  signal: AbortSignal | undefined;
}

/** An HTTP request that may have taken effect. */
export interface Sent {
  /** Its service and idempotency key. */
  key: string;
  content: string | symbol;
}

// Only one store serves the tools, since each adds to the cost of every promise in the process.
const scopes = new AsyncLocalStorage<Scope>();

export function isWait(error: unknown): error is Waiting | OverBudget {
  return error instanceof Waiting || error instanceof OverBudget;
}

/** Sleeps for `ms`, or the first part of it. False, at once, if a pool should release the run. */
export async function waitInPlace(
  ms: number,
  lease: Lease,
  signal?: AbortSignal,
): Promise<boolean> {
  if (lease.pool && (ms > POOL_WAIT_MS_MAX || lease.pool.signal.aborted)) return false;
  await pause(Math.min(ms, SLEEP_MS_MAX), AbortSignal.any([lease.lost, signal ?? lease.lost]));
  return true;
}

/** The execution of a tool or probe that the caller is part of. */
export function enclosing(): Scope | undefined {
  const scope = scopes.getStore();
  return scope?.over ? undefined : scope;
}

/** The attempt of the tool or probe that began the caller, even if that has since returned. */
export function origin(): Current | undefined {
  return scopes.getStore()?.current;
}

export function current(): Current {
  const found = origin();
  if (!found) throw new OncelogError("current() works only inside a tool or its probe");
  return found;
}

/** Inside a tool: whether the error came out of a step within it, and so is not its own answer. */
export function fromInnerStep(error: unknown): boolean {
  return scopes.getStore()?.isInner(error) ?? false;
}

/** One execution of a tool or a probe, as the steps inside it see it. */
export class Scope {
  /** Whether a step that must wait does so here, and does not throw through the tool. */
  readonly stays: boolean;
  readonly errors = new Set<unknown>();
  readonly requests = new Set<Sent>();
  unreturned = 0;
  over = false;

  constructor(
    readonly lease: Lease | undefined,
    readonly kind: Repeat | "probe",
    readonly signal: AbortSignal | undefined,
    readonly current: Current,
    readonly stream?: Stream,
  ) {
    // A pool would be offered the run again and again, for the sake of the tool's open call.
    this.stays = !this.#repeatable || lease?.pool !== undefined || enclosing()?.stays === true;
  }

  get #repeatable(): boolean {
    return this.kind === "safe" || this.kind === "probe";
  }

  async enter<T>(work: () => T): Promise<Awaited<T>> {
    try {
      return await scopes.run(this, work);
    } finally {
      this.over = true;
    }
  }

  /** Whether the error tells of another step, and so says nothing of this tool's effect. */
  isInner(error: unknown): boolean {
    return this.errors.has(error) || (error instanceof Failed && error.call !== undefined);
  }

  /**
   * Not after a request that may have taken effect. Nor after an inner step that gave no value: this
   * may be its time-out, or its wrapper.
   */
  mayProve(error: unknown): boolean {
    return this.requests.size === 0 && this.unreturned === 0 && !this.isInner(error);
  }

  /** Whether this is an inner step's wait or its cancel, at which the tool may be left. */
  givesWay(error: unknown): boolean {
    const stops = isWait(error) || error instanceof CancelRequested;
    return this.#repeatable && stops && this.isInner(error);
  }
}

/** The steps of one open run. A pass lasts until a step or a tool throws. */
export class Steps {
  /** Whether the latest step was read from the log. Whatever runs or computes one clears it. */
  replaying = false;
  #returned = new Set<string>();

  constructor(
    private readonly run: string,
    readonly facts: Facts,
  ) {}

  newPass(): void {
    this.facts.newPass();
    // A new set, so that the steps under way count for the old pass.
    this.#returned = new Set();
  }

  forget(name: string): void {
    this.#returned.delete(`call ${name}`);
  }

  /** A repeat is read from the log first, so that a change shows as `StepChanged`. */
  async take<T>(
    kind: "call" | "memo",
    name: string | undefined,
    step: () => Promise<T>,
  ): Promise<T> {
    const [returned, scope, key] = [this.#returned, enclosing(), `${kind} ${name}`];
    const repeated = name !== undefined && returned.has(key);
    if (scope) scope.unreturned++;
    this.replaying = name !== undefined;
    let value: T | undefined;
    try {
      value = await (scope?.stays ? outwait(scope, step) : step());
    } catch (error) {
      scope?.errors.add(error);
      // A time-out is a wait's result: a loop that waited again under that name would spin.
      const timedOut = kind === "call" && error instanceof TimedOut && error.call !== undefined;
      if (timedOut) returned.add(key);
      else this.newPass();
      if (!timedOut || !repeated) throw error;
    }
    if (repeated) {
      const error = new StepRepeated(this.run, kind === "memo" ? `memo:${name}` : name, value);
      scope?.errors.add(error);
      throw error;
    }
    if (scope) scope.unreturned--;
    if (name !== undefined) returned.add(key);
    return value as T;
  }
}

function awaitsQuiet({ call }: InDoubt): boolean {
  return call.next === "settle" && Boolean(call.quiet_in_ms);
}

// The tool may have had its effect, so it can neither be left nor be begun again.
async function outwait<T>(scope: Scope, step: () => Promise<T>): Promise<T> {
  const pool = scope.lease?.pool;
  let relieve: (() => void) | undefined;
  try {
    for (let ms = PAUSE_FIRST_MS; ; ms = Math.min(2 * ms, PAUSE_MAX_MS)) {
      try {
        return await step();
      } catch (error) {
        const waits = isWait(error) || (error instanceof InDoubt && awaitsQuiet(error));
        if (!waits || scope.over || pool?.signal.aborted) throw error;
        if (ms === PAUSE_FIRST_MS) {
          console.error(`oncelog: a tool waits for a step inside it: ${error.message}`);
          relieve = pool?.standIn();
        }
      }
      await pause(ms, scope.signal);
      scope.lease?.lost.throwIfAborted();
    }
  } finally {
    relieve?.();
  }
}
