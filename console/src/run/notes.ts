// What a run's page remembers of each event: enough to sum the run up, and none of its bulk.
import { callOf, field, gist, type Moment, momentOf } from "../format";
import { members } from "../json";
import type { Event, Usage } from "../types";
import type { Exported } from "./pages";

/** From the least telling to the most. A turn that came in pieces has the last that any has. */
export const PRICINGS = ["none", "untold", "reported", "estimated", "unpriced", "copy"] as const;

export interface Charge {
  pricing: (typeof PRICINGS)[number];
  input: number;
  output: number;
  dollars: number;
}

export interface Note extends Moment, Pick<Event, "seq" | "type" | "epoch" | "actor"> {
  imported: boolean;
  redacted: boolean;
  call: string;
  /** One line about it. */
  line: string;
  /** Those fields of its data that are a short string, a number or a flag. */
  data: Record<string, string | number | boolean | undefined>;
  charge?: Charge;
}

const LINE_MAX = 300;
// eslint-disable-next-line no-control-regex
const COLOURS = /\x1b\[[\d;]*m/g;

/** The start of a text, on one line. It is a copy, since a slice would keep all of it in memory. */
export function lineOf(text: string): string {
  const start =
    text.length > LINE_MAX ? `${text.slice(0, LINE_MAX).replace(/\p{Cs}$/u, "")}…` : text;
  return structuredClone(start.replace(COLOURS, "").replace(/\s+/g, " ").trim());
}

export const exactTime = ({ time, guessed }: Moment): number | undefined =>
  guessed ? undefined : time;

function chargeOf({ type, data, decided = "{}" }: Exported): Charge {
  const { copy, cost_usd: listed } = JSON.parse(decided) as { copy?: true; cost_usd?: number };
  if (copy) return { pricing: "copy", input: 0, output: 0, dollars: 0 };
  const usage = (data.usage ?? {}) as Partial<Usage>;
  const input = (usage.input ?? 0) + (usage.cache_read ?? 0) + (usage.cache_write ?? 0);
  const used = { input, output: usage.output ?? 0, dollars: 0 };
  if (typeof listed === "number") return { ...used, pricing: "estimated", dollars: listed };
  if (typeof data.cost_usd === "number") {
    return { ...used, pricing: "reported", dollars: data.cost_usd };
  }
  if (used.input || used.output) return { ...used, pricing: "unpriced" };
  const answered = type === "model.done" && data.stop !== "error" && data.stop !== "pause";
  return { ...used, pricing: answered ? "untold" : "none" };
}

/** An input's first string, which is mostly a path or a command. */
function hintOf(data: Event["data"]): string {
  const input = Object(data.input) as object;
  const first = members(input).find(([, text]) => text.startsWith('"'));
  return first ? field(input, first[0]) : field(data, "input");
}

function describe(event: Event): string {
  const { type, data } = event;
  if (type.startsWith("x.") || type === "model.output" || type === "stream.text") return "";
  if (type === "tool.intent") return hintOf(data);
  if (type === "tool.approval") return data.input === undefined ? "" : hintOf(data);
  if (type === "tool.result") return data.outcome === "done" ? "" : field(data, "content");
  if (type === "lease.ended") return field(data, "error");
  if (type === "run.configured") return Object.keys(data).join(", ");
  if (type === "run.rewound") return `back to #${field(data, "to")}`;
  if (type === "run.redacted" || type === "cancel.requested") return field(data, "reason");
  if (type === "run.ended") return field(data, "reason") || field(data, "content");
  return gist(event);
}

export function noteOf(event: Exported): Note {
  const { seq, type, epoch, actor } = event;
  const data: Note["data"] = {};
  for (const [name, value] of Object.entries(type.startsWith("x.") ? {} : event.data)) {
    if (typeof value === "number" || typeof value === "boolean") data[name] = value;
    else if (typeof value === "string" && name !== "content") data[name] = lineOf(value);
  }
  // An id and a tool's name are compared, so they stay as they are.
  if (type === "tool.intent") data.tool = field(event.data, "tool");
  if (type === "tool.result") data.retry = "retry" in event.data || "retry_after_ms" in event.data;
  return {
    ...{ seq, type, epoch, actor, data },
    ...momentOf(event),
    imported: event.imported === true,
    redacted: event.redacted === true,
    call: callOf(event),
    line: lineOf(describe(event)),
    charge: type === "model.done" || type === "model.usage" ? chargeOf(event) : undefined,
  };
}

/** As in the list of runs: the first message from a person, or else from another agent. */
export function titleIn(notes: Note[]): string | undefined {
  const by = (author: RegExp): Note | undefined =>
    notes.find(
      ({ type, line, data }) =>
        type === "user.message" && line && author.test(String(data.author ?? "")),
    );
  return (by(/^$/) ?? by(/^agent(:|$)/))?.line;
}
