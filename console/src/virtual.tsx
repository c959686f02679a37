// A list of any length, of which only the pages near the viewport are loaded and in the document.
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useLoad } from "./load";
import { Pending } from "./widgets";

const PAGE = 40;
/** Pages are kept this far beyond the viewport, in pixels. */
const MARGIN = 1200;
/** Below the tallest element that browsers allow. */
const TALLEST = 8e6;

interface Source<T> {
  load: (offset: number, limit: number, signal: AbortSignal) => Promise<T[]>;
  draw: (item: T, index: number) => VNode;
  /** When it changes, the pages on show are loaded again. */
  revision?: unknown;
}

interface Props<T> extends Source<T> {
  label: string;
  count: number;
  /** A guess at an item's height, in pixels. */
  height: number;
  /**
   * What to hold in view until the user scrolls: the item of class `chosen`, or an end.
   * Scrolling to the end holds that in view as the list grows.
   */
  start: number | "top" | "end";
}

interface Place {
  heights: Map<number, number>;
  pin: Props<unknown>["start"] | null;
  /** The first page in view, and how far below its top the viewport begins. */
  anchor: { page: number; into: number };
  scrollTop: number;
}

function Page<T>(props: Source<T> & { page: number; size: number; guess: number }): VNode {
  const { page, size } = props;
  const items = useLoad(
    (signal) => props.load(page * PAGE, size, signal),
    [],
    JSON.stringify([size, props.revision]),
  );
  const [drawn] = useState<{ of?: T[]; nodes?: VNode[] }>({});
  if (drawn.of !== items.value) {
    // Preact skips nodes that it has seen, so a scroll draws only the new page.
    drawn.of = items.value;
    drawn.nodes = items.value?.map((item, i) => props.draw(item, page * PAGE + i));
  }
  return (
    <div class="page" data-page={page} style={items.value ? {} : { height: props.guess }}>
      <Pending of={items} />
      {drawn.nodes}
    </div>
  );
}

export function Virtual<T>(props: Props<T>): VNode {
  const { count, start } = props;
  const pages = Math.ceil(count / PAGE);
  const sizeOf = (page: number): number => Math.min(PAGE, count - page * PAGE);
  const box = useRef<HTMLDivElement>(null);
  const [state] = useState<Place>(() => ({
    heights: new Map(),
    pin: start,
    anchor: { page: 0, into: 0 },
    scrollTop: 0,
  }));
  const pinned = typeof start === "number" ? Math.floor(start / PAGE) : 0;
  const origin = start === "end" ? Math.max(0, pages - 1) : pinned;
  const [range, setRange] = useState({ first: origin, last: origin });
  const last = Math.min(range.last, pages - 1);
  const first = Math.max(0, Math.min(range.first, last));

  const heightOf = (page: number): number =>
    state.heights.get(page) ?? sizeOf(page) * Math.min(props.height, TALLEST / count);
  const topOf = (page: number): number => {
    let top = 0;
    for (let i = 0; i < Math.min(page, pages); i++) top += heightOf(i);
    return top;
  };
  const pageAt = (y: number): number => {
    let page = 0;
    while (page < pages - 1 && (y -= heightOf(page)) >= 0) page++;
    return page;
  };

  /** Notes where the viewport is, and which pages that needs. */
  const look = (element: HTMLElement): void => {
    const top = (state.scrollTop = element.scrollTop);
    let page = pageAt(top);
    // A page that has yet to load must not push away a loaded one that is in view below it.
    const below = state.heights.has(page + 1) && topOf(page + 1) < top + element.clientHeight;
    if (below && !state.heights.has(page)) page++;
    state.anchor = { page, into: top - topOf(page) };
    const next = { first: pageAt(top - MARGIN), last: pageAt(top + element.clientHeight + MARGIN) };
    if (next.first !== first || next.last !== last) setRange(next);
  };

  /** If the user has scrolled since the last look, goes by that. */
  const notice = (element: HTMLElement): void => {
    const room = element.scrollHeight - element.clientHeight;
    // A list that shrinks is scrolled by the browser.
    if (Math.abs(element.scrollTop - Math.min(state.scrollTop, room)) <= 1) return;
    state.pin = room - element.scrollTop < 4 ? "end" : null;
    look(element);
  };

  /** Measures the pages, and scrolls so that what the user was looking at stays where it was. */
  const settle = (element: HTMLElement): void => {
    notice(element);
    for (const page of element.querySelectorAll<HTMLElement>(".page")) {
      if (page.style.height) continue;
      state.heights.set(Number(page.dataset.page), page.getBoundingClientRect().height);
    }
    let top = topOf(state.anchor.page) + state.anchor.into;
    if (state.pin === "end") top = element.scrollHeight;
    if (typeof state.pin === "number") {
      const chosen = element.querySelector(".chosen");
      const y = (node: Element): number =>
        node.getBoundingClientRect().top - element.getBoundingClientRect().top + element.scrollTop;
      const mark = chosen?.querySelector("mark");
      top = chosen ? y(chosen) - 60 : topOf(pinned);
      if (mark) top = Math.max(top, y(mark) - element.clientHeight * 0.6);
    }
    if (Math.abs(top - element.scrollTop) > 1) element.scrollTop = top;
    look(element);
  };

  useLayoutEffect(() => {
    const element = box.current!;
    settle(element);
    const observer = new ResizeObserver(() => settle(element));
    for (const node of [element, ...element.querySelectorAll(".page")]) observer.observe(node);
    return () => observer.disconnect();
  });

  const shown = Array.from({ length: last - first + 1 }, (_, i) => first + i);
  return (
    <div
      ref={box}
      class="scroller"
      role="region"
      aria-label={props.label}
      tabIndex={0}
      onScroll={(event) => notice(event.currentTarget)}
      onClick={(event) => {
        if ((event.target as Element).closest("summary, button")) state.pin = null;
      }}
    >
      <div style={{ height: topOf(first) }} />
      {shown.map((page) => (
        <Page key={page} {...props} page={page} size={sizeOf(page)} guess={heightOf(page)} />
      ))}
      <div style={{ height: topOf(pages) - topOf(last + 1) }} />
    </div>
  );
}
