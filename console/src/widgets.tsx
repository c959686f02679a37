// Small parts that several views share.
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Refusal } from "./api";
import { counted, timestamp } from "./format";
import type { Loaded } from "./load";
import { link, type Route, runLink } from "./route";
import { Text } from "./text";
import type { Labels } from "./types";

const TONES = {
  good: ["done", "completed", "approve"],
  bad: ["failed", "error", "contradiction", "refuse", "refusal"],
  warn: [
    "maybe_done",
    "unknown",
    "interrupted",
    "expired",
    "abandoned",
    "overdue",
    "stuck",
    "parked",
    "trigger",
    "clock",
    "no result",
  ],
  busy: ["running", "awaiting_approval", "intended"],
};

export const toneOf = (state: string): string =>
  Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "plain";

export function Badge({ state }: { state: string }): VNode {
  return <span class={`badge ${toneOf(state)}`}>{state}</span>;
}

/** A time in the reader's zone. Its title has the exact one, in UTC. */
export function Time({ at }: { at: string | number }): VNode {
  const exact = new Date(at).toISOString();
  return (
    <time dateTime={exact} title={exact}>
      {timestamp(at)}
    </time>
  );
}

export function RunName({ run }: { run: string }): VNode {
  return (
    <a class="id" href={runLink(run)}>
      <Text text={run} />
    </a>
  );
}

export function Chips({ labels }: { labels: Labels }): VNode {
  return (
    <>
      {Object.entries(labels).map(([name, value]) => (
        <a class="chip" href={link("runs", { label: `${name}:${value}` })}>
          <Text text={`${name}:${value}`} />
        </a>
      ))}
    </>
  );
}

export function Failure({ error, retry, retrying }: Omit<Loaded<unknown>, "value">): VNode | null {
  if (!error) return null;
  return (
    <p class="note bad" role="alert">
      {error instanceof Refusal && <strong>{error.code}: </strong>}
      <Text text={error.message} />{" "}
      {retry && (
        <button aria-disabled={retrying} onClick={retry}>
          {retrying ? "Trying…" : "Try again"}
        </button>
      )}
    </p>
  );
}

/** What stands in for a value that has not come, or says why it is out of date. */
export function Pending({ of }: { of: Loaded<unknown> }): VNode | null {
  // The browser sends this when its network is back, and a run's page when the server is.
  useEffect(() => {
    const retry = of.error && of.retry;
    if (!retry) return;
    addEventListener("online", retry);
    return () => removeEventListener("online", retry);
  });
  if (of.error) return <Failure {...of} />;
  return of.value === undefined || of.retrying ? (
    <p class="quiet loading" role="status">
      Loading…
    </p>
  ) : null;
}

export function Lag({ lag }: { lag?: number }): VNode | null {
  return lag ? <p class="note warn">The index has yet to read {counted(lag, "event")}.</p> : null;
}

export function IndexOff(): VNode {
  return (
    <p class="note warn">
      This needs the search index, which is turned off. Start the server without{" "}
      <code>--no-search</code> or <code>search = false</code> to build it.
    </p>
  );
}

/** A disclosure whose inside is made only while it is open. */
export function Fold(props: {
  title: ComponentChildren;
  class?: string;
  open?: boolean;
  children: ComponentChildren;
}): VNode {
  const [open, setOpen] = useState(props.open ?? false);
  return (
    <details class={props.class} open={open} onToggle={(e) => setOpen(e.currentTarget.open)}>
      <summary>{props.title}</summary>
      {open && props.children}
    </details>
  );
}

export interface Filter {
  name: string;
  label: string;
  type?: "date" | "search";
  hint?: string;
  /** With these it is a menu of values, where "" reads as `hint`. */
  options?: string[];
}

/** A form whose fields are the address's query. */
export function Filters({ route, filters }: { route: Route; filters: Filter[] }): VNode {
  const apply = (form: HTMLFormElement): void => {
    location.hash = link(route.page, Object.fromEntries(new FormData(form)) as Route["query"]);
  };
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    apply(event.currentTarget as HTMLFormElement);
  };
  // The fields belong to the user between two addresses, so each is set once for an address.
  const fill = (element: HTMLInputElement | HTMLSelectElement | null): void => {
    if (!element || element.dataset.of === location.hash) return;
    element.dataset.of = location.hash;
    element.value = route.query[element.name] ?? "";
  };
  return (
    <form class="filters" onSubmit={onSubmit}>
      {filters.map(({ name, label, type, hint, options }) => (
        <label class={type}>
          <span>{label}</span>
          {options ? (
            <select name={name} ref={fill} onChange={(e) => apply(e.currentTarget.form!)}>
              {[...new Set(["", ...options, route.query[name] ?? ""])].map((option) => (
                <option value={option}>{option || hint}</option>
              ))}
            </select>
          ) : (
            <input name={name} ref={fill} type={type ?? "text"} placeholder={hint} />
          )}
        </label>
      ))}
      <button>Apply</button>
    </form>
  );
}

export function Pager({ route, cursor }: { route: Route; cursor: string | null }): VNode {
  const to = (cursor?: string): string => link(route.page, { ...route.query, cursor });
  return (
    <p class="row">
      {route.query.cursor && <a href={to()}>First page</a>}
      {cursor && <a href={to(cursor)}>Next page</a>}
    </p>
  );
}

export function Welcome(): VNode {
  const url = `--url ${location.origin}`;
  return (
    <section class="card">
      <h2>There are no runs yet</h2>
      <p>Import the histories of Claude Code, Codex or Pi:</p>
      <pre>oncelog import {url} ~/.claude/projects</pre>
      <p>Or begin a run by hand:</p>
      <pre>{`oncelog append ${url} hello user.message '{"content":"Hello."}'`}</pre>
      <p>To see a worker killed and recovered, make the demo's store and serve that:</p>
      <pre>{"oncelog demo --data demo-data\noncelog serve --data demo-data"}</pre>
    </section>
  );
}
