// Reads a run's events from end to end, a page at a time.
import { get, type Query } from "../api";
import { PAGE_ITEMS_MAX } from "../limits";
import type { Event } from "../types";

/** An event of an export. `decided` is JSON text: what the server noted as it admitted it. */
export type Exported = Event & { decided?: string };

/** The pages after `query.after`, through `last` or else the version that the first one gives. */
export async function* pagesOf(
  run: string,
  route: "events" | "export",
  { after = 0, last, ...query }: Query & { after?: number; last?: number },
  signal: AbortSignal,
): AsyncGenerator<Exported[]> {
  while (last === undefined || after < last) {
    const range: Query = { ...query, after, before: last && last + 1, limit: PAGE_ITEMS_MAX };
    type Page = { events: Exported[]; version: number };
    const { events, version } = await get<Page>(["runs", run, route], range, signal);
    last ??= version;
    if (after >= last) return;
    if (!events.length) throw new Error(`The run has no event after #${after}.`);
    after += events.length;
    yield events;
  }
}
