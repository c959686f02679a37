// Folds a stretch of events into the rows of a timeline.
import { callOf, compact, dollars, field, gist } from "../format";
import { members } from "../json";
import type { Event, Usage } from "../types";

export interface Span {
  kind: string;
  name: string;
  state: string;
  depth: number;
  first: Event;
  /** A call's id. Its state is left to the server, which has the rules. */
  call?: string;
  /** Absent while it is open. */
  last?: Event;
}

const CLOSED = ["done", "failed", "cancelled", "abandoned"];

/** An intent's tool, and its first string, which is mostly a path or a command. */
function callName({ data }: Event): string {
  const input = Object(data.input) as object;
  const strings = members(input).filter(([, text]) => text.startsWith('"'));
  const hint = strings[0] ? field(input, strings[0][0]) : field(data, "input");
  return `${field(data, "tool")} ${hint.slice(0, 200)}`;
}

function spent({ data }: Event): string {
  const usage = (data.usage ?? {}) as Partial<Usage>;
  const input = (usage.input ?? 0) + (usage.cache_read ?? 0) + (usage.cache_write ?? 0);
  const cost = typeof data.cost_usd === "number" && data.cost_usd ? dollars(data.cost_usd) : "";
  return input || usage.output
    ? ` ${compact(input)} in, ${compact(usage.output ?? 0)} out ${cost}`
    : cost;
}

/** Rows in order of their beginnings, with what befell a call listed under it. */
export function spansOf(events: Event[]): Span[] {
  const groups: Span[][] = [];
  const calls = new Map<string, [call: Span, ...parts: Span[]]>();
  const running = new Set<Span>(); // Attempts with no result.
  let lease: Span | undefined;
  let turn: Span | undefined;
  const close = (span: Span | undefined, last: Event, state: string): void => {
    if (span && !span.last) Object.assign(span, { last, state });
  };

  for (const event of events) {
    const { type, data } = event;
    const span = (kind: string, name: string, state = "", depth = 0): Span => ({
      kind,
      name,
      state,
      depth,
      first: event,
    });
    const add = (row: Span): Span => (groups.push([row]), row);
    const point = (kind: string, name: string, state = "", depth = 0): Span => ({
      ...span(kind, name, state, depth),
      last: event,
    });

    if (type.startsWith("tool.")) {
      const id = callOf(event);
      let group = calls.get(id);
      if (!group) {
        const name = type === "tool.intent" ? callName(event) : `${id}, begun earlier`;
        calls.set(id, (group = [{ ...span("call", name), call: id }]));
        groups.push(group);
      }
      const [call] = group;
      const outcome = field(data, "outcome");
      if (type === "tool.call") {
        const attempt = span("attempt", event.epoch ? `epoch ${event.epoch}` : "", "running", 1);
        group.push(attempt);
        running.add(attempt);
      } else if (type === "tool.result") {
        // A result that comes after its lease ended, or for an earlier attempt, gets its own row.
        const attempt = group.find((part) => running.has(part) && part.first.epoch === event.epoch);
        if (attempt) {
          close(attempt, event, outcome);
          running.delete(attempt);
        } else {
          group.push(point("result", `of attempt ${field(data, "attempt")}`, outcome, 1));
        }
        if (outcome === "done") Object.assign(call, { last: event, state: outcome });
        else if (outcome === "failed" && attempt) close(call, event, outcome);
      } else if (type === "tool.settled") {
        group.push(point("settled", field(data, "reason") || (event.actor ?? ""), outcome, 1));
        if (CLOSED.includes(outcome)) close(call, event, outcome);
      } else if (type === "tool.probe") {
        const name = `${data.sealed === true ? "sealed " : ""}${field(data, "reason")}`;
        group.push(point("probe", name, field(data, "answer"), 1));
      } else if (type === "tool.approval") {
        const decision = field(data, "decision");
        group.push(point("approval", field(data, "reason") || (event.actor ?? ""), decision, 1));
        if (decision === "refuse") close(call, event, "cancelled");
      }
    } else if (type === "model.request") {
      if (data.continues === true && turn) turn.last = undefined;
      else turn = add(span("turn", field(data, "model"), "running"));
    } else if (type === "model.done") {
      turn ??= add(span("turn", "begun earlier"));
      turn.name += spent(event);
      close(turn, event, field(data, "stop"));
    } else if (type === "lease.began") {
      lease = add(span("lease", `${field(data, "worker")}, epoch ${event.epoch}`, "running"));
    } else if (type === "lease.ended" || type === "run.ended") {
      if (type === "run.ended") add(point("end", field(data, "content"), field(data, "outcome")));
      else lease ??= add(span("lease", "begun earlier"));
      close(lease, event, type === "run.ended" ? "ended" : field(data, "reason"));
      close(turn, event, "error");
      for (const attempt of running) close(attempt, event, "no result");
      running.clear();
    } else if (type !== "model.output" && !type.startsWith("x.")) {
      const name = type === "run.configured" ? Object.keys(data).join(", ") : gist(event);
      add(point(type === "user.message" ? "user" : type.replace(/^run\./, ""), name));
    }
  }
  // A lone attempt that gave the call its outcome adds nothing to the call's own row.
  return groups.flatMap((group) =>
    group.length === 2 &&
    group[1]?.kind === "attempt" &&
    group[1].last &&
    group[1].last === group[0]?.last
      ? group.slice(0, 1)
      : group,
  );
}
