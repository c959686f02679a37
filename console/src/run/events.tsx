// The Events tab: the log itself.
import { createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import { eventRange } from "../api";
import { callOf, counted, gist, momentOf } from "../format";
import { pretty, whole } from "../json";
import { momentLink, replace, runLink, useKept } from "../route";
import { Copy } from "../take";
import { Exact, Long, Text } from "../text";
import type { Event } from "../types";
import { Virtual } from "../virtual";
import { Pending, When } from "../widgets";
import { REDACTION } from "./chain";
import { Marks } from "./marks";
import { lineOf } from "./notes";
import type { Tab } from "./tab";

/** What the tab knows of its rows. It changes without their being loaded again. */
const Listed = createContext<{
  chosen?: number;
  opened: number[];
  toggle: (seq: number, open: boolean) => void;
  rewound?: (seq: number) => boolean;
} | null>(null);

function Raw({ run, event }: { run: string; event: Event }): VNode {
  const { seq } = event;
  const call = callOf(event);
  return (
    <div class="raw">
      <div class="row">
        <a href={runLink(run, call ? { call } : { seq })}>
          {call ? "The call and its result" : "In the transcript"}
        </a>
        <a href={momentLink(run, seq)}>The run as it stood here</a>
        <a href={runLink(run, { tab: "events", seq })}>Link to this event</a>
        <Copy text={whole(event)} />
      </div>
      {event.redacted && <p class="note warn">Some text was removed from it. {REDACTION}</p>}
      <Exact.Provider value={true}>
        <Long text={pretty(whole(event))} diff={false} />
      </Exact.Provider>
    </div>
  );
}

function EventLine({ event }: { event: Event }): VNode {
  const { run, seq } = event;
  const list = useContext(Listed)!;
  const open = list.opened.includes(seq);
  const toggle = (press: MouseEvent): void => {
    press.preventDefault();
    list.toggle(seq, !open);
  };
  return (
    <details class={list.chosen === seq ? "event chosen" : "event"} open={open}>
      <summary onClick={toggle}>
        <span class="quiet">#{seq}</span>
        <When {...momentOf(event)} />
        <strong class="clip">
          <Text text={event.type} />
        </strong>
        <span class="clip">
          <Marks redacted={event.redacted} rewound={list.rewound?.(seq)} />
          <Text text={lineOf(`${event.actor ? `${event.actor}: ` : ""}${gist(event)}`)} />
        </span>
      </summary>
      {open && <Raw run={run} event={event} />}
    </details>
  );
}

export function Events({ run, query, at, version, seq, running, digest }: Tab): VNode {
  const [opened, setOpened] = useKept("opened events", seq ? [seq] : []);
  // Opening an event chooses it for the other tabs. Only a choice from elsewhere moves the list.
  const [choice, setChoice] = useKept("chosen event", { picked: seq, sought: seq });
  const sought = seq === choice.picked ? choice.sought : seq;
  const toggle = (which: number, open: boolean): void => {
    setOpened(open ? [...opened, which] : opened.filter((each) => each !== which));
    if (!open) return;
    setChoice({ picked: which, sought });
    replace(runLink(run, { ...query, seq: which, call: null, q: null }));
  };

  const only = query.only === "redacted" ? (digest.value?.redacted ?? null) : undefined;
  if (only === null) return <Pending of={digest} />;
  const count = only?.length ?? at ?? version;
  const load = async (offset: number, limit: number, signal: AbortSignal): Promise<Event[]> => {
    if (!only) return eventRange(run, offset, offset + limit, signal);
    const seqs = only.slice(offset, offset + limit);
    return (await Promise.all(seqs.map((each) => eventRange(run, each - 1, each, signal)))).flat();
  };
  const start = only
    ? "top"
    : sought && sought <= count
      ? sought - 1
      : at || running
        ? "end"
        : "top";
  return (
    <Listed.Provider value={{ chosen: seq, opened, toggle, rewound: digest.value?.rewound }}>
      {only && (
        <p class="quiet">
          {counted(count, "redacted event")}. {REDACTION}{" "}
          <a href={runLink(run, { ...query, only: null })}>All events</a>
        </p>
      )}
      {digest.ask && <p class="quiet">Rewound events are marked once the run is summed up.</p>}
      <Virtual
        label="Events"
        of={query.only}
        count={count}
        height={31}
        start={start}
        revision={digest.value?.redaction}
        load={load}
        draw={(event) => <EventLine key={event.seq} event={event} />}
      />
    </Listed.Provider>
  );
}
