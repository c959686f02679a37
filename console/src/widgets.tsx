// Small parts that several views share.
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { Refusal } from "./api";
import { type Moment, stateWords, timestamp } from "./format";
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
  return <span class={`badge ${toneOf(state)}`}>{stateWords(state)}</span>;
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

/** An event's time. That of its import never stands in for it. */
export function When({ time, guessed }: Moment): VNode {
  if (time === undefined) return <span class="when">no time</span>;
  return guessed ? (
    <span class="when" title="The import had to guess this time">
      ~{timestamp(time)}
    </span>
  ) : (
    <span class="when">
      <Time at={time} />
    </span>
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
