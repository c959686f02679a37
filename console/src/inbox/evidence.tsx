// What the log knows of a call, for the person who decides on it.
import type { ComponentChildren, VNode } from "preact";
import { events, get } from "../api";
import { useMay } from "../caller";
import { field, momentOf, stateWords } from "../format";
import { runLink } from "../route";
import { Text } from "../text";
import type { Call, Event } from "../types";
import { Pending, When } from "../widgets";
import type { Item } from "./desk";
import { Input, Name } from "./parts";
import { useInView, useLoadWhen } from "./seen";
import { eventWords, standingOf } from "./words";

/** A card has this many of its call's latest events. */
const EVENTS = 40;

interface Line {
  event: Event;
  words: string;
}

async function storyOf(run: string, call: string, signal: AbortSignal): Promise<Line[]> {
  const latest = { order: "desc", limit: EVENTS };
  const own = (await events(run, { ...latest, call }, signal)).reverse();
  const last = own.findLast(({ type, epoch }) => type === "tool.call" && epoch);
  const [began = [], ended = []] = await Promise.all(
    last
      ? [
          events(run, { ...latest, type: "lease.began", before: last.seq }, signal),
          events(run, { type: "lease.ended", after: last.seq, limit: 1 }, signal),
        ]
      : [],
  );
  const answer = last && own.find(({ type, seq }) => type === "tool.result" && seq > last.seq);
  const cutOff = ended.filter(({ seq }) => !answer || seq < answer.seq);
  return [...own, ...cutOff]
    .sort((a, b) => a.seq - b.seq)
    .map((event, i, all) => {
      const lease = began.find(({ epoch }) => epoch === event.epoch);
      return { event, words: eventWords(event, all[i - 1], lease && field(lease.data, "worker")) };
    });
}

interface Found {
  story: Line[];
  /** For an alert, which names its call and no more. */
  view?: Call;
  twin?: Call;
}

async function find({ matter }: Item, call: string, signal: AbortSignal): Promise<Found> {
  const { run } = matter;
  const read = (run: string, call: string): Promise<Call> =>
    get(["runs", run, "calls", call], {}, signal);
  const story = await storyOf(run, call, signal);
  if (matter.list === "alerts") return { story, view: await read(run, call) };
  const { twin, twin_run } = matter.call;
  // The twin's run may be erased, or out of the token's reach.
  const earlier = twin ? await read(twin_run ?? run, twin).catch(() => undefined) : undefined;
  return { story, twin: earlier };
}

/** A box whose size does not depend on what is in it, so that news moves nothing. */
export function Evidence(props: { item: Item; call: string; children?: ComponentChildren }): VNode {
  const { item, call } = props;
  const { matter } = item;
  const mayRead = useMay("read");
  const [box, inView] = useInView<HTMLElement>();
  const revision = `${matter.version} ${item.over}`;
  const found = useLoadWhen(mayRead && inView, (signal) => find(item, call, signal), revision);
  const { story = [], view, twin } = found.value ?? {};
  const standing = matter.list === "alerts" || item.over ? [] : standingOf(matter.call);
  return (
    <section ref={box} class="evidence">
      <header class="row">
        <h4>What happened</h4>
        {mayRead && <a href={runLink(matter.run, { call })}>See it in its run</a>}
      </header>
      <div tabIndex={0} role="group" aria-label="What happened">
        {view && (
          <>
            <p>
              The call to{" "}
              <strong>
                <Name text={view.tool} />
              </strong>{" "}
              is now {stateWords(view.state)}.
            </p>
            <Input call={view} />
          </>
        )}
        {standing.map((line) => (
          <p>
            <Text text={line} />
          </p>
        ))}
        {twin && <p>The earlier call is now {stateWords(twin.state)}.</p>}
        {props.children}
        {!mayRead && <p class="quiet">Its events need a token with the scope read.</p>}
        <Pending of={found} />
        <ol class="story">
          {story[0] && story[0].event.type !== "tool.intent" && (
            <li class="quiet">Its earlier events are in its run.</li>
          )}
          {story.map(({ event, words }) => (
            <li key={event.seq}>
              <a href={runLink(matter.run, { tab: "events", seq: event.seq })}>
                <When {...momentOf(event)} />
              </a>
              <span>
                <Text text={words} /> {event.redacted && <span class="badge warn">redacted</span>}
              </span>
            </li>
          ))}
        </ol>
      </div>
    </section>
  );
}
