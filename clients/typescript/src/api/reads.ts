// Reading runs, their events, calls and transcripts, and what needs a person.
import type { JsonObject } from "../json.js";
import { PAGE_ITEMS_MAX } from "../limits.js";
import { path } from "../transport.js";
import type * as wire from "../types.js";
import {
  type Abortable,
  type At,
  FOLLOW_WAIT_MS,
  type Following,
  type Paged,
  pairs,
} from "./base.js";
import { Runs } from "./runs.js";

export interface EventsQuery extends Following {
  after?: number;
  before?: number;
  order?: "asc" | "desc";
}

/** Each puts the highest first. */
type RunOrder = "recent" | "started" | "cost" | "calls" | "failures";

export interface RunsQuery extends Paged {
  status?: wire.Status;
  labels?: Record<string, string>;
  prefix?: string;
  project?: string;
  outcome?: wire.RunOutcome;
  /** Those that were under way between the two: each a date in `tz`, or an RFC 3339 time. */
  since?: string;
  until?: string;
  tz?: string;
  /** Adds titles and sums, as does all else that needs the search index. */
  details?: boolean;
  order?: "id" | RunOrder;
}

interface CutQuery extends Abortable {
  keep_tokens: number;
  above_tokens?: number;
}

/** Where a compaction can cut. `through` is 0 when nothing can be cut. */
export interface Cut<Body = wire.Transcript> extends wire.CutFigures {
  /** The older part, which the summary is to replace. */
  transcript: Body;
}

export class Reads extends Runs {
  async getRun(run: string, { signal, ...query }: At = {}): Promise<wire.RunView> {
    return this.transport.json({ path: path`/v1/runs/${run}`, query, signal });
  }

  async getEvent(run: string, id: string, { signal }: Abortable = {}): Promise<wire.Event> {
    return this.transport.json({ path: path`/v1/runs/${run}/events/${id}`, signal });
  }

  async getCall(run: string, call: string, { signal }: Abortable = {}): Promise<wire.CallView> {
    return this.transport.json({ path: path`/v1/runs/${run}/calls/${call}`, signal });
  }

  /** `limit` messages from the index `offset`, or else the last ones. */
  transcript(
    run: string,
    options: At & { limit: number; offset?: number },
  ): Promise<wire.TranscriptPage>;
  /** The neutral transcript; with `format`, that provider's request body less the model. */
  transcript(run: string, options?: At & { full?: boolean }): Promise<wire.Transcript>;
  transcript<Body = JsonObject>(run: string, options: At & { format: wire.Format }): Promise<Body>;
  async transcript(run: string, { signal, ...query }: At = {}): Promise<unknown> {
    return this.transport.json({ path: path`/v1/runs/${run}/transcript`, query, signal });
  }

  /**
   * Where to compact so that about `keep_tokens` stay, and the part to summarise. That is empty
   * unless the whole has more than `above_tokens`.
   */
  cut(run: string, options: CutQuery): Promise<Cut>;
  cut<Body = JsonObject>(
    run: string,
    options: CutQuery & { format: wire.Format },
  ): Promise<Cut<Body>>;
  async cut(run: string, { signal, ...query }: Abortable): Promise<unknown> {
    const request = { path: path`/v1/runs/${run}/transcript`, query, signal };
    const { through, tokens, kept_tokens, ...transcript } =
      await this.transport.json<JsonObject>(request);
    return { through, tokens, kept_tokens, transcript };
  }

  runs(query: RunsQuery & { order: RunOrder }): AsyncGenerator<wire.RecentRun>;
  runs(query?: RunsQuery): AsyncGenerator<wire.ListedRun>;
  runs({ signal, labels, ...filter }: RunsQuery = {}): AsyncGenerator<wire.ListedRun> {
    const label = pairs(labels);
    return this.list("/v1/runs", "runs", { limit: PAGE_ITEMS_MAX, ...filter, label }, signal);
  }

  async *events(
    run: string,
    { signal, follow, ...options }: EventsQuery = {},
  ): AsyncGenerator<wire.Event> {
    const descending = options.order === "desc";
    if (follow && descending) throw new TypeError("follow cannot go with order: desc");
    const query = {
      limit: PAGE_ITEMS_MAX,
      ...options,
      wait_ms: follow ? FOLLOW_WAIT_MS : undefined,
    };
    const request = { path: path`/v1/runs/${run}/events`, query, signal };
    for (;;) {
      const page = await this.transport.json<{ events: wire.Event[]; version: number }>(request);
      const last = page.events.at(-1)?.seq;
      yield* page.events;
      if (last !== undefined) query[descending ? "before" : "after"] = last;
      else if (!follow || page.version + 1 >= (query.before ?? Infinity)) return;
    }
  }

  /** A run's calls, by step. */
  async *calls(
    run: string,
    { signal, ...options }: At & Paged & { after?: number } = {},
  ): AsyncGenerator<wire.CallView> {
    const query = { limit: PAGE_ITEMS_MAX, ...options };
    const request = { path: path`/v1/runs/${run}/calls`, query, signal };
    for (;;) {
      const { calls } = await this.transport.json<{ calls: wire.CallView[] }>(request);
      query.after = calls.at(-1)?.step;
      if (query.after === undefined) return;
      yield* calls;
    }
  }

  /** @internal One page of `calls` or `events`. */
  async page<Item>(
    run: string,
    list: "calls" | "events",
    { signal, ...query }: Paged & { after: number; type?: string },
  ): Promise<Item[]> {
    const request = { path: path`/v1/runs/${run}/${list}`, query, signal };
    return (await this.transport.json<Record<typeof list, Item[]>>(request))[list];
  }

  async alerts({ signal }: Abortable = {}): Promise<wire.Alert[]> {
    const request = { path: "/v1/alerts", signal };
    return (await this.transport.json<{ alerts: wire.Alert[] }>(request)).alerts;
  }

  /** The calls in doubt, across runs, less those of imported history. */
  doubts({ signal, ...query }: Paged = {}): AsyncGenerator<wire.Doubt> {
    return this.list("/v1/doubts", "calls", query, signal);
  }
}
