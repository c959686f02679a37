// A worker's hold on a run: its lease, if it has one, and the work that is under way.
import { setMaxListeners } from "node:events";

import { Ahead } from "./ahead.js";
import type { Api } from "./api/index.js";
import { OncelogError, quote, RunEnded, type StepChanged } from "./errors.js";
import type { Lease } from "./lease.js";
import { Progress } from "./progress.js";
import { enclosing, origin, type Step } from "./steps.js";
import type { AnyTool } from "./tool.js";
import type { Appended, CallView, NewEvent, Resumed } from "./types.js";

/** Follows a replay that must have no effect. */
export interface Check {
  met(id: string): void;
  changed(error: StepChanged): void;
  /** The replay has come to an open call, whose input a model or an approver gave. */
  open(call: CallView, tool: AnyTool | undefined): Promise<void>;
  /** Gives the error that ends the replay at a new step. */
  missing(what: string, step?: Step): Error;
}

export class Hold {
  readonly run: string;
  readonly progress: Progress;
  readonly ahead: Ahead;
  #underWay = 0;
  readonly #whenIdle: (() => void)[] = [];
  readonly #closing = new AbortController();

  constructor(
    readonly api: Api,
    readonly resumed: Resumed,
    /** None once the run has ended, or in a check. */
    public lease: Lease | undefined,
    /** The caller's. */
    readonly signal?: AbortSignal,
    readonly check?: Check,
  ) {
    this.run = resumed.run;
    this.progress = new Progress(resumed.last_step, check?.met.bind(check));
    this.ahead = new Ahead(this);
    setMaxListeners(0, this.closing);
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Whether the caller is part of one of this run's tools. */
  get inner(): boolean {
    return enclosing()?.current.run === this.run;
  }

  /** The error for a new step, where there is no lease. */
  missing(what: string, step?: Step): Error {
    if (this.check) return this.check.missing(what, step);
    const detail = `run ${quote(this.run)} has ended without ${what}; new work needs a new run`;
    const { outcome } = this.resumed;
    return new RunEnded(409, { code: "run_ended", detail, ...(outcome && { outcome }) });
  }

  needLease(what: string): Lease {
    if (!this.lease) throw this.missing(what);
    return this.lease;
  }

  append(events: readonly NewEvent[], options?: object): Promise<Appended> {
    const lease = this.needLease("these events");
    return lease.post("events", { ...options, events }, { stopResending: this.signal });
  }

  async track<T>(work: () => Promise<T>): Promise<T> {
    // A tool that `close` is waiting for may still need steps of its own.
    const late = this.closing.aborted;
    if (late && !(this.busy && origin()?.run === this.run)) {
      throw new OncelogError(
        `run ${quote(this.run)} was closed; await every step before leaving it`,
      );
    }
    this.lease?.lost.throwIfAborted();
    this.#underWay++;
    try {
      return await work();
    } finally {
      if (--this.#underWay === 0) for (const wake of this.#whenIdle.splice(0)) wake();
    }
  }

  get busy(): boolean {
    return this.#underWay > 0;
  }

  async idle(): Promise<void> {
    while (this.busy) await new Promise<void>((wake) => this.#whenIdle.push(wake));
  }

  /** Admits no more work, and waits for what is under way. */
  close(): Promise<void> {
    this.#closing.abort();
    return this.idle();
  }
}
