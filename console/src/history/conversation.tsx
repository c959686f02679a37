// The Transcript tab: the conversation as it stood, and the message of a chosen event.
import type { VNode } from "preact";
import { eventRange, events, get } from "../api";
import { callOf } from "../format";
import { PAGE_ITEMS_MAX } from "../limits";
import { useLoad } from "../load";
import { runLink } from "../route";
import { Sought, wordsOf } from "../text";
import type { Event, Message, Run } from "../types";
import { Pending } from "../widgets";
import { EventLine } from "../run/events";
import { Messages, transcript } from "./messages";
import type { Tab } from "../run/tab";

/** `seq`, or the end of the turn that it lies in, since a transcript shows no open turn. */
async function closed(
  run: string,
  seq: number,
  signal: AbortSignal,
): Promise<number> {
  const view = await get<Run>(["runs", run], { at: seq }, signal);
  if (view.cursor.next !== "wait_model") return seq;
  const ends = await Promise.all(
    ["model.done", "lease.ended", "run.ended"].map((type) =>
      events(run, { after: seq, type, limit: 1 }, signal),
    ),
  );
  const end = Math.min(...ends.flat().map((event) => event.seq));
  return Number.isFinite(end) ? end : seq;
}

/** The index of an event's message in the transcript at `at`, where it is among the last. */
async function locate(
  run: string,
  event: Event,
  at: number,
  signal: AbortSignal,
): Promise<{ index: number; message: Message } | undefined> {
  const call = callOf(event);
  let seq = event.seq;
  if (event.type === "model.output" || event.type === "model.done") {
    const query = {
      before: seq,
      type: "model.request",
      order: "desc",
      limit: 50,
    };
    const requests = await events(run, query, signal);
    seq = requests.find(({ data }) => data.continues !== true)?.seq ?? seq;
  }
  const queries =
    event.type === "compaction"
      ? [{ offset: 0, limit: 1 }]
      : [{ limit: 20 }, { limit: PAGE_ITEMS_MAX }];
  for (const query of queries) {
    const { messages, offset } = await transcript(
      run,
      { at, ...query },
      signal,
    );
    const i = messages.findLastIndex((message) =>
      call ? message.call === call : message.seq === seq,
    );
    if (i >= 0) return { index: offset + i, message: messages[i]! };
    if (offset === 0) break;
  }
}

export function Conversation({
  run,
  query,
  at,
  version,
  seq,
  running,
}: Tab): VNode {
  const shown = useLoad(
    async (signal) => {
      const [event] = seq ? await eventRange(run, seq - 1, seq, signal) : [];
      const then = event && (await closed(run, event.seq, signal));
      const stood = event && at === seq ? then : at;
      let found = event && (await locate(run, event, then!, signal));
      const offset = found?.index ?? 0;
      const { total, messages } = await transcript(
        run,
        { at: stood, offset, limit: 1 },
        signal,
      );
      const same = (a: Message, b?: Message): boolean =>
        a.call ? a.call === b?.call : a.seq === b?.seq;
      if (found && !same(found.message, messages[0])) found = undefined;
      return {
        event,
        stood,
        total,
        index: found?.index,
        revision: at ?? version,
      };
    },
    [seq],
    at ?? `live ${version}`,
  );
  if (!shown.value) return <Pending of={shown} />;
  const { event, stood, total, index, revision } = shown.value;
  return (
    <>
      <Pending of={shown} />
      {event && index === undefined && (
        <div class="preamble">
          <p class="quiet">
            Event #{seq} has no message in this transcript.{" "}
            {at !== seq && (
              <a href={runLink(run, { ...query, at: seq })}>
                See the run as it stood then
              </a>
            )}
          </p>
          <Sought.Provider value={wordsOf(query.q)}>
            <EventLine run={run} event={event} chosen />
          </Sought.Provider>
        </div>
      )}
      {stood !== at && at === seq && (
        <p class="quiet">Shown through the end of its turn, at #{stood}.</p>
      )}
      <Messages
        run={run}
        at={stood}
        revision={revision}
        total={total}
        start={index ?? (at || running ? "end" : "top")}
        q={query.q}
      />
    </>
  );
}
