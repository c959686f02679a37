// What the history must ask the server, beyond a page of events.
import { events, get, type Query, refused } from "../api";
import { callOf } from "../format";
import { ID_BYTES_MAX, PAGE_ITEMS_MAX } from "../limits";
import type { Call, Event, Run, RunSummary, TranscriptPage } from "../types";

/** One run, as of the seq `end`, for the length of one load. */
export interface Reading {
  run: string;
  end: number;
  /** The slider's seq. Without it, calls are read as they are now. */
  at?: number;
  signal: AbortSignal;
}

/** `limit` messages from `offset`, or the last ones. */
export const transcript = (
  run: string,
  query: { at: number; offset?: number; limit: number },
  signal: AbortSignal,
): Promise<TranscriptPage> => get(["runs", run, "transcript"], query, signal);

/** The events that a query finds, a page at a time. */
export async function* each(
  { run, signal }: Reading,
  query: Query,
  limit = PAGE_ITEMS_MAX,
): AsyncGenerator<Event> {
  for (let from: Query = {}; ;) {
    const page = await events(run, { ...query, ...from, limit }, signal);
    const last = page.at(-1);
    if (!last) return;
    yield* page;
    from = query.order === "desc" ? { before: last.seq } : { after: last.seq };
  }
}

export async function every(reading: Reading, query: Query): Promise<Event[]> {
  const found: Event[] = [];
  for await (const event of each(reading, query)) found.push(event);
  return found;
}

/** The nearest request in a range. One that `continues` is a later piece of a turn, and sent nothing. */
export async function firstRequest(reading: Reading, range: Query): Promise<Event | undefined> {
  for await (const event of each(reading, { ...range, type: "model.request" }, 10)) {
    if (event.data.continues !== true) return event;
  }
}

export const requestUpTo = (reading: Reading, seq: number): Promise<Event | undefined> =>
  firstRequest(reading, { before: seq + 1, order: "desc" });

export async function turnIsOpen({ run, signal }: Reading, at: number): Promise<boolean> {
  return at > 0 && (await get<Run>(["runs", run], { at }, signal)).cursor.next === "wait_model";
}

export const callNow = ({ run, signal }: Reading, call: string): Promise<Call> =>
  get(["runs", run, "calls", call], {}, signal);

/** The views of the calls of a run's consecutive intents. */
export async function callsOf(reading: Reading, intents: Event[]): Promise<Call[]> {
  const { run, at, signal } = reading;
  if (!intents[0]) return [];
  const { step } = await callNow(reading, intents[0].id);
  const found: Call[] = [];
  while (found.length < intents.length) {
    const query = { at, after: step - 1 + found.length, limit: intents.length - found.length };
    const { calls } = await get<{ calls: Call[] }>(["runs", run, "calls"], query, signal);
    if (!calls.length) throw new Error("The run has changed while it was read.");
    found.push(...calls);
  }
  return found;
}

/** A call's intent. An imported sub-agent knows its call by the provider's id, so that will do. */
async function intentOf(reading: Reading, call: string): Promise<Event | undefined> {
  try {
    const event = await get<Event>(["runs", reading.run, "events", call], {}, reading.signal);
    if (event.type === "tool.intent") return event;
  } catch (error) {
    if (!refused(error, "no_such_event")) throw error;
  }
  for await (const intent of each(reading, { type: "tool.intent" })) {
    if (intent.data.provider_id === call) return intent;
  }
}

/** What an address picks: an event, and the intent of the call that it is about. */
export interface Picked {
  event?: Event;
  intent?: Event;
}

export async function pick(reading: Reading, seq?: number, call?: string): Promise<Picked> {
  if (!seq) {
    const intent = call ? await intentOf(reading, call) : undefined;
    return { event: intent, intent };
  }
  const [event] = await events(reading.run, { after: seq - 1, limit: 1 }, reading.signal);
  const about = event && callOf(event);
  return { event, intent: about ? await intentOf(reading, about) : undefined };
}

/** An imported sub-agent names its parent in labels, where a child has it in its view. */
export async function importedChildren({
  run,
  signal,
}: Pick<Reading, "run" | "signal">): Promise<RunSummary[]> {
  const label = `parent:${run}`;
  if (new TextEncoder().encode(label).length > ID_BYTES_MAX) return [];
  const found: RunSummary[] = [];
  let cursor: string | null = null;
  do {
    type Page = { runs: RunSummary[]; cursor: string | null };
    const page: Page = await get(["runs"], { label, cursor, limit: PAGE_ITEMS_MAX }, signal);
    found.push(...page.runs);
    cursor = page.cursor;
  } while (cursor);
  return found;
}
