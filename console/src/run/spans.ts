// Folds a run's events into the rows of its timeline.
import { timestamp } from "../format";
import type { Call } from "../types";
import { type Charge, exactTime, type Note, PRICINGS } from "./notes";

export interface Span {
  kind: string;
  /** A call's tool, a turn's model, a lease's worker. */
  name: string;
  detail: string;
  state: string;
  first: Note;
  /** What its duration counts from. A call that was never tried has none. */
  start?: Note;
  /** Absent while it is open. */
  last?: Note;
  /** What befell a call. */
  parts: Span[];
  charge?: Charge;
  redacted: boolean;
}

/** The time between two events, unless either's is unknown, guessed, or from another clock. */
function between(start?: Note, last?: Note): number | undefined {
  if (!start || !last || start.imported !== last.imported) return undefined;
  const [from, to] = [exactTime(start), exactTime(last)];
  return from === undefined || to === undefined ? undefined : Math.max(0, to - from);
}

export const lengthOf = ({ start, last }: Span): number | undefined => between(start, last);

const word = ({ data }: Note, name: string): string => String(data[name] ?? "");
const joined = (...parts: (string | false | null)[]): string => parts.filter(Boolean).join(" · ");

function begun(first: Note, kind: string, more: Partial<Span> = {}): Span {
  const blank = { name: "", detail: "", state: "", parts: [] };
  return { ...blank, kind, first, start: first, redacted: first.redacted, ...more };
}

const point = (note: Note, kind: string, more: Partial<Span> = {}): Span =>
  begun(note, kind, { detail: note.line, start: undefined, last: note, ...more });

function close(span: Span | undefined, last: Note, state: string): void {
  if (span && !span.last) Object.assign(span, { last, state });
}

/** The row of one call, and those under it. */
class CallSpan {
  readonly span: Span;
  #attempts = new Map<number, Span>();
  #latest = 0;
  /** The latest attempt may still say how the call ends. */
  #decisive = false;
  /** The result that asked for the next attempt. */
  #retry?: Note;
  #wait?: Span;

  constructor(intent: Note) {
    const name = word(intent, "tool");
    const own = /^oncelog:(sleep|wait)$/.test(name) ? "wait" : "step";
    const kind = name.startsWith("oncelog:") ? own : "call";
    this.span = begun(intent, kind, { name, detail: intent.line, start: undefined });
  }

  #add(part: Span): Span {
    this.span.parts.push(part);
    return part;
  }

  /** A `done` also replaces another outcome: it may come late, from any attempt. */
  #end(note: Note, state: string): void {
    if (state === "done" && this.span.state !== "done") this.span.last = undefined;
    close(this.span, note, state);
    close(this.#wait, note, state);
  }

  /** Returns the attempt's row. */
  attempt(note: Note): Span {
    if (this.#retry) this.#add(begun(this.#retry, "retry", { detail: "paused", last: note }));
    this.#retry = undefined;
    this.#latest++;
    this.#decisive = true;
    this.span.start ??= note;
    const attempt = begun(note, "attempt", { name: String(this.#latest), state: "running" });
    this.#attempts.set(this.#latest, attempt);
    return this.#add(attempt);
  }

  /** A `tool.call` has no number. After a restore they leap, which a later event then shows. */
  #renumber(number: number): void {
    const attempt = this.#attempts.get(this.#latest);
    if (attempt && !attempt.last) {
      this.#attempts.delete(this.#latest);
      this.#attempts.set(number, Object.assign(attempt, { name: String(number) }));
    }
    this.#latest = number;
  }

  #result(note: Note): void {
    const [number, outcome] = [Number(note.data.attempt), word(note, "outcome")];
    const attempt = this.#attempts.get(number);
    if (attempt && !attempt.last) {
      Object.assign(attempt, { last: note, state: outcome, detail: note.line });
    } else {
      this.#add(point(note, "result", { name: `of attempt ${number}`, state: outcome }));
    }
    const counts = this.#decisive && number === this.#latest;
    if (outcome === "done" || (counts && outcome === "failed")) this.#end(note, outcome);
    else if (counts && note.data.retry) this.#retry = note;
  }

  #settled(note: Note): void {
    const outcome = word(note, "outcome");
    const detail = joined(note.actor && `by ${note.actor}`, word(note, "reason"));
    const attempt = this.#attempts.get(this.#latest);
    // A wait and a child's attempt end by a settlement, which then says nothing more.
    if (attempt && !attempt.last) Object.assign(attempt, { last: note, state: outcome, detail });
    else if (!this.#wait) this.#add(point(note, "settled", { detail, state: outcome }));
    this.#decisive = false;
    if (outcome !== "not_done") this.#end(note, outcome);
  }

  #waiting(note: Note): void {
    const signal = word(note, "signal");
    const detail = signal ? `for the signal "${signal}"` : "sleeps";
    if (this.span.kind === "wait") Object.assign(this.span, { detail, start: note });
    this.#wait = begun(note, "wait", { detail, state: "waiting" });
    if (this.span.kind !== "wait") this.#add(this.#wait);
  }

  note(note: Note): void {
    const { type, data, actor, line } = note;
    this.span.redacted ||= note.redacted;
    if (Number(data.attempt) > this.#latest) this.#renumber(Number(data.attempt));
    if (type === "tool.result") this.#result(note);
    else if (type === "tool.settled") this.#settled(note);
    else if (type === "tool.waiting") this.#waiting(note);
    else if (type === "tool.probe") {
      const detail = joined(data.sealed === true && "sealed", word(note, "reason"));
      this.#add(point(note, "probe", { detail, state: word(note, "answer") }));
    } else if (type === "tool.approval") {
      const changed = line && `changed the input to ${line}`;
      const detail = joined(actor && `by ${actor}`, changed, word(note, "reason"));
      this.#add(point(note, "approval", { detail, state: word(note, "decision") }));
      if (line) this.span.detail = `(changed) ${line}`;
      if (data.decision === "refuse") this.#end(note, "cancelled");
    } else if (type !== "tool.delivered") this.#add(point(note, type.replace(/^tool\./, "")));
  }

  /** `open` is the server's view of the call, if it is open. */
  finish(open: Call | undefined): void {
    const { span } = this;
    if (open) {
      Object.assign(span, { last: undefined, state: open.wait ? "waiting" : open.state });
      const until = open.wait?.until;
      if (until) (span.kind === "wait" ? span : this.#wait!).detail += ` until ${timestamp(until)}`;
      if (open.retry_at && this.#retry) {
        const detail = `due at ${timestamp(open.retry_at)}`;
        this.#add(begun(this.#retry, "retry", { detail, state: "waiting" }));
      }
    } else if (!span.last) {
      // A cancel, a rewind and the run's end close a call with no event of its own, so no time.
      span.start = undefined;
      if (this.#wait) this.#wait.start = undefined;
      this.#end(span.parts.at(-1)?.first ?? span.first, "cancelled");
    }
    // A lone attempt that is as the call is adds nothing to the call's own row.
    const [only, second] = span.parts;
    if (!second && only?.kind === "attempt" && only.state === span.state) {
      span.detail = joined(span.detail, only.detail);
      span.parts = [];
    }
  }
}

function added(a: Charge | undefined, b: Charge): Charge {
  if (!a) return b;
  const pricing = PRICINGS.findLast((each) => each === a.pricing || each === b.pricing)!;
  const [input, output] = [a.input + b.input, a.output + b.output];
  return { pricing, input, output, dollars: a.dollars + b.dollars };
}

/** Rows in order of their beginnings. `open` is the calls that are open after the last note. */
export function spansOf(notes: Note[], open: Call[]): Span[] {
  const spans: Span[] = [];
  const add = (span: Span): Span => (spans.push(span), span);
  const calls = new Map<string, CallSpan>();
  const opened = new Map(open.map((call) => [call.call, call]));
  let attempts: Span[] = []; // Those of the open lease.
  let lease: Span | undefined;
  let turn: Span | undefined;

  for (const note of notes) {
    const { type, data, line } = note;
    const call = calls.get(note.call);
    if (type === "tool.intent") {
      calls.set(note.call, new CallSpan(note));
      add(calls.get(note.call)!.span);
    } else if (call && type === "tool.call") {
      const attempt = call.attempt(note);
      if (!data.child) attempts.push(attempt); // A child outlasts its parent's lease.
    } else if (call) {
      call.note(note);
    } else if (type === "model.request") {
      if (data.continues === true && turn) turn.last = undefined;
      else turn = add(begun(note, "turn", { name: word(note, "model"), state: "running" }));
      // A history tells when a response came, and not when it was asked for.
      if (note.imported) turn.start = undefined;
    } else if (turn && type === "model.done") {
      turn.name = word(note, "model") || turn.name;
      turn.charge = added(turn.charge, note.charge!);
      close(turn, note, word(note, "stop"));
    } else if (type === "model.usage") {
      const name = joined(word(note, "model"), word(note, "for"));
      add(point(note, "usage", { name, detail: "", charge: note.charge }));
    } else if (type === "lease.began") {
      const detail = `epoch ${note.epoch}`;
      lease = add(begun(note, "lease", { name: word(note, "worker"), detail, state: "running" }));
    } else if (type === "lease.ended" || type === "run.ended") {
      const ends = type === "run.ended";
      if (ends) add(point(note, "end", { state: word(note, "outcome") }));
      else if (lease) lease.detail = joined(lease.detail, line);
      close(lease, note, ends ? "ended" : word(note, "reason"));
      close(turn, note, "error");
      for (const attempt of attempts) close(attempt, note, "no result");
      attempts = [];
    } else if (type === "model.output") {
      if (turn) turn.redacted ||= note.redacted;
    } else if (!/^(x|stream)\./.test(type)) {
      const kind = type === "user.message" ? "message" : type.replace(/^run\./, "");
      add(point(note, kind, { name: word(note, "author") }));
    }
  }
  for (const [id, call] of calls) call.finish(opened.get(id));
  return spans;
}
