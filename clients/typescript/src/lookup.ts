// Finds the call that the log has for a step, and tells whether it is still the same.
import type { Api } from "./api/index.js";
import { hasCode, quote, StepChanged } from "./errors.js";
import { equal, type Json, stringify } from "./json.js";
import { hashedId, isId, isPlain } from "./names.js";
import type { Step } from "./steps.js";
import type { CallView } from "./types.js";

const SHOWN_CHARS_MAX = 500;

/** Each side's tool and input. Of long ones, the part where they begin to differ. */
function contrast(...sides: [tool: string, input: Json][]): string[] {
  const [a = "", b = ""] = sides.map(([, input]) => stringify(input));
  let same = 0;
  while (same < a.length && a[same] === b[same]) same++;
  const from = same < SHOWN_CHARS_MAX - 100 ? 0 : same - 100;
  return [a, b].map((text, i) => {
    const [head, tail] = [from > 0, text.length > from + SHOWN_CHARS_MAX].map((cut) =>
      cut ? "…" : "",
    );
    return `${sides[i]?.[0]} ${head}${text.slice(from, from + SHOWN_CHARS_MAX)}${tail}`;
  });
}

function stepChanged({ name, tool, input }: Step, old?: [string, Json]): StepChanged {
  const [was, now] = old ? contrast(old, [tool.name, input]) : [];
  return new StepChanged(
    `the step ${quote(name)} is in the log with another tool or input.\n` +
      (old ? `  old: ${was}\n  new: ${now}\n` : "") +
      "If the code has changed, keep the old call for the runs that have made it: " +
      '`await run.patched("NAME") ? new : old`. If a value varies between replays (a time, a ' +
      "random id), put it in a memo. Do not rename the step: that would repeat its effect",
  );
}

/** For `catch`: a token that may only write can still make calls. */
export function unlessForbidden(error: unknown): undefined {
  if (!hasCode(error, "forbidden")) throw error;
  return undefined;
}

export class Lookup {
  /** By a step's name, the earlier call that answers for it. */
  readonly adopted = new Map<string, string>();
  // The names that turned out to be other events' ids.
  readonly #moved = new Set<string>();

  constructor(
    private readonly api: Api,
    private readonly run: string,
  ) {}

  /** Whether the name is certainly the id. */
  isOwnId(name: string): boolean {
    return isPlain(name) && !this.#moved.has(name);
  }

  /** A call that the log has under its plain name stays there. */
  async idOf(name: string, signal?: AbortSignal): Promise<string> {
    if (this.isOwnId(name)) return name;
    if (this.#moved.has(name) || !isId(name)) return hashedId(name);
    try {
      const { type, meta } = await this.api.getEvent(this.run, name, { signal });
      const anothers = typeof meta?.name === "string" && hashedId(meta.name) === name;
      return type === "tool.intent" && !anothers ? name : hashedId(name);
    } catch (error) {
      return hasCode(error, "no_such_event") ? hashedId(name) : (unlessForbidden(error) ?? name);
    }
  }

  /** Also corrects the step's id, if the call is under the other one. */
  async find(step: Step): Promise<CallView | undefined> {
    const call = await this.#read(this.adopted.get(step.name) ?? step.id, step);
    if (step.ofModel || step.id !== step.name) return call;
    if (call && (call.turn === undefined || !(await this.changeIn(step, call)))) return call;
    const moved = await this.#read(hashedId(step.name), step);
    if (moved) this.#move(step);
    return moved;
  }

  /** After an `id_conflict`: throws `StepChanged`, or gives the step an id that is its own. */
  async resolveConflict(step: Step): Promise<void> {
    const refused = step.id;
    const call = await this.find(step).catch((error: unknown) => {
      throw unlessForbidden(error) ?? stepChanged(step);
    });
    const change = call && (await this.changeIn(step, call));
    if (change) throw change;
    if (!call) this.#move(step);
    if (step.id === refused) throw stepChanged(step);
  }

  async changeIn(step: Step, call: CallView): Promise<StepChanged | undefined> {
    const input = await this.firstInput(call, step.signal);
    const same = call.tool === step.tool.name && equal(input, step.input);
    return same ? undefined : stepChanged(step, [call.tool, input]);
  }

  /** The input that a call was asked for with, before any change. */
  async firstInput(call: CallView, signal?: AbortSignal): Promise<Json> {
    if (!call.changed) return call.input;
    return (await this.api.getEvent(this.run, call.call, { signal })).data.input ?? null;
  }

  #move(step: Step): void {
    this.#moved.add(step.name);
    step.id = hashedId(step.name);
  }

  #read(id: string, { signal }: Step): Promise<CallView | undefined> {
    return this.api.getCall(this.run, id, { signal }).catch((error: unknown) => {
      if (!hasCode(error, "no_such_call")) throw error;
      return undefined;
    });
  }
}
