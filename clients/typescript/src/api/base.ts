// What the routes of every subject share. All but the long ones are sent again until they have an
// answer.
import { hasCode, Unreachable } from "../errors.js";
import type { JsonObject } from "../json.js";
import { type ClientOptions, pause, type Query, Transport } from "../transport.js";

export interface Abortable {
  signal?: AbortSignal;
}

export interface At extends Abortable {
  /** As it stood at this seq. */
  at?: number;
}

export interface Paged extends Abortable {
  /** How many items each request fetches. The iterator itself ends only with the list. */
  limit?: number;
}

export interface Following extends Paged {
  type?: string;
  /** At the end, wait for more. */
  follow?: boolean;
}

export interface Outlasting extends Abortable {
  /** Hears of the outages that are outlived. Default: they are printed. */
  onError?: (error: unknown) => void;
}

export const FOLLOW_WAIT_MS = 30_000;
const OUTAGE_PAUSE_MS = 1000;

function print(error: unknown): void {
  console.error("oncelog: will keep trying:", error);
}

/** Makes the request again after each outage, however long. */
export async function outlast<T>(
  request: () => Promise<T>,
  { signal, onError = print }: Outlasting,
): Promise<T> {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof Unreachable || hasCode(error, "io", "disk_full"))) throw error;
      onError(error);
    }
    await pause(OUTAGE_PAUSE_MS, signal);
  }
}

export function pairs(labels: Record<string, string> = {}): string[] {
  return Object.entries(labels).map(([name, value]) => `${name}:${value}`);
}

export class Base {
  protected readonly transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.transport = new Transport(options);
  }

  get url(): string {
    return this.transport.url;
  }

  // The `items` of every page. A page's `cursor` goes into the next request as `from`.
  protected async *list<T>(
    route: string,
    items: string,
    query: Query,
    signal?: AbortSignal,
    from = "cursor",
  ): AsyncGenerator<T> {
    for (;;) {
      const page = await this.transport.json<JsonObject>({ path: route, query, signal });
      yield* page[items] as T[];
      if (page.cursor === null) return;
      query = { ...query, [from]: page.cursor as string | number };
    }
  }
}
