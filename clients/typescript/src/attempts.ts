// One attempt: ask for permission, run the tool, and report what came of it.
import { randomUUID } from "node:crypto";

import { CancelWatch } from "./cancels.js";
import { currentOf } from "./current.js";
import { ApiError, hasCode } from "./errors.js";
import type { Hold } from "./hold.js";
import { copy, type Json } from "./json.js";
import type { Lease } from "./lease.js";
import type { Lookup } from "./lookup.js";
import * as outcomes from "./outcomes.js";
import { Scope, type Step, type Steps } from "./steps.js";
import { Stream } from "./streams.js";
import { checkInput } from "./tool.js";
import type { Appended, Asked, CallView, NewEvent } from "./types.js";

// The request for a step, less its attempt.
function intentOf({ id, name, tool, input, once, approval, inner, passed }: Step): object {
  const { repeat, keyTtlMs: key_ttl_ms, approvalTtlMs: approval_ttl_ms } = tool;
  const meta = id === name ? undefined : { name };
  // prettier-ignore
  return { id, tool: tool.name, input, repeat, key_ttl_ms, approval, approval_ttl_ms, once, inner, passed, meta };
}

// With `echo=false` a reply leaves out what this worker has sent, which these two put back.
function withInput<View extends CallView>(view: View, { input }: Pick<CallView, "input">): View {
  if (view.input === undefined) view.input = input;
  return view;
}

function withOutcome(view: CallView & { own_outcome?: true }, said: outcomes.Said): CallView {
  if (!view.own_outcome) return view;
  delete view.own_outcome;
  if (said.content !== undefined) view.content = said.content;
  if (said.value !== undefined) view.value = said.value as Json;
  return view;
}

// A refusal would only come again. Silence, a full disk or a fault of the server may pass.
function isFinal(error: unknown): boolean {
  return error instanceof ApiError ? error.status < 500 : error instanceof TypeError;
}

export class Attempts {
  // What this worker knows of an attempt and could not tell the log, for lack of an answer.
  readonly #debts = new Set<(stop?: AbortSignal) => Promise<unknown>>();

  constructor(
    private readonly hold: Hold,
    private readonly steps: Steps,
    private readonly lookup: Lookup,
  ) {}

  get inDebt(): boolean {
    return this.#debts.size > 0;
  }

  async payDebts(stop?: AbortSignal): Promise<void> {
    for (const debt of [...this.#debts]) {
      // A debt that again gets no answer puts itself back.
      if (this.#debts.delete(debt)) await debt(stop);
    }
  }

  /** Records the intent, or finds it, and asks for no attempt. */
  async intend(lease: Lease, step: Step, more?: object): Promise<CallView> {
    step.signal?.throwIfAborted();
    try {
      const body = { ...intentOf(step), ...more };
      return withInput(await this.#post<CallView>(lease, step, body, step.signal), step);
    } catch (error) {
      if (!hasCode(error, "id_conflict")) throw error;
    }
    await this.lookup.resolveConflict(step);
    return this.intend(lease, step, more);
  }

  /**
   * Each permission has a fresh id that no other call shares, so `execute` is acted on once at
   * most, however often the request was sent.
   */
  async ask(lease: Lease, step: Step): Promise<[Asked, string]> {
    lease.lost.throwIfAborted();
    step.signal?.throwIfAborted();
    const attemptId = `attempt:${randomUUID()}`;
    const probe = step.tool.probe ? true : undefined;
    const body = Object.assign(intentOf(step), { attempt_id: attemptId, adopt: step.adopt, probe });
    const send = async (stopResending?: AbortSignal): Promise<Asked> => {
      try {
        return withInput(await this.#post<Asked>(lease, step, body, stopResending), step);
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
      if (hasCode(error, "over_budget") && !step.ofModel && !step.adopt) {
        await this.intend(lease, step);
      }
      if (!hasCode(error, "id_conflict")) throw error;
    }
    await this.lookup.resolveConflict(step);
    return this.ask(lease, step);
  }

  /** `retries` says that this worker asked for a retry, and that the server has set one. */
  async execute(
    lease: Lease,
    step: Step,
    asked: CallView,
    attemptId: string,
  ): Promise<{ call: CallView; thrown: outcomes.Thrown; retries: boolean }> {
    const { api, run } = this.hold;
    const { tool, signal } = step;
    let { parsed } = step;
    try {
      if (asked.changed) parsed = await checkInput(tool, copy(asked.input));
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
    const append = (events: NewEvent[]): Promise<unknown> => lease.post("events", { events });
    const stream = new Stream(append, { call: asked.call, attempt: asked.attempt });
    // A cancel stops neither the clean-up, nor an attempt that is to end a doubt.
    const watch =
      step.cleansUp || asked.began_in_doubt ? undefined : new CancelWatch(api, run, lease);
    const now = currentOf(run, asked, step, watch);
    const scope = new Scope(lease, asked.repeat, signal, now, stream);
    try {
      // An abort does not cut this short: only the tool knows what became of its request.
      const output = await scope.enter(() => tool.run(parsed, now));
      result = { outcome: "done", ...outcomes.saidOfOutput(tool, output, !!step.ofModel) };
    } catch (cause) {
      thrown = { cause };
      result = outcomes.resultOfError(step, cause, scope);
      this.steps.newPass(); // The next attempt takes this one's inner steps again.
    }
    watch?.stop();
    const streaming = stream.close();
    if (streaming) await streaming;

    const call = await this.#report(lease, asked, attemptId, result);
    lease.lost.throwIfAborted();
    // A worker that was replaced must hear that, and leave the doubt to the one that replaced it.
    if (call.next !== "use_outcome") await lease.post("lease", {}, { signal });
    if (thrown && scope.givesWay(thrown.cause) && !call.cancel_requested) throw thrown.cause;
    return { call, thrown, retries: result.retry !== undefined && call.retry_at !== undefined };
  }

  // An earlier call may have its input in another spelling, or redacted, so that one is echoed.
  #post<View>(lease: Lease, step: Step, body: object, stopResending?: AbortSignal): Promise<View> {
    const echo = step.adopt || !(step.ofModel || this.hold.progress.caughtUp);
    return lease.post(echo ? "calls" : "calls?echo=false", body, { stopResending, shared: true });
  }

  // Neither an abort nor a lost lease stops this: the server takes a result from any epoch.
  async #report(
    lease: Lease,
    asked: CallView,
    attemptId: string,
    result: outcomes.Result,
  ): Promise<CallView> {
    const { outcome, retry, retry_after_ms, ...said } = result;
    let sent: outcomes.Said = said;
    const send = (part: outcomes.Said): Promise<Appended> => {
      sent = part;
      const data = {
        call: asked.call,
        attempt: asked.attempt,
        outcome,
        retry,
        retry_after_ms,
        ...part,
      };
      const events = [{ id: `${attemptId}:result`, type: "tool.result", data }];
      return lease.post("events?echo=false", { events }, { shared: true });
    };
    try {
      const { calls } = await outcomes.sendOrShrink(outcome, said, send);
      return withInput(withOutcome(calls[0] as CallView, sent), asked);
    } catch (error) {
      if (!isFinal(error)) this.#debts.add(() => this.#report(lease, asked, attemptId, result));
      throw error;
    }
  }
}
