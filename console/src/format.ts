// Numbers, times and events in words. Times and days are those of the reader's zone.
import { spelled, whole } from "./json";
import type { Event, Run, Usage } from "./types";

export const count = (n: number): string => n.toLocaleString("en-US");

export const counted = (n: number, noun: string): string =>
  `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const compact = (n: number): string =>
  n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** Only nothing is "$0.00". */
export const dollars = (n: number): string =>
  n.toLocaleString("en-US", {
    style: "currency",
    currency: "USD",
    ...(n > 0 && n < 0.0001
      ? { maximumSignificantDigits: 1 }
      : { maximumFractionDigits: n < 1 ? 4 : 2 }),
  });

/** Never 0 for what is unknown, and with a "+" if a part has no price. */
export const cost = ({ cost_usd, unpriced_turns }: Usage): string =>
  cost_usd === null || (!cost_usd && unpriced_turns)
    ? "unknown"
    : dollars(cost_usd) + (unpriced_turns ? "+" : "");

export const tokens = (usage: Usage): number =>
  usage.input + usage.output + usage.cache_read + usage.cache_write;

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Swedish writes a time as ISO 8601 does: 2027-01-31 14:05:09. */
const CLOCK = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });

export const timestamp = (time: string | number): string => CLOCK.format(new Date(time));

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

/** From a minute on it has two units, so that long times can be told apart: "3 min 12 s". */
export function duration(ms: number): string {
  if (ms < 1000) return `${Math.floor(ms)} ms`;
  if (ms < 60_000) return `${(Math.floor(ms / 100) / 10).toFixed(1)} s`;
  const index = UNITS.findIndex(([, size]) => ms >= size);
  const [[large, each], [small, part]] = [UNITS[index]!, UNITS[index + 1]!];
  const rest = Math.floor((ms % each) / part);
  return `${count(Math.floor(ms / each))} ${large}${rest ? ` ${rest} ${small}` : ""}`;
}

/** When it happened: for imported history the source's time, where there is one. */
function ownTime(event: Event): number {
  const at = event.imported ? event.meta?.at : undefined;
  let time = NaN;
  if (typeof at === "string" && /^\d{4}-\d\d-\d\d/.test(at)) time = Date.parse(at);
  if (typeof at === "number") time = at < 1e11 ? at * 1000 : at;
  return time >= 0 && time < Date.UTC(10_000, 0) ? time : Date.parse(event.at);
}

export interface Moment {
  /** Absent for imported history that tells no time. */
  time?: number;
  /** The import had to guess it, so it measures nothing. */
  guessed: boolean;
}

export function momentOf(event: Event): Moment {
  const time = ownTime(event);
  if (!event.imported) return { time, guessed: false };
  const told = event.meta?.at !== undefined && time > 0 && time !== Date.parse(event.at);
  return { time: told ? time : undefined, guessed: event.meta?.at_guessed === true };
}

const STATES = new Map([
  ["awaiting_approval", "awaiting approval"],
  ["intended", "waiting to run"],
  ["maybe_done", "in doubt"],
  ["not_done", "not done"],
]);

/** A state or an outcome in plain words. */
export const stateWords = (state: string): string => STATES.get(state) ?? state;

/** A field as text: a string as it is, content by its text blocks, anything else as JSON. */
export function field(holder: object, name: string): string {
  const value = (holder as Record<string, unknown>)[name];
  if (typeof value === "string" || value == null) return value ?? "";
  if (!Array.isArray(value)) return spelled(holder, name);
  const blocks = value as ({ text?: unknown; type?: unknown } | null)[];
  if (!blocks.every((block) => typeof block?.type === "string")) return spelled(holder, name);
  return blocks
    .map((block) => (typeof block?.text === "string" ? block.text : `(${field(block!, "type")})`))
    .join(" ");
}

/** The id of the call that an event is about, or "". */
export function callOf(event: Event): string {
  if (event.type === "tool.intent") return event.id;
  return /^(tool|alert)\./.test(event.type) ? field(event.data, "call") : "";
}

const TELLING: Record<string, string[]> = {
  "user.message": ["content"],
  "model.request": ["model"],
  "model.output": ["content"],
  "model.done": ["stop"],
  "tool.intent": ["tool", "input"],
  "tool.call": ["call"],
  "tool.result": ["outcome", "content", "value"],
  "tool.settled": ["outcome", "reason", "content"],
  "tool.probe": ["answer", "reason", "content", "value"],
  "tool.approval": ["decision", "input", "reason"],
  "lease.began": ["worker"],
  "lease.ended": ["reason"],
  "run.ended": ["outcome", "reason", "content", "value"],
  "signal.sent": ["signal", "value"],
  "stream.text": ["text"],
  "tool.unfit": ["content"],
  compaction: ["summary"],
};

/** One line about an event. */
export function gist({ type, data }: Event): string {
  const names = Object.hasOwn(TELLING, type) ? TELLING[type] : undefined;
  const parts = names?.map((name) => field(data, name)) ?? [whole(data)];
  if (type === "tool.probe" && data.sealed === true) parts.splice(1, 0, "sealed");
  const line = parts.filter(Boolean).join(" · ");
  return line.length > 300 ? `${line.slice(0, 300)}…` : line;
}

export const isRewound = ({ rewound = [] }: Run, seq: number): boolean =>
  rewound.some(({ after, before }) => after < seq && seq < before);
