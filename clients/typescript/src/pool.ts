// A pool of workers on `claim`.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";

import type { Api } from "./api.js";
import { ApiError, hasCode, OverBudget, quote, Waiting } from "./errors.js";
import type { Run } from "./run.js";
import { pause } from "./transport.js";
import type { Resumed } from "./types.js";

export type Handler = (run: Run) => unknown;

export interface WorkOptions {
  /** Claim only runs that have these. */
  labels?: Record<string, string>;
  /** How many runs at a time. Default: 1. */
  concurrency?: number;
  /** Ends the claiming. The pool returns once the handlers under way have. */
  signal?: AbortSignal;
  ttlMs?: number;
  worker?: string;
  /** Hears of the errors that the pool outlives. Default: they are printed. */
  onError?: (error: unknown, run?: string) => void;
}

const WAIT_MS = 30_000;
const RETRY_MS = 1000;

function print(error: unknown, run?: string): void {
  console.error(`oncelog: ${run === undefined ? "a claim" : `run ${quote(run)}`} failed:`, error);
}

/** Rejects only if claims are refused for good, as with a wrong token, or if `onError` throws. */
export async function runPool(
  api: Api,
  hold: (resumed: Resumed) => Run,
  handler: Handler,
  options: WorkOptions & { worker: string },
): Promise<void> {
  const { labels, concurrency = 1, worker, ttlMs: ttl_ms, onError = print } = options;
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new TypeError("concurrency must be a whole number from 1");
  }
  const failed = new AbortController();
  const signal = AbortSignal.any([failed.signal, options.signal ?? failed.signal]);
  setMaxListeners(0, signal);

  async function claim(): Promise<Resumed | undefined> {
    // One id until there is an answer, so that a lost reply leaves no run waiting out its lease.
    let id = `lease:${randomUUID()}`;
    while (!signal.aborted) {
      try {
        return await api.claim({ id, worker, ttl_ms, labels, wait_ms: WAIT_MS, signal });
      } catch (error) {
        if (signal.aborted) break;
        // The lease that this id began is over.
        if (hasCode(error, "fenced", "erased", "id_conflict")) id = `lease:${randomUUID()}`;
        else if (error instanceof TypeError || (error instanceof ApiError && error.status < 500))
          throw error;
        onError(error);
        await pause(RETRY_MS, signal).catch(() => undefined);
      }
    }
    return undefined;
  }

  async function loop(): Promise<void> {
    while (!signal.aborted) {
      const resumed = await claim();
      if (!resumed) continue;
      await handle(hold(resumed), handler).catch((error: unknown) => onError(error, resumed.run));
    }
  }

  const stopAll = (error: unknown): void => failed.abort(error);
  await Promise.all(Array.from({ length: concurrency }, () => loop().catch(stopAll)));
  failed.signal.throwIfAborted();
}

async function handle(run: Run, handler: Handler): Promise<void> {
  try {
    await handler(run);
  } catch (error) {
    if (!(error instanceof Waiting || error instanceof OverBudget)) {
      // An idle run is offered again only if its lease expires.
      const view = await run.view().catch(() => undefined);
      const release = view !== undefined && view.cursor.next !== "idle";
      await run.close({ release }).catch(() => undefined);
      throw error;
    }
  }
  await run.close();
}
