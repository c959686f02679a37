// Reading ahead on a replay. It gives only what is final, and anything else is asked of the server.
import type { Api } from "./api/index.js";
import { ApiError } from "./errors.js";
import { equal } from "./json.js";
import type { Lease } from "./lease.js";
import { PAGE_ITEMS_MAX } from "./limits.js";
import { isLost } from "./outcomes.js";
import type { Step } from "./steps.js";
import type { CallView, Event, Resumed } from "./types.js";

// Each page is earned by so many replayed steps, and has so many items for each. That bounds the waste.
const REPLAYED_MIN = 4;
const ITEMS_PER_REPLAYED = 8;
// For how long a worker goes on without hearing of a fence, an erasure or a redaction.
const BELIEVED_MS = 100;

interface Hold {
  readonly api: Api;
  readonly run: string;
  readonly resumed: Resumed;
  readonly lease: Lease | undefined;
}

/** One page of a run's calls, or of its events of one type. */
class Shelf<Item> {
  readonly items = new Map<string, Item>();
  /** The steps that were replayed since the page was read, and the position of the latest. */
  replayed = 0;
  after = 0;

  constructor(
    readonly idOf: (item: Item) => string,
    readonly read: (query: {
      after: number;
      limit: number;
      signal?: AbortSignal;
    }) => Promise<Item[]>,
  ) {}

  note(position: number): void {
    this.replayed++;
    this.after = position;
  }
}

function isFinal(call: CallView): boolean {
  if (call.turn !== undefined || call.changed || call.rewound || call.cancel_requested)
    return false;
  // A tool's failure may yet give way to a late result, and a lost value may be supplied.
  return call.state === "done" ? !isLost(call.value) : call.state === "failed" && !!call.child;
}

export class Ahead {
  /** The highest step that the run is known to have. */
  lastStep: number;
  readonly #calls = new Shelf<CallView>(
    ({ call }) => call,
    async (query) =>
      query.after < this.lastStep ? this.hold.api.page(this.hold.run, "calls", query) : [],
  );
  readonly #events = new Map<string, Shelf<Event>>();
  #believedUntil = performance.now() + BELIEVED_MS;
  #reading = false;
  #off = false;

  constructor(private readonly hold: Hold) {
    this.lastStep = hold.resumed.cursor.step;
  }

  /** Whether `call` could give anything. It never could in a first run. */
  get hasCalls(): boolean {
    return this.#calls.items.size > 0 || this.#calls.replayed >= REPLAYED_MIN;
  }

  /** The step's call, if the server would answer with just that. */
  async call({ id, tool, input, once, signal }: Step): Promise<CallView | undefined> {
    const call = await this.#take(this.#calls, id, signal);
    if (!call || !isFinal(call) || call.tool !== tool.name) return undefined;
    if (this.hold.lease && call.once !== once) return undefined;
    return call.input === input || equal(call.input, input) ? call : undefined;
  }

  /** `lastStep` is from before the step began, so that a new call counts as no replay. */
  noteCall(call: CallView, lastStep: number): void {
    this.lastStep = Math.max(this.lastStep, call.step);
    if (call.step <= lastStep && isFinal(call)) this.#calls.note(call.step);
  }

  /** The event of that type and id, if it is at hand. */
  async event(type: string, id: string, signal?: AbortSignal): Promise<Event | undefined> {
    const shelf = this.#events.get(type);
    return shelf && this.#take(shelf, id, signal);
  }

  /** A step has found its event in the log. */
  noteEvent(type: string, seq: number): void {
    const { api, run } = this.hold;
    let shelf = this.#events.get(type);
    if (!shelf) {
      shelf = new Shelf<Event>(
        ({ id }) => id,
        (query) => api.page(run, "events", { type, ...query }),
      );
      this.#events.set(type, shelf);
    }
    shelf.note(seq);
  }

  // An item is given once, since the program may change it. A step beside one that reads just asks.
  async #take<Item>(
    shelf: Shelf<Item>,
    id: string,
    signal?: AbortSignal,
  ): Promise<Item | undefined> {
    if (this.#off || this.#reading) return undefined;
    if (!shelf.items.has(id) || performance.now() > this.#believedUntil) {
      await this.#refresh(shelf, id, signal);
    }
    signal?.throwIfAborted();
    const item = shelf.items.get(id);
    shelf.items.delete(id);
    return this.hold.lease?.lost.aborted ? undefined : item;
  }

  async #refresh<Item>(shelf: Shelf<Item>, id: string, signal?: AbortSignal): Promise<void> {
    this.#reading = true;
    try {
      if (!shelf.items.has(id) && shelf.replayed >= REPLAYED_MIN) await this.#fill(shelf, signal);
      if (shelf.items.has(id) && performance.now() > this.#believedUntil)
        await this.#confirm(signal);
    } catch (error) {
      // The step's own request meets the refusal too, unless its token may only write.
      if (!(error instanceof ApiError)) throw error;
      this.#stop();
    } finally {
      this.#reading = false;
    }
  }

  async #fill<Item>(shelf: Shelf<Item>, signal?: AbortSignal): Promise<void> {
    const { after, replayed } = shelf;
    const limit = Math.min(ITEMS_PER_REPLAYED * replayed, PAGE_ITEMS_MAX);
    shelf.replayed = 0;
    shelf.items.clear();
    for (const item of await shelf.read({ after, limit, signal }))
      shelf.items.set(shelf.idOf(item), item);
  }

  async #confirm(signal?: AbortSignal): Promise<void> {
    const { api, run, lease, resumed } = this.hold;
    const query = { type: "run.redacted", after: resumed.version, limit: 1, signal };
    await lease?.post("lease", {}, { signal });
    if ((await api.page(run, "events", query)).length > 0) this.#stop();
    this.#believedUntil = performance.now() + BELIEVED_MS;
  }

  #stop(): void {
    this.#off = true;
    for (const shelf of [this.#calls, ...this.#events.values()]) shelf.items.clear();
  }
}
