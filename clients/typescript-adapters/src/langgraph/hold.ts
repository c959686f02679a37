// One invocation's hold on a thread. LangGraph does not tell a checkpointer when an invocation is
// over, so an idle lease is released, and taken again only if nobody else has had the run since.
import { EventEmitter, once } from "node:events";

import type { RunnableConfig } from "@langchain/core/runnables";
import {
  CancelRequested,
  current,
  Erased,
  Fenced,
  type NewEvent,
  OncelogError,
  type Run,
  RunEnded,
  type RunOptions,
} from "oncelog";

import { evenIfErased } from "../erasure.js";
import { cancelOf } from "../guarded.js";
import type { Thread } from "./thread.js";

/** In `configurable`, which LangGraph hands on to every node, subgraph and write. */
export const HOLD = "__oncelog_hold";

export type HoldOptions = Pick<RunOptions, "takeOver" | "ttlMs" | "worker" | "labels"> & {
  /** The lease is released after this long without a write or a call. Default: 30 s. */
  idleMs?: number;
};

export const LABELS = { framework: "langgraph" };

/** Those that have a lease now. */
export const holds = new Set<Hold>();
process.on("beforeExit", () => holds.forEach((hold) => hold.releaseSoon()));

function savesOnExit(config: RunnableConfig): boolean {
  const { durability, checkpointDuring } = config as Record<string, unknown>;
  const given = durability ?? (checkpointDuring === false ? "exit" : checkpointDuring);
  return (given ?? config.configurable?.__pregel_durability) === "exit";
}

function insideToolOf(run: string): boolean {
  try {
    return current().run === run;
  } catch {
    return false;
  }
}

export class Hold {
  readonly #thread: Thread;
  readonly #options: HoldOptions;
  // By the namespace of each graph that is under way, whether it saves only on exit.
  readonly #graphs = new Map<string, boolean>();
  readonly #news = new EventEmitter().setMaxListeners(0);
  #failure: { cause: unknown } | undefined;
  #cancel: CancelRequested | undefined;
  #run: Promise<Run> | undefined;
  #released: Promise<unknown> = Promise.resolve();
  #epoch: number | undefined;
  #users = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(thread: Thread, options: HoldOptions) {
    this.#thread = thread;
    this.#options = options;
  }

  get thread(): Thread {
    return this.#thread;
  }

  get busy(): boolean {
    return this.#users > 0;
  }

  /** Holds the lease during `work`. */
  async use<T>(work: (run: Run) => Promise<T>): Promise<T> {
    clearTimeout(this.#timer);
    this.#users++;
    try {
      return await work(await (this.#run ??= this.#open()));
    } finally {
      if (--this.#users === 0) {
        this.#timer = setTimeout(() => this.releaseSoon(), this.#options.idleMs ?? 30_000).unref();
        this.#news.emit("idle");
      }
    }
  }

  /** Appends in one batch. `build` sees the thread with all earlier writes. */
  write(build: () => NewEvent[] | Promise<NewEvent[]>): Promise<void> {
    const append = async (run: Run): Promise<void> => {
      const events = await build();
      if (events.length === 0) return;
      await run.append(events);
      await this.#thread.catchUp();
    };
    return this.use((run) => this.#thread.inTurn(() => append(run)));
  }

  /** Wakes those that wait for a checkpoint. After a failed write LangGraph sends no more. */
  async watch(write: Promise<void>): Promise<void> {
    try {
      await write;
    } catch (cause) {
      this.#failure ??= { cause };
      throw cause;
    } finally {
      this.#news.emit("write");
    }
  }

  /** A graph or subgraph begins with this config. */
  noteGraph(config: RunnableConfig): void {
    const ns = (config.configurable?.checkpoint_ns ?? "") as string;
    if (!this.#graphs.has(ns) || savesOnExit(config)) this.#graphs.set(ns, savesOnExit(config));
  }

  /** A task's id comes from these checkpoints. Were one lost, its calls would return as new ones. */
  async untilStored({ configurable, signal }: RunnableConfig): Promise<void> {
    const map = Object.entries((configurable?.checkpoint_map ?? {}) as Record<string, string>);
    for (const [ns, id] of map) {
      if (this.#graphs.get(ns)) {
        throw new OncelogError(
          'under durability "exit" a crash would repeat this call; use "async" or "sync"',
        );
      }
      while (!this.#failure && !this.#thread.checkpoint(ns, id)) {
        if (!this.#graphs.has(ns)) {
          throw new OncelogError(
            `the subgraph ${ns} saves no checkpoints in this thread, so a crash would repeat ` +
              "this call; compile it without a checkpointer option",
          );
        }
        await once(this.#news, "write", { signal });
      }
    }
    if (this.#failure) throw this.#failure.cause;
  }

  /**
   * Gives the error for a call's task to throw, once the other calls have ended: it aborts their
   * tasks, which would put them in doubt. A cancel ends the run, and is one error for all, or
   * LangGraph would throw an `AggregateError`. Call it outside `use`.
   */
  async stop(error: unknown): Promise<unknown> {
    const { run } = this.#thread;
    const cancelled = error instanceof CancelRequested && error.run === run;
    if (cancelled) this.#cancel ??= error;
    // The tool around it is among the calls under way.
    if (insideToolOf(run)) return error;
    while (this.busy) await once(this.#news, "idle");
    if (!cancelled) return error;
    await this.release().catch(() => undefined);
    return this.#cancel;
  }

  /** Waits for the calls under way, and ends a cancelled run. A lost lease is no error. */
  async release(): Promise<void> {
    clearTimeout(this.#timer);
    holds.delete(this);
    const closing = this.#run?.then((run) => this.#close(run));
    this.#run = undefined;
    if (closing) this.#released = closing.catch(() => undefined);
    await closing?.catch((error: unknown) => {
      if (![Fenced, RunEnded, Erased].some((loss) => error instanceof loss)) throw error;
    });
    await this.#released;
  }

  /** A lease that cannot be released expires. */
  releaseSoon(): void {
    this.release().catch(() => undefined);
  }

  async #close(run: Run): Promise<void> {
    if (this.#thread.cancelSeen) this.#cancel ??= await cancelOf(run).catch(() => undefined);
    await run.close({ cancelled: this.#cancel });
  }

  async #open(): Promise<Run> {
    const { client, run: id } = this.#thread;
    const { takeOver = true, ttlMs, worker, labels } = this.#options;
    const catchUp = (): Promise<void> => this.#thread.inTurn(() => this.#thread.catchUp());
    const before = this.#epoch;
    const detail = `another invocation has taken over the run ${JSON.stringify(id)}`;
    const fenced = new Fenced(409, { code: "fenced", detail });
    if (before !== undefined) {
      await this.#released;
      if (this.#cancel) throw this.#cancel;
      await catchUp();
      if (this.#thread.epoch !== before) throw fenced;
    }
    const open = (): Promise<Run> =>
      client.open(id, { takeOver: takeOver && !before, ttlMs, worker });
    // An invocation that began before an erasure must not bring the thread back.
    const run = await (before === undefined ? evenIfErased(client, id, open) : open());
    try {
      const { outcome } = run.resumed;
      if (before !== undefined && outcome) {
        const detail = `the run ${JSON.stringify(id)} has ended as ${outcome}`;
        throw new RunEnded(409, { code: "run_ended", detail, outcome });
      }
      if (before !== undefined && run.epoch !== before + 1) throw fenced;
      await run.configure({ labels: { ...run.resumed.labels, ...labels, ...LABELS } });
      await catchUp();
    } catch (error) {
      await run.close().catch(() => undefined);
      throw error;
    }
    this.#epoch = run.epoch;
    holds.add(this);
    return run;
  }
}
