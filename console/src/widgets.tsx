// Small parts that several views share.
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Refusal } from "./api";
import { timestamp } from "./format";
import type { Loaded } from "./load";
import { link, runLink } from "./route";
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
