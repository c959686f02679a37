// The frame of a message or a call: who and when, and the means to see it raw and to copy it.
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import { useOpened } from "../content/opened";
import { momentOf } from "../format";
import { runLink } from "../route";
import { Copy } from "../take";
import { Exact, Sought, Text } from "../text";
import type { Event, RunSummary } from "../types";
import { When } from "../widgets";

/** What the entries of a list share. */
export const Scene = createContext<{
  run: string;
  at?: number;
  /** The event that the address picks, and the words to mark in it. */
  picked?: number;
  sought?: RegExp | null;
  imported?: RunSummary[];
}>({ run: "" });

/** Marks the sought words, if one of these events is the picked one. */
export function Marked(props: { of: (Event | undefined)[]; children: ComponentChildren }): VNode {
  const { picked, sought = null } = useContext(Scene);
  const here = props.of.some((event) => event && event.seq === picked);
  return <Sought.Provider value={here ? sought : null}>{props.children}</Sought.Provider>;
}

/** An event's time, whose token wrote it, and its seq. */
export function Stamp({ event }: { event: Event }): VNode {
  const { run, at } = useContext(Scene);
  return (
    <span class="stamp">
      {event.redacted && <span class="badge warn">redacted</span>}
      {event.actor && <Text text={`by ${event.actor} `} />}
      <When {...momentOf(event)} />
      <a href={runLink(run, { tab: "events", seq: event.seq, at })}>#{event.seq}</a>
    </span>
  );
}

/** How a list presents one of its items. */
export interface Standing {
  id: string;
  chosen?: boolean;
  /** Why it is no part of this run's own course. */
  aside?: "rewound" | "inherited";
}

export const framed = (kind: string, { id, chosen, aside }: Standing): object => ({
  "data-key": id,
  class: [kind, aside, chosen && "chosen"].filter(Boolean).join(" "),
});

export function Card(props: {
  standing: Standing;
  kind: string;
  title: string;
  /** What follows the title. */
  notes?: ComponentChildren;
  stamp?: ComponentChildren;
  /** The exact text that the button copies. */
  copy?: string;
  copyLabel?: string;
  children: ComponentChildren;
}): VNode {
  const { standing, copy } = props;
  const [raw, setRaw] = useOpened("raw", false);
  return (
    <article {...framed(`message ${props.kind}`, standing)}>
      <header>
        <strong>
          <Text text={props.title} />
        </strong>
        {props.notes}
        {standing.aside && <span class="badge plain">{standing.aside}</span>}
        {props.stamp}
        <button class="small" aria-pressed={raw} onClick={() => setRaw(!raw)}>
          Raw
        </button>
        {copy && <Copy text={copy} label={props.copyLabel} />}
      </header>
      <Exact.Provider value={raw}>{props.children}</Exact.Provider>
    </article>
  );
}
