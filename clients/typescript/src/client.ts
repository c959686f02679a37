import { randomUUID } from "node:crypto";
import { hostname } from "node:os";

import { type Abortable, Api } from "./api.js";
import { Lease } from "./lease.js";
import { type Configuration, Run } from "./run.js";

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
      worker: options.worker ?? `${hostname()}:${process.pid}`,
      ttl_ms: options.ttlMs,
      take_over: options.takeOver,
      signal,
    });
    const held = resumed.epoch === undefined ? null : resumed.lease;
    const lease = held ? new Lease(this.transport, id, held.epoch, held.ttl_ms) : undefined;
    const run = new Run(this, resumed, lease, signal);
    await closeOnError(run, () => run.configure(options));
    return run;
  }

  /** Closes the connections. Idle ones never keep a process alive, so this is optional. */
  close(): Promise<void> {
    this.transport.close();
    return Promise.resolve();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

async function closeOnError<T>(run: Run, work: Work<T>): Promise<T> {
  try {
    return await work(run);
  } catch (error) {
    // The first error says more, and a lease that is not released expires.
    await run.close().catch(() => undefined);
    throw error;
  }
}
