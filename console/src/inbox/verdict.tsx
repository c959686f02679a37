// What became of a matter that no longer waits, and of the decision that was made here.
import type { VNode } from "preact";
import { events, get, refused } from "../api";
import { useMay } from "../caller";
import { field, stateWords } from "../format";
import { Text } from "../text";
import type { Call, Event } from "../types";
import { Pending, Time } from "../widgets";
import type { Item } from "./desk";
import type { AlertMatter, CallMatter, Matter } from "./matter";
import { useInView, useLoadWhen } from "./seen";
import { eventWords } from "./words";

interface Ending {
  words: string;
  at?: string;
}

function ends({ type, data }: Event, { attempt }: Call): boolean {
  if (type !== "tool.result") return /^tool\.(settled|approval|call)$/.test(type);
  return data.outcome === "done" || (data.attempt === attempt && data.outcome !== "unknown");
}

/** The first event since the call was last listed that took it off the list. */
async function endOfCall(matter: CallMatter, signal: AbortSignal): Promise<Ending> {
  const { run, version: after } = matter;
  const { call } = matter.call;
  const since = await events(run, { call, after }, signal);
  const i = since.findIndex((event) => ends(event, matter.call));
  if (since[i]) return { words: eventWords(since[i], since[i - 1]), at: since[i].at };
  const now = await get<Call>(["runs", run, "calls", call], {}, signal);
  return { words: `It has changed since it was shown, and is now ${stateWords(now.state)}.` };
}

async function endOfAlert({ run, alert }: AlertMatter, signal: AbortSignal): Promise<Ending> {
  const query = { type: "alert.acknowledged", order: "desc" };
  const all = run && !alert.trigger ? await events(run, query, signal) : [];
  const event = all.findLast(
    ({ data, at }) =>
      data.kind === alert.kind &&
      ["", alert.call].includes(field(data, "call")) &&
      Date.parse(at) >= Date.parse(alert.since),
  );
  return event ? { words: eventWords(event), at: event.at } : { words: "The alert has ended." };
}

async function endOf(matter: Matter, signal: AbortSignal): Promise<Ending> {
  try {
    return await (matter.list === "alerts"
      ? endOfAlert(matter, signal)
      : endOfCall(matter, signal));
  } catch (error) {
    if (refused(error, "erased")) return { words: "Its run has been erased." };
    throw error;
  }
}

/** Who decided what, for an item that is over by another's doing. */
export function Verdict({ item }: { item: Item }): VNode {
  const mayRead = useMay("read");
  const [line, inView] = useInView<HTMLDivElement>();
  const load = (signal: AbortSignal): Promise<Ending> => endOf(item.matter, signal);
  const ending = useLoadWhen(mayRead && inView, load, String(item.left));
  return (
    <div ref={line}>
      <strong>No longer open.</strong>{" "}
      {ending.value?.at && (
        <>
          <Time at={ending.value.at} />{" "}
        </>
      )}
      {ending.value && <Text text={ending.value.words} />}
      {!mayRead && "To see who decided it takes a token with the scope read."}
      <Pending of={ending} />
    </div>
  );
}

/** What came of the decision that was made here, or is being made. */
export function receiptOf({ sent, over }: Item): { tone: string; words: string } | undefined {
  if (sent?.state === "sending") return { tone: "plain", words: "Sending…" };
  if (sent?.state === "recorded") return { tone: "good", words: `Recorded: ${sent.label}.` };
  const cause = sent?.error?.message;
  if (sent?.state === "unanswered") {
    return { tone: "warn", words: `It is not known whether this was recorded. ${cause}` };
  }
  if (over) return { tone: "bad", words: "Your decision was not recorded." };
  return sent && { tone: "bad", words: `Not recorded: ${cause}` };
}
