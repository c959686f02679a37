// The address's fragment holds all that a view shows, so that each view has a link.
import { useEffect, useState } from "preact/hooks";
import { type Query, queryString } from "./api";

export interface Route {
  page: string;
  run?: string;
  query: Record<string, string | undefined>;
}

export const link = (page: string, query: Query = {}): string => `#/${page}${queryString(query)}`;

export const runLink = (run: string, query: Query = {}): string =>
  link(`runs/${encodeURIComponent(run)}`, query);

/** The run as it stood at an event, with that event's message in view. */
export const momentLink = (run: string, seq: number, q?: string): string =>
  runLink(run, { at: seq, seq, q });

/** Changes the view with no new entry in the browser's history. */
export const replace = (href: string): void => location.replace(href);

function current(): Route {
  const [, page = "", run, query] = /^#\/([^/?]*)(?:\/([^?]+))?\/?(?:\?(.*))?$/.exec(
    location.hash,
  ) ?? [""];
  try {
    return {
      page,
      run: run && decodeURIComponent(run),
      query: Object.fromEntries(new URLSearchParams(query)),
    };
  } catch {
    return { page: "malformed", query: {} };
  }
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = (): void => setRoute(current());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

/** A seq from the address, or undefined if that is no positive integer. */
export const seqOf = (text: string | undefined): number | undefined =>
  /^[1-9]\d{0,14}$/.test(text ?? "") ? Number(text) : undefined;
