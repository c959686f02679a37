// A reader of the feed whose place the server keeps.
import { hasCode, quote } from "../errors.js";
import type { Consumer, FeedPage } from "../types.js";
import { type Abortable, type Following, outlast } from "./base.js";

export interface FeedQuery extends Following {
  cursor?: string;
  /** Include the server's own runs. */
  internal?: boolean;
  /** Add to each page the turns, calls, doubts and runs that its events make. */
  rows?: boolean;
}

export interface ConsumeOptions extends Omit<FeedQuery, "cursor"> {
  /** Default: true. With false, the loop ends when it finds nothing new. */
  follow?: boolean;
  /** Hears of the outages that a follower outlives. Default: they are printed. */
  onError?: (error: unknown) => void;
}

interface Places {
  consumer(name: string, options: Abortable): Promise<Consumer>;
  setConsumer(
    name: string,
    cursor: string,
    options: { expect: string } & Abortable,
  ): Promise<Consumer>;
}

/** Asking for the next page is what saves the last, so a loop that is left saves nothing. */
export async function* consumePages(
  places: Places,
  read: (query: FeedQuery) => Promise<FeedPage>,
  name: string,
  options: ConsumeOptions,
): AsyncGenerator<FeedPage> {
  const print = (error: unknown): void =>
    console.error(`oncelog: consumer ${quote(name)} will keep trying:`, error);
  const { follow = true, onError = print, ...query } = options;
  const { signal } = query;

  const answer = <T>(request: () => Promise<T>): Promise<T> =>
    follow ? outlast(request, { signal, onError }) : request();

  let place = "";
  try {
    place = (await places.consumer(name, { signal })).cursor;
  } catch (error) {
    if (!hasCode(error, "no_such_consumer")) throw error;
  }
  for (;;) {
    const page = await answer(() => read({ ...query, follow, cursor: place || undefined }));
    // Taken first, since the caller may change the page.
    const [cursor, news] = [page.cursor, page.events.length > 0];
    if (news) yield page;
    // The caller may have cut its work on the page short.
    signal?.throwIfAborted();
    // An empty page moves the place too, past what the filter left out.
    if (cursor !== place)
      await answer(() => places.setConsumer(name, cursor, { expect: place, signal }));
    place = cursor;
    if (!news && !follow) return;
  }
}
