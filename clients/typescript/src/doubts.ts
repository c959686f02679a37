// Asking the probes about a call in doubt. The server decides what an answer proves.
import type { Api } from "./api/index.js";
import { currentOf } from "./current.js";
import { describe } from "./errors.js";
import type { Lease } from "./lease.js";
import * as outcomes from "./outcomes.js";
import { Scope, type Step, waitInPlace } from "./steps.js";
import { checkInput } from "./tool.js";
import type { CallView } from "./types.js";

/** A call's view, and what its tool or probe threw. */
export interface Standing {
  call: CallView;
  thrown?: outcomes.Thrown;
}

export class Doubts {
  constructor(
    private readonly api: Api,
    private readonly run: string,
  ) {}

  /** Looks once; and under a lease again, if an absence counts only after a quiet time. */
  async resolve(step: Step, call: CallView, lease?: Lease): Promise<Standing> {
    const read = (): Promise<CallView> =>
      this.api.getCall(this.run, call.call, { signal: step.signal });
    const awaitsQuiet = (): boolean =>
      step.tool.quietAfterMs !== undefined && call.next === "settle" && !call.gave_up;
    for (;;) {
      // Taken from a view that came before the look.
      const lookedAfter = call.quiet_in_ms === 0 ? call.quiet_at : undefined;
      const thrown = await this.#look(step, call, lookedAfter, lease);
      call = await read();
      if (!lease || call.quiet_at === undefined || call.quiet_at === lookedAfter) {
        return { call, thrown };
      }
      while (awaitsQuiet() && call.quiet_in_ms) {
        if (!(await waitInPlace(call.quiet_in_ms, lease, step.signal))) return { call, thrown };
        call = await read();
      }
      if (!awaitsQuiet()) return { call, thrown };
    }
  }

  async #look(
    step: Step,
    view: CallView,
    lookedAfter: string | undefined,
    lease: Lease | undefined,
  ): Promise<outcomes.Thrown> {
    const { tool, signal } = step;
    const { call, key, attempt } = view;
    if (!tool.probe || view.recorded) {
      await this.api.recover(this.run, { calls: [call], signal });
      return undefined;
    }
    const now = currentOf(this.run, view, step);
    const parsed = view.changed ? await checkInput(tool, view.input) : step.parsed;
    const probe = (): unknown => tool.probe?.(parsed, now);
    const scope = new Scope(lease, "probe", signal, now);
    const { answer: found, error } = await outcomes.answerOf(tool, probe, !!step.ofModel, scope);
    lease?.throwIfErased();
    const { answer, sealed, ...said } = found;
    const verdict = {
      ...{ call, key, attempt, answer, sealed, probe: true },
      reason: error === undefined ? undefined : describe(error),
      quiet_after_ms: tool.quietAfterMs,
      looked_after: lookedAfter,
    };
    await outcomes.sendOrShrink(answer, said, (part) =>
      this.api.recover(this.run, { answers: [{ ...verdict, ...part }], calls: [call], signal }),
    );
    return error === undefined ? undefined : { cause: error };
  }
}
