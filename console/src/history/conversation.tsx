// The Transcript tab: the run's whole history, made from its events and in their order.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { Within } from "../content/opened";
import { isRewound } from "../format";
import { useLoad } from "../load";
import { runLink, useKept } from "../route";
import { parentOf, type Tab } from "../run/tab";
import { Text, wordsOf } from "../text";
import type { Run } from "../types";
import { Virtual } from "../virtual";
import { Pending } from "../widgets";
import { Scene, type Standing } from "./card";
import { entriesOf, type Entry } from "./entries";
import { Drawn } from "./entry";
import { MessageCard, messagesOf, type Told } from "./messages";
import { importedChildren, pick, transcript } from "./record";

function Parent({ view }: { view: Run }): VNode | null {
  const { run: parent, call } = parentOf(view);
  if (!parent || !call) return null;
  return (
    <p class="quiet clip">
      A sub-agent.{" "}
      <a href={runLink(parent, { call })}>
        Go to its call in <Text text={parent} />
      </a>
    </p>
  );
}

export function Conversation({ run, query, view, latest, at, version, seq, running }: Tab): VNode {
  const end = at ?? version;
  const { call, q } = query;
  // Back must find the list that was left, even if the run has ended since.
  const [followed, keep] = useKept<boolean | null>("followed", null);
  if (followed === null) keep(running);
  const opened = useLoad(
    async (signal) => {
      const reading = { run, end, signal };
      const [picked, imported, origin] = await Promise.all([
        pick(reading, seq, call),
        importedChildren(reading),
        latest.forked_from && transcript(run, { at: 1, limit: 1 }, signal),
      ]);
      return { ...picked, imported, inherited: origin?.total ?? 0 };
    },
    [seq, call],
  );
  const { event, intent, imported, inherited = 0 } = opened.value ?? {};
  const picked = event && event.seq <= end ? event.seq : undefined;
  const scene = useMemo(
    () => ({ run, at, picked, sought: wordsOf(q), imported }),
    [at, picked, q, imported],
  );
  if (!opened.value) return <Pending of={opened} />;

  type Item = { standing: Standing } & ({ entry: Entry } | { told: Told });
  /** The list has a fork's inherited messages, and then a place for each seq. */
  const load = async (offset: number, limit: number, signal: AbortSignal): Promise<Item[]> => {
    const [after, last] = [Math.max(0, offset - inherited), offset + limit - inherited];
    const [messages, entries] = await Promise.all([
      messagesOf(run, 1, offset, Math.min(limit, inherited - offset), signal),
      entriesOf({ run, end, at, signal }, after, last, { seq: picked, call: intent?.id }),
    ]);
    return [
      ...messages.map((told, i): Item => ({
        told,
        standing: { id: `inherited ${offset + i}`, aside: "inherited" },
      })),
      ...entries.map((entry): Item => {
        const [{ seq }] = entry.events;
        const chosen = entry.events.some((each) => each.seq === picked);
        return { entry, standing: { id: `${seq}`, chosen } };
      }),
    ];
  };

  const asideOf = ({ events }: Entry): Standing["aside"] =>
    isRewound(view, events[0].seq) ? "rewound" : undefined;
  const unpicked = at || (followed ?? running) ? "end" : "top";
  return (
    <Scene.Provider value={scene}>
      <Parent view={latest} />
      {(seq ?? call) !== undefined && !picked && (
        <p class="note warn">
          {event ? (
            <>
              Event #{event.seq} came later than this.{" "}
              <a href={runLink(run, { ...query, at: null })}>See it in the whole run</a>
            </>
          ) : (
            `This run has no such ${seq ? "event" : "call"}.`
          )}
        </p>
      )}
      <Virtual
        label="Messages"
        of={[at, picked, q]}
        count={inherited + end}
        height={50}
        start={picked ? inherited + (intent?.seq ?? picked) - 1 : unpicked}
        revision={end}
        load={load}
        draw={(item) => (
          <Within.Provider key={item.standing.id} value={item.standing.id}>
            {"entry" in item ? (
              <Drawn
                entry={item.entry}
                standing={{ ...item.standing, aside: asideOf(item.entry) }}
              />
            ) : (
              <MessageCard {...item} />
            )}
          </Within.Provider>
        )}
      >
        {view.version === end && view.cursor.next === "wait_model" && (
          <p class="quiet">The model has been asked, and has not finished its answer.</p>
        )}
      </Virtual>
    </Scene.Provider>
  );
}
