// The address's fragment holds all that a view shows, so that each view has a link. The entry in
// the browser's history holds the reader's place in that view, so that Back returns to it.
import { useLayoutEffect, useState } from "preact/hooks";
import { type Query, queryString } from "./api";

export type Params = Record<string, string[]>;

export interface Route {
  page: string;
  run?: string;
  query: Record<string, string | undefined>;
  /** The query with every value of a parameter that is repeated. */
  params: Params;
}

export const link = (page: string, query: Query = {}): string => `#/${page}${queryString(query)}`;

export const runLink = (run: string, query: Query = {}): string =>
  link(`runs/${encodeURIComponent(run)}`, query);

/** The run as it stood at an event, with that event's message in view. */
export const momentLink = (run: string, seq: number, q?: string): string =>
  runLink(run, { at: seq, seq, q });

interface Entry {
  id: number;
  kept: Record<string, unknown>;
  scroll?: number;
}

/** Newer than `history.state`, which a browser lets a page write only so often. */
const entries = new Map<number, Entry>();
const stored = (): Entry | null => history.state as Entry | null;

function enter(): Entry {
  if (!stored()) history.replaceState({ id: Math.random(), kept: {} }, "");
  const { id } = stored()!;
  if (!entries.has(id)) entries.set(id, stored()!);
  return entries.get(id)!;
}

let entry = enter();
let saving: ReturnType<typeof setTimeout> | undefined;

function save(): void {
  saving = undefined;
  if (stored()?.id === entry.id) history.replaceState(entry, "");
}

function saveSoon(): void {
  saving ??= setTimeout(save, 500);
}

/**
 * Like `useState`, but the value belongs to this entry of the browser's history: a link starts
 * from `initial`, and Back, `replace` and a reload keep it. It must be plain data.
 */
export function useKept<T>(name: string, initial: T): [T, (next: T | ((last: T) => T)) => void] {
  const [, redraw] = useState({});
  const { kept } = entry;
  const read = (): T => (Object.hasOwn(kept, name) ? (kept[name] as T) : initial);
  const write = (next: T | ((last: T) => T)): void => {
    const value = typeof next === "function" ? (next as (last: T) => T)(read()) : next;
    if (Object.is(value, read())) return;
    kept[name] = value;
    saveSoon();
    redraw({});
  };
  return [read(), write];
}

/** Changes the view with no new entry in the browser's history. */
export function replace(href: string): void {
  history.replaceState(history.state, "", href);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Where the window is to scroll as soon as the page is long enough, unless the reader acts. */
let returning = entry.scroll;

function scrollBack(): void {
  if (returning === undefined) return;
  scrollTo(0, returning);
  if (Math.abs(scrollY - returning) < 1) returning = undefined;
}

/** For a view that knows the reader's place better: scrolls an element to `top` in the window. */
export function returnTo(element: Element, top: number): void {
  returning = undefined;
  scrollBy(0, element.getBoundingClientRect().top - top);
}

history.scrollRestoration = "manual";
new ResizeObserver(scrollBack).observe(document.body);
for (const act of ["wheel", "pointerdown", "keydown"]) {
  addEventListener(act, () => (returning = undefined), { passive: true });
}
addEventListener("scroll", () => {
  if (returning !== undefined || stored()?.id !== entry.id) return;
  entry.scroll = scrollY;
  saveSoon();
});
addEventListener("beforeunload", save);

function current(): Route {
  const [, page = "", run, query] = /^#\/([^/?]*)(?:\/([^?]+))?\/?(?:\?(.*))?$/.exec(
    location.hash,
  ) ?? [""];
  const given = new URLSearchParams(query);
  try {
    return {
      page,
      run: run && decodeURIComponent(run),
      query: Object.fromEntries(given),
      params: Object.fromEntries([...given.keys()].map((name) => [name, given.getAll(name)])),
    };
  } catch {
    return { page: "malformed", query: {}, params: {} };
  }
}

/** A link to another subject opens at the top. A list's filters are part of its subject. */
const subjectOf = ({ page, run, params }: Route): string =>
  JSON.stringify([
    page,
    run ??
      Object.entries(params)
        .filter(([name]) => name !== "order")
        .sort(),
  ]);

/** The route, for the page's frame alone. It also scrolls the window to where the entry was left. */
export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    let shown = { hash: location.hash, route };
    const update = (): void => {
      const left = entry;
      entry = enter();
      if (entry === left && location.hash === shown.hash) return;
      const [from, to] = [shown.route, current()];
      if (entry !== left) {
        returning = entry.scroll ??= subjectOf(to) === subjectOf(from) ? scrollY : 0;
      }
      shown = { hash: location.hash, route: to };
      setRoute(to);
    };
    // Two entries with one address differ only by `popstate`.
    const changes = ["hashchange", "popstate"];
    changes.forEach((change) => addEventListener(change, update));
    return () => changes.forEach((change) => removeEventListener(change, update));
  }, []);
  useLayoutEffect(scrollBack, [route]);
  return route;
}

/** A seq from the address, or undefined if that is no positive integer. */
export const seqOf = (text: string | undefined): number | undefined =>
  /^[1-9]\d{0,14}$/.test(text ?? "") ? Number(text) : undefined;
