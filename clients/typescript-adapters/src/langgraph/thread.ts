// A thread's checkpoints, as a fold over the events of its run.
import type { Client, Event } from "oncelog";

import { unlessAbsent } from "../erasure.js";
import type { Packed } from "./pieces.js";

export const CHECKPOINT = "x.langgraph-js.checkpoint";
export const WRITES = "x.langgraph-js.writes";
// In stored threads, it hides all before it.
const DELETED = "x.langgraph-js.deleted";

export interface Saved {
  ns: string;
  id: string;
  parent?: string;
  /** The checkpoint, less its values and their versions. */
  rest: Packed;
  metadata: Packed;
  versions: Record<string, string | number>;
  values: Record<string, Packed>;
}

export interface Write {
  task: string;
  path: string;
  /** Below 0 for an error, an interrupt and the like, where a later write replaces an earlier. */
  index: number;
  channel: string;
  value: Packed;
}

export interface Writes {
  ns: string;
  id: string;
  writes: Write[];
}

const keyOf = (...parts: unknown[]): string => JSON.stringify(parts);

export class Thread {
  readonly pieces = new Map<string, string>();
  /** The ids of the messages and intents that the run has. */
  readonly told = new Set<string>();
  /** That of the latest lease. */
  epoch = 0;
  /** Whether an event asked for a cancel. */
  cancelSeen = false;
  readonly #checkpoints = new Map<string, Saved>();
  readonly #writes = new Map<string, Map<string, Write>>();
  #last: Pick<Event, "seq" | "hash"> | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    readonly client: Client,
    readonly run: string,
  ) {}

  /** Reads and writes take turns, in the order in which they were asked for. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => undefined);
    return result;
  }

  /** Reads what is new. Call it in turn. */
  async catchUp(): Promise<void> {
    // The last event is read again: after a restore or an erasure, the run may be another.
    let expected = this.#last;
    try {
      for await (const event of this.client.events(this.run, { after: (expected?.seq ?? 1) - 1 })) {
        if (!expected) this.#apply(event);
        else if (event.hash === expected.hash) expected = undefined;
        else break;
      }
    } catch (error) {
      unlessAbsent(error);
    }
    if (!expected) return;
    for (const part of [this.pieces, this.told, this.#checkpoints, this.#writes]) part.clear();
    this.#last = undefined;
    this.epoch = 0;
    this.cancelSeen = false;
    await this.catchUp();
  }

  checkpoint(ns: string, id: string): Saved | undefined {
    return this.#checkpoints.get(keyOf(ns, id));
  }

  /** Of one namespace or of all, the latest first. */
  checkpoints(ns?: string): Saved[] {
    const found = [...this.#checkpoints.values()].filter((each) => each.ns === (ns ?? each.ns));
    return found.sort((a, b) => (a.id < b.id ? 1 : -1));
  }

  writes(ns: string, id: string): Write[] {
    return [...(this.#writes.get(keyOf(ns, id))?.values() ?? [])];
  }

  #apply({ seq, hash, id, type, data, epoch }: Event): void {
    this.#last = { seq, hash };
    if (type === "lease.began") this.epoch = epoch;
    if (type === "cancel.requested") this.cancelSeen = true;
    if (["user.message", "model.request", "tool.intent"].includes(type)) this.told.add(id);
    if (type === DELETED) for (const part of [this.#checkpoints, this.#writes]) part.clear();
    if (type !== CHECKPOINT && type !== WRITES) return;

    const { pieces, ...record } = data as unknown as Saved & Writes & { pieces: object };
    for (const [name, text] of Object.entries(pieces)) this.pieces.set(name, text as string);
    const key = keyOf(record.ns, record.id);
    if (type === CHECKPOINT) {
      this.#checkpoints.set(key, record);
      return;
    }
    const writes = this.#writes.get(key) ?? new Map<string, Write>();
    this.#writes.set(key, writes);
    for (const write of record.writes) {
      const slot = keyOf(write.task, write.index);
      if (write.index < 0 || !writes.has(slot)) writes.set(slot, write);
    }
  }
}
