// How a tool that is under way hears of a cancel.
import { outlast } from "./api/base.js";
import type { Api } from "./api/index.js";
import { CancelRequested, RunEnded } from "./errors.js";
import type { Lease } from "./lease.js";
import type { Event } from "./types.js";

/** For one attempt. It asks the server only from the tool's first look on. */
export class CancelWatch {
  #heard: AbortController | undefined;
  #over: AbortController | undefined;
  #stopped = false;

  constructor(
    private readonly api: Api,
    private readonly run: string,
    private readonly lease: Lease,
  ) {}

  get signal(): AbortSignal {
    return (this.#heard ??= this.#begin()).signal;
  }

  stop(): void {
    this.#stopped = true;
    this.#over?.abort();
  }

  #begin(): AbortController {
    const { api, run, lease } = this;
    const heard = new AbortController();
    if (lease.cancelRequested) heard.abort(new CancelRequested(run));
    if (lease.cancelRequested || this.#stopped) return heard;
    const signal = AbortSignal.any([(this.#over = new AbortController()).signal, lease.lost]);
    const next = (): Promise<IteratorResult<Event>> =>
      api.events(run, { type: "cancel.requested", follow: true, signal }).next();
    outlast(next, { signal }).then(
      (event) => {
        lease.cancelRequested = true;
        heard.abort(
          new CancelRequested(run, event.done ? undefined : (event.value.data.reason as string)),
        );
      },
      // A hard end is as good a reason to stop. Any other error is for the next step to meet.
      () => lease.lost.reason instanceof RunEnded && heard.abort(lease.lost.reason),
    );
    return heard;
  }
}
