// One lease: its renewal in the background, and the requests that are made under it.
import { Erased, hasCode, Unauthorized } from "./errors.js";
import { ERROR_BYTES_MAX } from "./limits.js";
import { mask } from "./masking.js";
import { path, type Request, type Transport } from "./transport.js";
import type { Parting } from "./types.js";

// A connection that has gone quiet is given up while there is still time for another.
const RENEWAL_TIMEOUT_MS_MIN = 1000;
const SHARE_MS_MIN = 100;

/** The pool that claimed a run. */
export interface Pool {
  signal: AbortSignal;
  /** Has another worker take this one's place while it only waits. Returns what ends that. */
  standIn(): () => void;
}

/** The body of a release, less its epoch. */
export function releaseOf({ error, park, returned }: Parting): object {
  if (error !== undefined) {
    const room = Buffer.alloc(ERROR_BYTES_MAX);
    error = room.toString("utf8", 0, room.write(mask(error)));
  }
  return { release: true, error, park: park || undefined, returned: returned || undefined };
}

export class Lease {
  /** As far as this worker has heard. */
  cancelRequested = false;
  readonly #lost = new AbortController();
  readonly #path: string;
  #renewing = new AbortController();

  constructor(
    private readonly transport: Transport,
    private readonly run: string,
    readonly epoch: number,
    private readonly ttlMs: number,
    readonly pool?: Pool,
  ) {
    this.#path = path`/v1/runs/${run}`;
  }

  /** Aborted once the lease is known to be lost, with a `Fenced`, `RunEnded`, `Erased` or `Unauthorized`. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** For what a fenced worker may still send. An erased run's id may name a new run by now. */
  throwIfErased(): void {
    if (this.lost.reason instanceof Erased) throw this.lost.reason;
  }

  /** Posts `body` with the epoch to a route of the run. */
  async post<T>(
    route: string,
    body: object,
    options?: Pick<Request, "signal" | "stopResending" | "timeoutMs" | "shared">,
  ): Promise<T> {
    this.throwIfErased();
    try {
      return await this.transport.json<T>({
        path: `${this.#path}/${route}`,
        // In Node 20 a property after a spread is many times slower.
        body: Object.assign({}, body, { epoch: this.epoch }),
        signal: options?.signal,
        stopResending: options?.stopResending,
        timeoutMs: options?.timeoutMs,
        shared: options?.shared,
      });
    } catch (error) {
      if (hasCode(error, "fenced") || error instanceof Erased || error instanceof Unauthorized) {
        this.#lost.abort(error);
        this.stopRenewing();
      }
      throw error;
    }
  }

  startRenewing(): void {
    if (this.lost.aborted) return;
    const { signal } = (this.#renewing = new AbortController());
    const everyMs = this.ttlMs / 3;
    const { serverCount } = this.transport;
    // Several servers share one period, so that those that hang leave time for one that is up.
    const leastMs = serverCount > 1 ? SHARE_MS_MIN : RENEWAL_TIMEOUT_MS_MIN;
    const timeoutMs = Math.max(everyMs / serverCount, leastMs);
    let underWay = false;
    const timer = setInterval(() => {
      if (underWay) return;
      underWay = true;
      this.post<{ cancel_requested?: boolean }>("lease", {}, { signal, timeoutMs })
        .then((reply) => (this.cancelRequested ||= reply.cancel_requested === true))
        // `post` has noted a loss. Any other error is for the next step to meet.
        .catch(() => undefined)
        .finally(() => (underWay = false));
    }, everyMs).unref();
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  stopRenewing(): void {
    this.#renewing.abort();
  }
}
