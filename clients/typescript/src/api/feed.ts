// The feed, and what follows it: consumers, search, statistics and all runs' calls.
import { PAGE_ITEMS_MAX } from "../limits.js";
import { path, type Query } from "../transport.js";
import type * as wire from "../types.js";
import { type Abortable, FOLLOW_WAIT_MS, type Paged, pairs } from "./base.js";
import { type ConsumeOptions, consumePages, type FeedQuery } from "./consumer.js";
import { Plans } from "./plans.js";

interface Within extends Abortable {
  run?: string;
  prefix?: string;
  /** A date or an RFC 3339 time. `since` is inclusive, and `until` is not. */
  since?: string;
  until?: string;
  /** The zone of dates and days, such as `Europe/Paris`. Default: UTC. */
  tz?: string;
  project?: string;
}

export interface SearchQuery extends Within, Paged {
  type?: string;
  tool?: string;
  order?: "appended" | "latest" | "earliest";
}

export interface CallsQuery extends Within, Paged {
  tool?: string | readonly string[];
  state?: wire.CallState | readonly wire.CallState[];
  kind?: wire.CallKind | readonly wire.CallKind[];
  /** A part of the command, file or address. */
  target?: string;
  labels?: Record<string, string>;
  min_duration_ms?: number;
  max_duration_ms?: number;
  order?: "latest" | "earliest" | "slowest";
}

export type Grouping = "day" | "model" | "tool" | "run" | "label" | `label:${string}`;

export interface StatsQuery extends Within {
  /** Default: `day`. */
  by?: Grouping | readonly Grouping[];
  labels?: Record<string, string>;
}

export class Feed extends Plans {
  async *feedPages({ ...query }: FeedQuery = {}): AsyncGenerator<wire.FeedPage> {
    for (;;) {
      const page = await this.#feedPage(query);
      query.cursor = page.cursor;
      if (page.events.length > 0) yield page;
      else if (!query.follow) return;
    }
  }

  /** Every run's events, each once. To go on after a restart of your own, use `consume`. */
  async *feed(query: Omit<FeedQuery, "rows"> = {}): AsyncGenerator<wire.Event> {
    for await (const page of this.feedPages(query)) yield* page.events;
  }

  /** The feed from the consumer's place, at least once. Asking for more saves the last page. */
  consumePages(name: string, options: ConsumeOptions = {}): AsyncGenerator<wire.FeedPage> {
    return consumePages(this, (query) => this.#feedPage(query), name, options);
  }

  /** The events of `consumePages`. The place is saved after each page's last. */
  async *consume(
    name: string,
    options: Omit<ConsumeOptions, "rows"> = {},
  ): AsyncGenerator<wire.Event> {
    for await (const page of this.consumePages(name, options)) {
      for (const event of page.events) {
        options.signal?.throwIfAborted();
        yield event;
      }
    }
  }

  /** Saves a place, if the one held is `expect`. The cursor "" is the feed's start. */
  async setConsumer(
    name: string,
    cursor: string,
    { signal, ...fields }: { expect?: string } & Abortable = {},
  ): Promise<wire.Consumer> {
    const body = { cursor, ...fields };
    return this.transport.json({ method: "PUT", path: path`/v1/consumers/${name}`, body, signal });
  }

  async consumer(name: string, { signal }: Abortable = {}): Promise<wire.Consumer> {
    return this.transport.json({ path: path`/v1/consumers/${name}`, signal });
  }

  async consumers({ signal }: Abortable = {}): Promise<wire.Consumer[]> {
    const request = { path: "/v1/consumers", signal };
    return (await this.transport.json<{ consumers: wire.Consumer[] }>(request)).consumers;
  }

  async removeConsumer(name: string, { signal }: Abortable = {}): Promise<void> {
    await this.transport.json({ method: "DELETE", path: path`/v1/consumers/${name}`, signal });
  }

  /** At least one page, each with the index's `lag`. */
  async *searchPages(
    words: string,
    { signal, ...filter }: SearchQuery = {},
  ): AsyncGenerator<wire.SearchPage> {
    // Logged text may have a lone surrogate, which no URL can hold.
    const query: Query = { ...filter, q: words.toWellFormed() };
    do {
      const page = await this.transport.json<wire.SearchPage>({
        path: "/v1/search",
        query,
        signal,
      });
      query.cursor = page.cursor ?? undefined;
      yield page;
    } while (query.cursor !== undefined);
  }

  /** The events that have all the words, by default the last appended first. */
  async *search(words: string, query: SearchQuery = {}): AsyncGenerator<wire.Hit> {
    for await (const page of this.searchPages(words, query)) yield* page.hits;
  }

  async stats({ signal, labels, ...filter }: StatsQuery = {}): Promise<wire.Stats> {
    const query = { ...filter, label: pairs(labels) };
    return this.transport.json({ path: "/v1/stats", query, signal });
  }

  /** The calls of all runs, with what each ran or touched. */
  findCalls({ signal, labels, ...filter }: CallsQuery = {}): AsyncGenerator<wire.FoundCall> {
    return this.list("/v1/calls", "calls", { ...filter, label: pairs(labels) }, signal);
  }

  #feedPage({ signal, follow, ...options }: FeedQuery): Promise<wire.FeedPage> {
    const query = {
      limit: PAGE_ITEMS_MAX,
      ...options,
      wait_ms: follow ? FOLLOW_WAIT_MS : undefined,
    };
    return this.transport.json({ path: "/v1/events", query, signal });
  }
}
