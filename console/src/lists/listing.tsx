// What the pages of runs, calls, hits and charts share: a heading with the count and the paging,
// the filters, and the state of the request. A reply stays as it came until the reader asks again.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { refused } from "../api";
import { counted, timestamp } from "../format";
import type { Loaded } from "../load";
import { link, returnTo, type Route, useKept } from "../route";
import { IndexOff, Pending } from "../widgets";
import { Filters, type FiltersProps } from "./filters";

export const PAGE_SIZE = 50;

/** The page before each that was reached by "Next page". A cursor only leads on. */
const earlier = new Map<string, string>();

/** Its links stay while a page loads, and so does the focus on them. */
function Pager({ route, params, cursor }: FiltersProps & { cursor?: string | null }): VNode | null {
  const to = (cursor?: string): string => link(route.page, { ...params, cursor });
  const here = to(route.query.cursor);
  const paged = useRef(false);
  if (cursor !== undefined) paged.current = Boolean(cursor ?? route.query.cursor);
  if (!paged.current) return null;
  if (cursor) earlier.set(to(cursor), here);
  const step = (text: string, href?: string | null): VNode => (
    <a href={href ?? here} aria-disabled={!href} onClick={(e) => href ?? e.preventDefault()}>
      {text}
    </a>
  );
  return (
    <span class="pager">
      {route.query.cursor && !earlier.has(here)
        ? step("First page", to())
        : step("Previous page", earlier.get(here))}
      {step("Next page", cursor && to(cursor))}
    </span>
  );
}

/** After Back, the link that was followed has the focus, and is where it was on the screen. */
function useWayBack(route: Route, reply: unknown): (event: MouseEvent) => void {
  const [left, setLeft] = useKept<{ href: string; nth: number; top: number } | null>("left", null);
  const linksTo = (href: string): Element[] =>
    [...document.querySelectorAll(".results a")].filter((a) => a.getAttribute("href") === href);
  useLayoutEffect(() => {
    if (!left || !reply) return;
    const followed = linksTo(left.href)[left.nth] as HTMLElement | undefined;
    followed?.focus({ preventScroll: true });
    if (followed) returnTo(followed, left.top);
    setLeft(null);
  }, [route, reply]);
  return (event) => {
    const followed = (event.target as Element).closest("a");
    const href = followed?.getAttribute("href");
    if (!followed || !href || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const { top } = followed.getBoundingClientRect();
    setLeft({ href, nth: linksTo(href).indexOf(followed), top });
  };
}

interface Props extends FiltersProps {
  title: string;
  /** Null where there is nothing to ask yet. */
  reply: Loaded<{ lag?: number } | null>;
  choices: Loaded<unknown>;
  /** What the reply counts, in words. */
  summary?: string;
  /** Of the next page: null at the end, and undefined while that is not known. */
  cursor?: string | null;
  aside?: VNode;
  children: ComponentChildren;
}

export function Listing(props: Props): VNode {
  const { route, reply, choices } = props;
  const heading = useRef<HTMLHeadingElement>(null);
  const came = useMemo(Date.now, [reply.value]);
  const onClick = useWayBack(route, reply.value);
  const retry = (): void => {
    reply.retry?.();
    if (choices.error) choices.retry?.();
  };
  const error = reply.error ?? choices.error;
  const retrying = reply.retrying || choices.retrying;
  const waiting = retrying || (reply.value === undefined && !reply.error);
  const lag = reply.value?.lag;
  return (
    <>
      <div class="masthead">
        <h1 ref={heading} tabIndex={-1}>
          {props.title}
        </h1>
        <span class="found" role="status">
          {waiting ? "Loading…" : props.summary}
        </span>
        {reply.value && (
          <button class="as-of" title="Load it again" onClick={retry}>
            <span aria-hidden="true">↻ </span>as of {timestamp(came).slice(11)}
          </button>
        )}
        <Pager {...props} />
        {props.aside}
      </div>
      <Filters {...props} again={retry} waiting={!choices.value && !choices.error} />
      {error &&
        (refused(error, "search_off") ? <IndexOff /> : <Pending of={{ error, retry, retrying }} />)}
      {lag ? <p class="note warn">The index has yet to read {counted(lag, "event")}.</p> : null}
      <div class="results" aria-busy={waiting} onClick={onClick}>
        {props.children}
      </div>
      {reply.value && (
        <div class="masthead" onClick={() => heading.current?.focus({ preventScroll: true })}>
          <Pager {...props} />
        </div>
      )}
    </>
  );
}

/** A column's heading. With `href`, it sorts by that column. */
export function Column(props: {
  title: string;
  number?: boolean;
  href?: string;
  sorted?: "ascending" | "descending" | false;
}): VNode {
  const { title, href } = props;
  return (
    <th scope="col" class={props.number ? "number" : ""} aria-sort={props.sorted || undefined}>
      {href ? <a href={href}>{title}</a> : title}
    </th>
  );
}
