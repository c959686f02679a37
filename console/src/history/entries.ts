// Folds a page of a run's events into what the history shows. Each event belongs to one entry, and
// an entry stands where its first event does, so the log's growth moves none of them.
import { eventRange, get } from "../api";
import { callOf, field } from "../format";
import type { Call, Event } from "../types";
import { callsOf, each, every, type Reading, requestUpTo, turnIsOpen } from "./record";

export interface CallEntry {
  kind: "call";
  /** The intent, and then all that befell the call. */
  events: [Event, ...Event[]];
  call: Call;
}

export interface AnswerEntry {
  kind: "answer";
  events: [Event, ...Event[]];
  model: string;
}

export interface StreamEntry {
  kind: "stream";
  events: [Event, ...Event[]];
  /** Whether its text stands. Absent while it is open. */
  kept?: boolean;
}

export interface EventEntry {
  kind: "event";
  events: [Event];
  /** It ended a turn that the model had not finished. */
  cutTurn?: boolean;
}

export type Entry = CallEntry | AnswerEntry | StreamEntry | EventEntry;

/** Whether these events are one attempt and its result, and the view knows of nothing more. */
function isPlain(call: Call, [, attempt, result, ...rest]: Event[]): boolean {
  const answered = result?.type === "tool.result" && result.data.outcome === call.state;
  return attempt?.type === "tool.call" && answered && !rest.length && call.attempt === 1;
}

async function callEntries(reading: Reading, page: Event[], picked?: string): Promise<Entry[]> {
  const intents = page.filter(({ type }) => type === "tool.intent");
  const calls = await callsOf(reading, intents);
  return Promise.all(
    intents.map(async (intent, i): Promise<Entry> => {
      const call = calls[i]!;
      let events = page.filter((event) => callOf(event) === intent.id);
      if (intent.id === picked || !isPlain(call, events)) {
        const range = { after: intent.seq - 1, before: reading.at && reading.at + 1 };
        events = await every(reading, { call: intent.id, ...range });
      }
      const later = events.filter((event) => event.seq > intent.seq && callOf(event));
      return { kind: "call", events: [intent, ...later], call };
    }),
  );
}

async function streamEntries(reading: Reading, page: Event[]): Promise<Entry[]> {
  const pieces = page.filter(({ type }) => type === "stream.text");
  const parts = new Map<number, StreamEntry>();
  const partOf = new Map<number, number>();
  for (const piece of pieces) {
    if (!partOf.has(piece.seq)) {
      type Watched = { events: { seq: number; part: number }[] };
      const query = { after: piece.seq - 1, limit: page.length };
      const seen = await get<Watched>(["runs", reading.run, "watch"], query, reading.signal);
      for (const { seq, part } of seen.events) partOf.set(seq, part);
    }
    const part = partOf.get(piece.seq)!;
    if (parts.has(part)) parts.get(part)!.events.push(piece);
    else parts.set(part, { kind: "stream", events: [piece] });
  }
  const open = new Set(parts.keys());
  if (!pieces[0]) return [];
  const range = { type: "stream.closed", after: pieces[0].seq, before: reading.end + 1 };
  for await (const { data } of each(reading, range, page.length)) {
    const part = Number(data.part);
    if (open.delete(part)) parts.get(part)!.kept = data.kept === true;
    if (!open.size) break;
  }
  return [...parts.values()];
}

/** What only frames other events, and is shown only if a link picks it. */
function isFrame({ type, data }: Event): boolean {
  if (type === "model.done") return data.stop === "end" || data.stop === "tools";
  if (type === "lease.ended") return data.reason === "released" && !data.error;
  return ["model.request", "stream.closed", "run.spawned"].includes(type);
}

async function otherEntries(reading: Reading, page: Event[], picked?: number): Promise<Entry[]> {
  const entries: Entry[] = [];
  let model: string | undefined;
  let open: boolean | undefined;
  for (const event of page) {
    const { type, seq, data } = event;
    if (type === "model.request" && data.continues !== true) model = field(data, "model");
    if (type === "model.request" || type === "model.done") open = type === "model.request";
    if (callOf(event) || type === "stream.text") continue;
    if (type === "model.output") {
      model ??= field((await requestUpTo(reading, seq))?.data ?? {}, "model");
      const last = entries.at(-1);
      if (last?.kind === "answer" && last.events.at(-1)!.seq === seq - 1) last.events.push(event);
      else entries.push({ kind: "answer", events: [event], model });
      continue;
    }
    const ends = type === "lease.ended" || type === "run.ended";
    const cutTurn = ends && (open ?? (await turnIsOpen(reading, seq - 1)));
    if (ends) open = false;
    if (cutTurn || !isFrame(event) || seq === picked) {
      entries.push({ kind: "event", events: [event], cutTurn });
    }
  }
  return entries;
}

/** The entries that begin after the seq `after`, through `last`. */
export async function entriesOf(
  reading: Reading,
  after: number,
  last: number,
  picked: { seq?: number; call?: string },
): Promise<Entry[]> {
  const page = await eventRange(reading.run, after, last, reading.signal);
  const kinds = await Promise.all([
    callEntries(reading, page, picked.call),
    streamEntries(reading, page),
    otherEntries(reading, page, picked.seq),
  ]);
  return kinds.flat().sort((a, b) => a.events[0].seq - b.events[0].seq);
}
