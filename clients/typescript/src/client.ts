import { randomUUID } from "node:crypto";
import { hostname } from "node:os";

import { type Abortable, Api } from "./api/index.js";
import { Hold } from "./hold.js";
import { Lease, type Pool } from "./lease.js";
import { type Handler, runPool, type WorkOptions } from "./pool.js";
import { cancelOf, type Configuration, Run } from "./run.js";
import type { Resumed } from "./types.js";

export interface RunOptions extends Configuration, Abortable {
  /** Replace a worker that holds the lease, as after a restart. Otherwise that is `LeaseHeld`. */
  takeOver?: boolean;
  /** How long the lease outlives this process. Default: 30 s. */
  ttlMs?: number;
  /** A name for people to read. Default: the host's name and the process id. */
  worker?: string;
}

type Work<T> = (run: Run) => T | PromiseLike<T>;

export class Client extends Api {
  /** Resumes a run, or begins it, and holds its lease for as long as `work` takes. */
  run<T>(id: string, work: Work<T>): Promise<T>;
  run<T>(id: string, options: RunOptions, work: Work<T>): Promise<T>;
  async run<T>(id: string, ...rest: [Work<T>] | [RunOptions, Work<T>]): Promise<T> {
    const [options, work] = rest.length === 1 ? [{}, ...rest] : rest;
    const run = await this.open(id, options);
    const result = await closeOnError(run, work);
    await run.close();
    return result;
  }

  /** The same without a callback. Call `close` on the run, or declare it with `await using`. */
  async open(id: string, options: RunOptions = {}): Promise<Run> {
    const { signal } = options;
    const resumed = await this.resume(id, {
      id: `lease:${randomUUID()}`,
      worker: options.worker ?? workerName(),
      ttl_ms: options.ttlMs,
      take_over: options.takeOver,
      signal,
    });
    const run = this.#hold(resumed, signal);
    await closeOnError(run, () => run.configure(options));
    return run;
  }

  /** Claims runs that have work and gives each to `handler`, until `signal` aborts. */
  work(handler: Handler, options: WorkOptions = {}): Promise<void> {
    const worker = options.worker ?? workerName();
    return runPool(this, (resumed, pool) => this.#hold(resumed, undefined, pool), handler, {
      ...options,
      worker,
    });
  }

  /** Closes the connections. Idle ones never keep a process alive, so this is optional. */
  close(): Promise<void> {
    this.transport.close();
    return Promise.resolve();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #hold(resumed: Resumed, signal?: AbortSignal, pool?: Pool): Run {
    const held = resumed.epoch === undefined ? null : resumed.lease;
    const lease = held && new Lease(this.transport, resumed.run, held.epoch, held.ttl_ms, pool);
    if (lease && resumed.cancel) lease.cancelRequested = true;
    return new Run(new Hold(this, resumed, lease ?? undefined, signal));
  }
}

function workerName(): string {
  return `${hostname()}:${process.pid}`;
}

async function closeOnError<T>(run: Run, work: Work<T>): Promise<T> {
  try {
    return await work(run);
  } catch (error) {
    // The first error says more, and a lease that is not released expires.
    await run.close({ cancelled: cancelOf(run, error) }).catch(() => undefined);
    throw error;
  }
}
