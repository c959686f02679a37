// A list of any length, of which only the pages near the viewport are loaded and in the document.
// It holds the reader's place while pages load and items grow, and Back returns to that place.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { standsFor } from "./content/selection";
import { longest } from "./content/words";
import { useLoad } from "./load";
import { useKept } from "./route";
import { Pending } from "./widgets";

const PAGE = 40;
/** Pages are kept this far beyond the viewport, in pixels. */
const MARGIN = 1200;
/** Below the tallest element that browsers allow. */
const TALLEST = 8e6;
/** How many pages a selection of text may keep in the document. */
const SELECTED_MAX = 100;

type Start = number | "top" | "end";

interface Props<T> {
  label: string;
  /** What the list shows, such as its filters. With another value it starts afresh. */
  of?: unknown;
  count: number;
  /** A guess at the height that each of `count` takes, in pixels. */
  height: number;
  /**
   * What to hold in view until the reader acts: an end, or the element of class `chosen` on the
   * page of that index. Scrolling to the end holds that in view as the list grows.
   */
  start: Start;
  /** It may give more or fewer items than `limit`. */
  load: (offset: number, limit: number, signal: AbortSignal) => Promise<T[]>;
  /** One element. It needs a `data-key` if its position in its page can change. */
  draw: (item: T, index: number) => VNode;
  /** When it changes, the pages on show are loaded again. */
  revision?: unknown;
  /** What follows the last item. */
  children?: ComponentChildren;
}

/** The viewport begins `into` pixels below the top of an item, or of a page that has none yet. */
interface Anchor {
  page: number;
  item?: string;
  into: number;
}

/** It is changed in place, so that a scroll draws nothing. */
interface Place {
  name: string;
  pin: Start | null;
  anchor: Anchor;
  heights: Record<number, number>;
  /** The pages in the document. */
  first: number;
  last: number;
}

function usePlace({ label, of, start, count }: Omit<Props<never>, "load" | "draw">): Place {
  const name = JSON.stringify([of, start]);
  const [kept, keep] = useKept<Place | null>(`place in ${label}`, null);
  const shown = useRef<Place>();
  if (kept?.name === name) return (shown.current = kept);
  const page = Math.floor((start === "top" ? 0 : start === "end" ? count : start) / PAGE);
  const fresh = {
    name,
    pin: start,
    anchor: { page, into: 0 },
    heights: {},
    first: page,
    last: page,
  };
  // A link to the same list leaves it where it is.
  const place = shown.current?.name === name ? structuredClone(shown.current) : fresh;
  keep(place);
  return (shown.current = place);
}

function Page<T>(
  props: Props<T> & {
    page: number;
    size: number;
    guess: number;
    place: Place;
    onDrawn: () => void;
  },
): VNode {
  const { page, size } = props;
  const items = useLoad(
    (signal) => props.load(page * PAGE, size, signal),
    [props.place.name],
    JSON.stringify([size, props.revision]),
  );
  // Preact skips nodes that it has seen, so a scroll draws only the new page.
  const nodes = useMemo(
    () => items.value?.map((item, i) => props.draw(item, page * PAGE + i)),
    [items.value, props.place],
  );
  // A page that was here before loads at the height that it had, so no observer would tell.
  useLayoutEffect(props.onDrawn, [nodes]);
  return (
    <div class="page" data-page={page} style={nodes ? {} : { height: props.guess }}>
      <div class="pending">
        <Pending of={items} />
      </div>
      {nodes}
    </div>
  );
}

const pageOf = (node: Element): number =>
  Number(node.closest<HTMLElement>("[data-page]")?.dataset.page);
const itemsIn = (within: Element): HTMLElement[] => [
  ...within.querySelectorAll<HTMLElement>("[data-page] > :not(.pending)"),
];
const keyOf = (item: HTMLElement): string =>
  item.dataset.key ?? `${[...item.parentElement!.children].indexOf(item)}`;
/** How far below the top of the list's viewport a node begins. */
const below = (list: Element, node: Element): number =>
  node.getBoundingClientRect().top - list.getBoundingClientRect().top;
const anchorAt = (list: Element, item: HTMLElement): Anchor => ({
  page: pageOf(item),
  item: keyOf(item),
  into: -below(list, item),
});

/** The item that the reader is likeliest to be at: a third of the way down, or else any in view. */
function itemInView(list: HTMLElement): HTMLElement | undefined {
  const { top, bottom, height } = list.getBoundingClientRect();
  const seen = itemsIn(list).filter((item) => {
    const box = item.getBoundingClientRect();
    return box.bottom > top && box.top < bottom;
  });
  return seen.find((item) => item.getBoundingClientRect().bottom > top + height / 3) ?? seen.at(-1);
}

/** The scroll that shows the chosen item, and the best match in it. */
function scrollToChosen(list: HTMLElement): number | undefined {
  const chosen = list.querySelector(".chosen");
  if (!chosen) return undefined;
  const mark = longest(chosen.querySelectorAll("mark"), ({ dataset }) => Number(dataset.size));
  const top = below(list, chosen) - 60;
  return list.scrollTop + (mark ? Math.max(top, below(list, mark) - list.clientHeight / 2) : top);
}

function selectedPages(list: HTMLElement): number[] {
  const selection = getSelection();
  if (!selection || selection.isCollapsed) return [];
  return [selection.anchorNode, selection.focusNode]
    .flatMap((node) => (node?.parentElement && list.contains(node) ? [node.parentElement] : []))
    .map(pageOf)
    .filter((page) => page >= 0);
}

/** Stands for pages that are not in the document, also in a selection that takes it in. */
function Gap({ height }: { height: number }): VNode {
  const note = height ? "[Part of this list was not loaded, and is left out here.]" : "";
  return <div style={{ height }} ref={standsFor(note)} />;
}

export function Virtual<T>(props: Props<T>): VNode {
  const { count } = props;
  const place = usePlace(props);
  const box = useRef<HTMLDivElement>(null);
  const settled = useRef({ place, top: 0 });
  const [, redraw] = useState({});
  const pages = Math.ceil(count / PAGE);
  const last = Math.min(place.last, pages - 1);
  const first = Math.max(0, Math.min(place.first, last));

  const sizeOf = (page: number): number => Math.min(PAGE, count - page * PAGE);
  const heightOf = (page: number): number =>
    place.heights[page] ?? sizeOf(page) * Math.min(props.height, TALLEST / count);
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

  /** Follows the reader, if they have scrolled since the list was settled. */
  const follow = (list: HTMLElement): boolean => {
    const room = list.scrollHeight - list.clientHeight;
    // A list that shrinks is scrolled by the browser.
    const moved = list.scrollTop - Math.min(settled.current.top, room);
    if (settled.current.place !== place || Math.abs(moved) <= 1) return false;
    place.pin = room - list.scrollTop < 4 ? "end" : list.scrollTop < 1 ? "top" : null;
    place.anchor.into += moved;
    return true;
  };

  /** Has the pages in the document that the viewport and a selection need. */
  const cover = (list: HTMLElement): void => {
    const top = list.scrollTop;
    const near = [pageAt(top - MARGIN), pageAt(top + list.clientHeight + MARGIN)];
    let needed = [...near, ...selectedPages(list)];
    if (needed.length > 2 && Math.max(...needed) - Math.min(...needed) > SELECTED_MAX) {
      getSelection()?.removeAllRanges(); // Or it would lose a part unseen.
      needed = near;
    }
    [place.first, place.last] = [Math.min(...needed), Math.max(...needed)];
    if (pages && (place.first !== first || place.last !== last)) redraw({});
  };

  /** Measures the pages, and scrolls so that what the reader was looking at stays where it was. */
  const settle = (): void => {
    const list = box.current;
    if (!list) return; // A last scroll event can come after the list is gone.
    const scrolled = follow(list);
    const loaded = new Map<number, HTMLElement>();
    for (const page of list.querySelectorAll<HTMLElement>("[data-page]")) {
      if (page.style.height) continue;
      loaded.set(pageOf(page), page);
      place.heights[pageOf(page)] = page.getBoundingClientRect().height;
    }
    const { pin, anchor } = place;
    const page = loaded.get(anchor.page);
    const item = page && itemsIn(page).find((each) => keyOf(each) === anchor.item);
    let top = (item ? list.scrollTop + below(list, item) : topOf(anchor.page)) + anchor.into;
    if (page && anchor.item && !item) top = list.scrollTop;
    if (pin === "top" || pin === "end") top = pin === "top" ? 0 : list.scrollHeight;
    if (typeof pin === "number") top = scrollToChosen(list) ?? topOf(Math.floor(pin / PAGE));
    if (Math.abs(top - list.scrollTop) > 1) list.scrollTop = top;
    settled.current = { place, top: (top = list.scrollTop) };

    const awaited = anchor.item && !page && pin === null && !scrolled;
    if (!awaited) {
      const seen = itemInView(list);
      const under = pageAt(top);
      place.anchor = seen ? anchorAt(list, seen) : { page: under, into: top - topOf(under) };
    }
    cover(list);
  };

  useLayoutEffect(() => {
    settle();
    const observer = new ResizeObserver(settle);
    for (const node of [box.current!, ...box.current!.children]) observer.observe(node);
    return () => observer.disconnect();
  });

  /** What the reader presses or selects stays under their hand. */
  const hold = ({ target }: Event): void => {
    const item = (target as Element).closest<HTMLElement>("[data-page] > :not(.pending)");
    if (!item) return;
    settle();
    place.pin = null;
    place.anchor = anchorAt(box.current!, item);
  };

  // The browser would glide there, loading every page on the way.
  const leap = (event: KeyboardEvent): void => {
    if (event.shiftKey || (event.key !== "Home" && event.key !== "End")) return;
    event.preventDefault();
    follow(box.current!);
    settled.current.top = box.current!.scrollTop;
    place.pin = event.key === "Home" ? "top" : "end";
    settle();
  };

  const shown = Array.from({ length: last - first + 1 }, (_, i) => first + i);
  return (
    <div
      ref={box}
      class="scroller"
      role="region"
      aria-label={props.label}
      tabIndex={0}
      onScroll={settle}
      onPointerDown={hold}
      onClickCapture={hold}
      onKeyDown={leap}
    >
      <Gap height={topOf(first)} />
      {shown.map((page) => (
        <Page
          key={page}
          {...props}
          page={page}
          size={sizeOf(page)}
          guess={heightOf(page)}
          place={place}
          onDrawn={settle}
        />
      ))}
      <Gap height={topOf(pages) - topOf(last + 1)} />
      <div>{props.children}</div>
    </div>
  );
}
