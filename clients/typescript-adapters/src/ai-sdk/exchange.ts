// What the model and the tools of one exchange share: its place in the log, and why it has stopped.
import { ApiError, type Event, OncelogError, type Run, Waiting } from "oncelog";

import { hashOf } from "./prompt.js";
import type { Pending } from "./stream.js";

export class Exchange {
  /** How many responses it has recorded or replayed. */
  turns = 0;
  /** The seq of the last of them. Its tools' calls come before that. */
  position: number | undefined;
  /** Its last request that was not a replay. */
  turn: Pending | undefined;
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #stops: unknown[] = [];
  #over = false;

  constructor(
    readonly run: Run,
    readonly name: string,
  ) {}

  /** The id of the next response's record, and the start of its other events' ids. */
  get nextId(): string {
    const name = /^[\w.-]{1,100}$/.test(this.name) ? this.name : hashOf(this.name);
    return `ai-sdk:${name}:${this.turns + 1}`;
  }

  /** The record of the next response, if an earlier pass got that far. */
  async findNext(): Promise<Event | undefined> {
    const { client, id, signal } = this.run;
    try {
      return await client.getEvent(id, this.nextId, { signal });
    } catch (error) {
      if (error instanceof ApiError && error.code === "no_such_event") return undefined;
      throw error;
    }
  }

  advance(seq: number): void {
    this.turns++;
    this.position = seq;
  }

  /** Does `work`, unless the exchange has stopped. Any error of it stops the exchange for good. */
  async step<T>(work: () => Promise<T>): Promise<T> {
    this.#throwIfStopped();
    if (this.#over) {
      throw new OncelogError(
        `the exchange ${JSON.stringify(this.name)} is over. Await its result, or read its stream ` +
          "to the end, inside the function that guard calls",
      );
    }
    return this.track(work());
  }

  /** The same for work that has begun, and must be done even if the exchange has stopped. */
  async track<T>(promise: Promise<T>): Promise<T> {
    this.#underWay.add(promise);
    try {
      return await promise;
    } catch (error) {
      this.#stops.push(error);
      throw error;
    } finally {
      this.#underWay.delete(promise);
    }
  }

  /** Waits for the steps under way, and throws what stopped the exchange, if anything did. */
  async end(): Promise<void> {
    this.#over = true;
    await Promise.allSettled(this.#underWay);
    // A stream may have been left, and the program's next step must not fall into its turn.
    await Promise.allSettled([this.turn?.fail()]);
    this.#throwIfStopped();
  }

  // A doubt must not hide behind another call's wait.
  #throwIfStopped(): void {
    if (this.#stops.length === 0) return;
    throw this.#stops.find((error) => !(error instanceof Waiting)) ?? this.#stops[0];
  }
}
