// The Events tab: the log itself.
import type { VNode } from "preact";
import { eventRange } from "../api";
import { gist, ownTime, timestamp } from "../format";
import { pretty, whole } from "../json";
import { momentLink, runLink } from "../route";
import { Exact, Long, Text } from "../text";
import type { Event } from "../types";
import { Fold } from "../widgets";
import type { Tab } from "./tab";
import { Virtual } from "../virtual";

function Raw({ run, event }: { run: string; event: Event }): VNode {
  return (
    <div class="raw">
      <p class="row">
        <a href={runLink(run, { tab: "events", seq: event.seq })}>Link to this event</a>
        <a href={momentLink(run, event.seq)}>The run as it stood here</a>
      </p>
      <Exact.Provider value={true}>
        <Long text={pretty(whole(event))} diff={false} />
      </Exact.Provider>
    </div>
  );
}

export function EventLine(props: { run: string; event: Event; chosen: boolean }): VNode {
  const { run, event, chosen } = props;
  const title = (
    <>
      <span class="quiet">#{event.seq}</span>
      <time class="quiet">{timestamp(ownTime(event))}</time>
      <strong class="clip">
        <Text text={event.type} />
      </strong>
      <span class="clip">
        <Text text={gist(event)} />
      </span>
    </>
  );
  return (
    <Fold class={chosen ? "event chosen" : "event"} open={chosen} title={title}>
      <Raw run={run} event={event} />
    </Fold>
  );
}

export function Events({ run, at, version, seq, running }: Tab): VNode {
  const count = at ?? version;
  const start = seq && seq <= count ? seq - 1 : at || running ? "end" : "top";
  return (
    <Virtual
      key={start}
      label="Events"
      count={count}
      height={31}
      start={start}
      load={(offset, limit, signal) => eventRange(run, offset, offset + limit, signal)}
      draw={(event) => (
        <EventLine key={event.seq} run={run} event={event} chosen={event.seq === seq} />
      )}
    />
  );
}
