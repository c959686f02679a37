// A pool of workers on `claim`.
import { AsyncResource } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";

import type { Api } from "./api/index.js";
import { ApiError, describe, hasCode, InDoubt, quote, RunEnded, TooManyTurns } from "./errors.js";
import type { Pool } from "./lease.js";
import { cancelOf, type Run } from "./run.js";
import { isWait } from "./steps.js";
import { pause } from "./transport.js";
import type { Parting, Resumed } from "./types.js";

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
const WANTS_THE_LOOP = new Set(["call_model", "wait_model", "run_tools"]);

function print(error: unknown, run?: string): void {
  console.error(`oncelog: ${run === undefined ? "a claim" : `run ${quote(run)}`} failed:`, error);
}

/** Rejects only if claims are refused for good, as with a wrong token, or if `onError` throws. */
export async function runPool(
  api: Api,
  hold: (resumed: Resumed, pool: Pool) => Run,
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

  const loops = new Set<Promise<unknown>>();

  async function loop(relieved?: AbortSignal): Promise<void> {
    while (!signal.aborted && !relieved?.aborted) {
      const resumed = await claim();
      if (!resumed) continue;
      const run = hold(resumed, { signal, standIn });
      await handle(run, handler, signal).catch(async (error: unknown) => {
        if (!(await isHardEnd(run, error))) onError(error, resumed.run);
      });
    }
  }

  // In the pool's own context: a stand-in is no part of the tool that waits.
  const start = AsyncResource.bind((relieved?: AbortSignal): void => {
    const started = loop(relieved)
      .catch((error: unknown) => failed.abort(error))
      .finally(() => loops.delete(started));
    loops.add(started);
  });

  // Or waiting handlers could fill the pool, with none left for the children that they await.
  function standIn(): () => void {
    const relieved = new AbortController();
    start(relieved.signal);
    return () => relieved.abort();
  }

  for (let i = 0; i < concurrency; i++) start();
  while (loops.size > 0) await Promise.all(loops);
  failed.signal.throwIfAborted();
}

async function handle(run: Run, handler: Handler, stop: AbortSignal): Promise<void> {
  let returned = false;
  try {
    await handler(run);
    // A handler may return early because its pool stops, and the next one must hear a cancel.
    returned = !stop.aborted;
  } catch (cause) {
    const cancelled = cancelOf(run, cause);
    if (cancelled) return run.close({ cancelled });
    if (!isWait(cause)) {
      await run.close(await partingWord(run, { cause })).catch(() => undefined);
      throw cause;
    }
  }
  const parting = await partingWord(run);
  await run.close(parting.park ? parting : { returned });
}

// Someone else has ended the run, which is no failure of its handler.
async function isHardEnd(run: Run, error: unknown): Promise<boolean> {
  if (run.signal.reason instanceof RunEnded) return true;
  if (!(error instanceof RunEnded && error.code === "fenced")) return false;
  return (await run.view().catch(() => undefined))?.status === "ended";
}

// Why the handler failed, if it did, and whether to park the run.
async function partingWord(run: Run, thrown?: { cause: unknown }): Promise<Parting> {
  if (thrown?.cause instanceof TooManyTurns) return { error: describe(thrown.cause), park: true };
  if (run.outOfTurns && !run.ended) {
    const view = await run.view().catch(() => undefined);
    const park = !view || WANTS_THE_LOOP.has(view.cursor.next);
    if (park) return { error: describe(run.outOfTurns), park };
  }
  return thrown && !(thrown.cause instanceof InDoubt) ? { error: describe(thrown.cause) } : {};
}
