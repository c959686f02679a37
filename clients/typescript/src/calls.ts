// One call from its intent to its result: ask, run the tool, report, and recover from a doubt.
import { randomUUID } from "node:crypto";

import type { Api } from "./api/index.js";
import { currentOf, storage } from "./current.js";
import { Doubts, type Standing } from "./doubts.js";
import { ApiError, hasCode, quote, RetryLater, RunEnded, StepChanged, textOf } from "./errors.js";
import { equal, type Json } from "./json.js";
import type { Lease } from "./lease.js";
import * as outcomes from "./outcomes.js";
import { Scope, type Step, type Steps, waitInPlace } from "./steps.js";
import { checkInput, type Child } from "./tool.js";
import { path } from "./transport.js";
import type { Appended, Asked, CallView } from "./types.js";

export function runEnded(run: string, what: string): RunEnded {
  const detail = `run ${quote(run)} has ended without ${what}; new work needs a new run`;
  return new RunEnded(409, { code: "run_ended", detail });
}

function stepChanged({ name }: Step, cause?: unknown): StepChanged {
  return new StepChanged(
    `the step ${quote(name)} is in the log with another tool or input; give a different step a ` +
      "different name, and put what varies between runs (a time, a random id) in a memo",
    { cause },
  );
}

// What the intent says besides its id.
function intentOf({ tool, input, once }: Step): object {
  const { repeat, keyTtlMs: key_ttl_ms, approval, approvalTtlMs: approval_ttl_ms } = tool;
  return { tool: tool.name, input, repeat, key_ttl_ms, approval, approval_ttl_ms, once };
}

// A refusal would only come again. Silence, a full disk or a fault of the server may pass.
function isFinal(error: unknown): boolean {
  return error instanceof ApiError ? error.status < 500 : error instanceof TypeError;
}

export class Calls {
  // What this worker knows of an attempt and could not tell the log, for lack of an answer.
  readonly #debts = new Set<(stop?: AbortSignal) => Promise<unknown>>();
  /** By a step's name, the earlier call that answers for it. */
  readonly adopted = new Map<string, string>();
  readonly #doubts: Doubts;

  constructor(
    private readonly api: Api,
    private readonly run: string,
    private readonly steps: Steps,
  ) {
    this.#doubts = new Doubts(api, run);
  }

  /** Makes one attempt, and more only where the server has set a retry. */
  async make(lease: Lease, step: Step): Promise<Json> {
    if (this.#debts.size > 0) await this.payDebts(step.signal);
    if (step.tool.child) return this.#spawn(lease, step);
    let probed = false;
    let thrown: outcomes.Thrown;
    for (;;) {
      const [asked, attemptId] = await this.#ask(lease, step);
      if (asked.call !== step.name) this.adopted.set(step.name, asked.call);
      let call: CallView = asked;
      if (asked.execute) {
        const attempt = await this.#execute(lease, step, asked, attemptId);
        ({ call, thrown } = attempt);
        probed = true;
        const again = attempt.retries && (call.may_call || call.next === "wait_retry");
        if (!again) return outcomes.valueOf(this.run, call, thrown);
      } else if (asked.next === "settle" && !probed) {
        ({ thrown } = await this.#doubts.resolve(step, asked, lease));
        probed = true;
        continue;
      } else if (asked.next !== "wait_retry") {
        return outcomes.valueOf(this.run, asked, asked.next === "settle" ? thrown : undefined);
      }
      if (!(await waitInPlace(call.retry_in_ms ?? 0, lease, step.signal))) {
        throw new RetryLater(this.run, call, thrown);
      }
    }
  }

  /** The same step in a run that has ended. */
  async replay(step: Step): Promise<Json> {
    const call = await this.#read(step).catch((error: unknown) => {
      if (!hasCode(error, "no_such_call")) throw error;
      throw runEnded(this.run, `the call ${quote(step.name)}`);
    });
    const input = await this.firstInput(call, step.signal);
    if (call.tool !== step.tool.name || !equal(input, step.input)) throw stepChanged(step);
    if (call.state !== "maybe_done") return this.#valueOf(step, call);
    const after = await this.#doubts.resolve(step, call);
    return outcomes.valueOf(this.run, after.call, after.thrown);
  }

  /** The input that a call was asked for with, before any change. */
  async firstInput(call: CallView, signal?: AbortSignal): Promise<Json> {
    if (!call.changed) return call.input;
    return (await this.api.getEvent(this.run, call.call, { signal })).data.input ?? null;
  }

  async payDebts(stop?: AbortSignal): Promise<void> {
    for (const debt of [...this.#debts]) {
      // A debt that again gets no answer puts itself back.
      if (this.#debts.delete(debt)) await debt(stop);
    }
  }

  #read({ name, signal }: Step): Promise<CallView> {
    return this.api.getCall(this.run, this.adopted.get(name) ?? name, { signal });
  }

  // A child ends with content, and no value.
  #valueOf({ tool }: Step, call: CallView): Json {
    const value = outcomes.valueOf(this.run, call);
    return tool.child ? textOf(call.content) : value;
  }

  async #intend(lease: Lease, step: Step): Promise<void> {
    const events = [{ id: step.name, type: "tool.intent", data: intentOf(step) }];
    await lease
      .post("events", { events }, { stopResending: step.signal })
      .catch((error: unknown) => {
        throw hasCode(error, "id_conflict") ? stepChanged(step, error) : error;
      });
  }

  // The server makes the attempt, and its result when the child ends.
  async #spawn(lease: Lease, step: Step): Promise<Json> {
    const options = { stopResending: step.signal };
    step.signal?.throwIfAborted();
    if (!step.forModel) await this.#intend(lease, step);
    const call = await this.#read(step);
    if (call.next !== "call") return this.#valueOf(step, call);
    const parsed = call.changed ? await checkInput(step.tool, call.input) : step.parsed;
    const body = {
      ...(step.tool.child?.(parsed) as Child),
      once: step.forModel ? step.once : undefined,
    };
    await lease.post(path`calls/${step.name}/child`, body, options).catch((error: unknown) => {
      if (!hasCode(error, "not_callable", "once_taken")) throw error;
    });
    return this.#valueOf(step, await this.#read(step));
  }

  // Each permission has a fresh id that no other call shares, so `execute` is acted on once at
  // most, however often the request was sent.
  async #ask(lease: Lease, step: Step): Promise<[Asked, string]> {
    lease.lost.throwIfAborted();
    step.signal?.throwIfAborted();
    const attemptId = `attempt:${randomUUID()}`;
    const probe = step.tool.probe ? true : undefined;
    const ids = { id: step.name, attempt_id: attemptId, adopt: step.adopt, probe };
    const body = Object.assign(ids, intentOf(step));
    const send = async (stopResending?: AbortSignal): Promise<Asked> => {
      try {
        return await lease.post("calls", body, { stopResending, shared: true });
      } catch (error) {
        if (!isFinal(error)) this.#debts.add(takeBack);
        throw error;
      }
    };
    // The permission may have been written, and nobody will use it.
    const takeBack = async (stop?: AbortSignal): Promise<void> => {
      const asked = await send(stop).catch((error: unknown) => {
        if (!isFinal(error)) throw error;
      });
      if (asked?.execute) await this.#report(lease, asked, attemptId, { outcome: "not_done" });
    };
    try {
      return [await send(step.signal), attemptId];
    } catch (error) {
      // The intent is work to offer once the budget is raised. For `adopt` it would be a new call.
      if (hasCode(error, "over_budget") && !step.forModel && !step.adopt) {
        await this.#intend(lease, step);
      }
      throw hasCode(error, "id_conflict") ? stepChanged(step, error) : error;
    }
  }

  // `retries` says that this worker asked for a retry, and that the server has set one.
  async #execute(
    lease: Lease,
    step: Step,
    asked: CallView,
    attemptId: string,
  ): Promise<Standing & { retries: boolean }> {
    const { tool, signal } = step;
    let { parsed } = step;
    try {
      if (asked.changed) parsed = await checkInput(tool, asked.input);
      lease.lost.throwIfAborted();
      signal?.throwIfAborted();
    } catch (error) {
      await this.#report(lease, asked, attemptId, { outcome: "not_done" });
      lease.lost.throwIfAborted();
      throw error;
    }

    let thrown: outcomes.Thrown;
    let result: outcomes.Result;
    this.steps.replaying = false;
    const scope = new Scope(lease, asked.repeat, signal);
    try {
      const now = currentOf(this.run, asked, step);
      // An abort does not cut this short: only the tool knows what became of its request.
      const output = await scope.enter(() => storage.run(now, () => tool.run(parsed, now)));
      result = { outcome: "done", ...outcomes.saidOfOutput(tool, output, step.forModel) };
    } catch (cause) {
      thrown = { cause };
      result = outcomes.resultOfError(step, cause, scope);
      this.steps.newPass(); // The next attempt takes this one's inner steps again.
    }

    let call = await this.#report(lease, asked, attemptId, result);
    lease.lost.throwIfAborted();
    // A worker that was replaced must hear that, and leave the doubt to the one that replaced it.
    if (call.next !== "use_outcome") await lease.post("lease", {}, { signal });
    if (thrown && scope.givesWay(thrown.cause)) throw thrown.cause;
    const retries = result.retry !== undefined && call.retry_at !== undefined;
    if (call.state === "maybe_done") ({ call } = await this.#doubts.resolve(step, call, lease));
    return { call, thrown, retries };
  }

  // Neither an abort nor a lost lease stops this: the server takes a result from any epoch.
  async #report(
    lease: Lease,
    asked: CallView,
    attemptId: string,
    result: outcomes.Result,
  ): Promise<CallView> {
    const { outcome, retry, retry_after_ms, ...said } = result;
    const send = (part: outcomes.Said): Promise<Appended> => {
      const data = {
        call: asked.call,
        attempt: asked.attempt,
        outcome,
        retry,
        retry_after_ms,
        ...part,
      };
      const events = [{ id: `${attemptId}:result`, type: "tool.result", data }];
      return lease.post("events", { events }, { shared: true });
    };
    try {
      return (await outcomes.sendOrShrink(outcome, said, send)).calls[0] as CallView;
    } catch (error) {
      if (!isFinal(error)) this.#debts.add(() => this.#report(lease, asked, attemptId, result));
      throw error;
    }
  }
}
