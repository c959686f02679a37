// One call from its intent to its result: ask, run the tool, report, and recover from a doubt.
import { randomUUID } from "node:crypto";

import type { Api } from "./api.js";
import { type Current, storage } from "./current.js";
import { ApiError, hasCode, quote, RunEnded, StepChanged } from "./errors.js";
import { equal, type Json } from "./json.js";
import type { Lease } from "./lease.js";
import * as outcomes from "./outcomes.js";
import type { AnyTool } from "./tool.js";
import type { Appended, CallView } from "./types.js";

export interface Step {
  name: string;
  tool: AnyTool;
  /** As the log holds it, and as the tool takes it. */
  input: Json;
  parsed: unknown;
  /** A model reads the result, not the program. */
  forModel: boolean;
  env: Json;
  signal: AbortSignal | undefined;
}

type Asked = CallView & { execute: boolean };
type Thrown = { cause: unknown } | undefined;

const OPEN = new Set(["intended", "running", "maybe_done"]);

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

// A refusal would only come again. Silence, a full disk or a fault of the server may pass.
function isFinal(error: unknown): boolean {
  return error instanceof ApiError ? error.status < 500 : error instanceof TypeError;
}

export class Calls {
  // What this worker knows of an attempt and could not tell the log, for lack of an answer.
  readonly #debts = new Set<(stop?: AbortSignal) => Promise<unknown>>();

  constructor(
    private readonly api: Api,
    private readonly run: string,
  ) {}

  /** Makes at most one attempt. */
  async make(lease: Lease, step: Step): Promise<Json> {
    if (this.#debts.size > 0) await this.payDebts(step.signal);
    let thrown: Thrown;
    let [asked, attemptId] = await this.#ask(lease, step);
    if (!asked.execute && asked.state === "maybe_done") {
      thrown = await this.#recover(step, asked, lease);
      [asked, attemptId] = await this.#ask(lease, step);
    }
    if (asked.execute) return this.#execute(lease, step, asked, attemptId);
    return outcomes.valueOf(this.run, asked, asked.state === "maybe_done" ? thrown : undefined);
  }

  /** The same step in a run that has ended. */
  async replay(step: Step): Promise<Json> {
    let call = await this.#read(step).catch((error: unknown) => {
      if (!hasCode(error, "no_such_call")) throw error;
      throw runEnded(this.run, `the call ${quote(step.name)}`);
    });
    if (call.tool !== step.tool.name || !equal(call.input, step.input)) throw stepChanged(step);
    if (call.state !== "maybe_done") return outcomes.valueOf(this.run, call);
    const thrown = await this.#recover(step, call);
    call = await this.#read(step);
    return outcomes.valueOf(this.run, call, thrown);
  }

  async payDebts(stop?: AbortSignal): Promise<void> {
    for (const debt of [...this.#debts]) {
      // A debt that again gets no answer puts itself back.
      if (this.#debts.delete(debt)) await debt(stop);
    }
  }

  #read({ name, signal }: Step): Promise<CallView> {
    return this.api.getCall(this.run, name, { signal });
  }

  // Each permission has a fresh id that no other call shares, so `execute` is acted on once at
  // most, however often the request was sent.
  async #ask(lease: Lease, step: Step): Promise<[Asked, string]> {
    lease.lost.throwIfAborted();
    step.signal?.throwIfAborted();
    const { name: tool, repeat, keyTtlMs: key_ttl_ms } = step.tool;
    const attemptId = `attempt:${randomUUID()}`;
    const body = {
      id: step.name,
      attempt_id: attemptId,
      tool,
      input: step.input,
      repeat,
      key_ttl_ms,
    };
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
      throw hasCode(error, "id_conflict") ? stepChanged(step, error) : error;
    }
  }

  async #execute(lease: Lease, step: Step, asked: CallView, attemptId: string): Promise<Json> {
    const { tool, signal } = step;
    if (signal?.aborted || lease.lost.aborted) {
      await this.#report(lease, asked, attemptId, { outcome: "not_done" });
      lease.lost.throwIfAborted();
      signal?.throwIfAborted();
    }

    let thrown: Thrown;
    let result: outcomes.Result;
    try {
      const now = this.#current(step, asked);
      // An abort does not cut this short: only the tool knows what became of its request.
      const output = await storage.run(now, () => tool.run(step.parsed, now));
      result = { outcome: "done", ...outcomes.saidOfOutput(tool, output, step.forModel) };
    } catch (cause) {
      thrown = { cause };
      result = outcomes.resultOfError(tool, cause);
    }

    let call = await this.#report(lease, asked, attemptId, result);
    lease.lost.throwIfAborted();
    // A worker that was replaced must hear that, and leave the doubt to the one that replaced it.
    if (OPEN.has(call.state)) await lease.post("lease", {}, { signal });
    if (call.state === "maybe_done") {
      await this.#recover(step, call, lease);
      call = await this.#read(step);
    }
    return outcomes.valueOf(this.run, call, thrown);
  }

  // Neither an abort nor a lost lease stops this: the server takes a result from any epoch.
  async #report(
    lease: Lease,
    asked: CallView,
    attemptId: string,
    result: outcomes.Result,
  ): Promise<CallView> {
    const { outcome, ...said } = result;
    const send = (part: outcomes.Said): Promise<Appended> => {
      const data = { call: asked.call, attempt: asked.attempt, outcome, ...part };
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

  // The server decides what an answer proves. Returns what the probe threw, if it did.
  async #recover(step: Step, call: CallView, lease?: Lease): Promise<Thrown> {
    const { tool, signal } = step;
    if (!tool.probe || call.recorded) {
      await this.api.recover(this.run, { signal });
      return undefined;
    }
    const now = this.#current(step, call);
    const probe = (): unknown => storage.run(now, () => tool.probe?.(step.parsed, now));
    const { answer: found, error } = await outcomes.answerOf(tool, probe, step.forModel);
    lease?.throwIfErased();
    const { answer, sealed, ...said } = found;
    await outcomes.sendOrShrink(answer, said, (part) => {
      const answers = [{ call: call.call, attempt: call.attempt, answer, sealed, ...part }];
      return this.api.recover(this.run, { answers, signal });
    });
    return error === undefined ? undefined : { cause: error };
  }

  #current({ env, signal }: Step, { call, key, attempt }: CallView): Current {
    const headers = { "Idempotency-Key": key, "Oncelog-Attempt": String(attempt) };
    return { run: this.run, call, key, attempt, headers, env, signal };
  }
}
