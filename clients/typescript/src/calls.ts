// One call from its intent to its result: its attempts, its waits, and recovery from a doubt.
import { approvalOf, turnDown } from "./approvals.js";
import { Attempts } from "./attempts.js";
import { Doubts, type Standing } from "./doubts.js";
import {
  CancelRequested,
  hasCode,
  quote,
  RetryLater,
  textOf,
  TimedOut,
  Waiting,
} from "./errors.js";
import type { Hold } from "./hold.js";
import { copy, type Json } from "./json.js";
import type { Lease } from "./lease.js";
import { Lookup, unlessForbidden } from "./lookup.js";
import { valueOf } from "./outcomes.js";
import { type Step, type Steps, waitInPlace } from "./steps.js";
import { BadInput, checkInput, type Child, parseInput } from "./tool.js";
import { path } from "./transport.js";
import type { CallView, NewEvent } from "./types.js";
import { untilWoken } from "./waits.js";

export class Calls {
  readonly lookup: Lookup;
  readonly attempts: Attempts;
  readonly #doubts: Doubts;

  constructor(
    private readonly hold: Hold,
    steps: Steps,
  ) {
    this.lookup = new Lookup(hold.api, hold.run);
    this.attempts = new Attempts(hold, steps, this.lookup);
    this.#doubts = new Doubts(hold.api, hold.run);
  }

  /** Gives the step's value, from the log or from its tool, or throws why it has none. */
  async take(step: Step, again: boolean): Promise<Json> {
    const { progress, ahead } = this.hold;
    const { lastStep } = ahead;
    const own = !step.ofModel && !step.inner;
    const passed = own ? progress.begin(step.name, step.tool.name, step.input) : undefined;
    if (!again && !step.adopt) step.passed = passed;
    let standing: Standing | undefined;
    try {
      standing = await this.#standingOf(step);
    } finally {
      progress.meet(step.id);
      if (own) progress.end(step.name, standing?.call);
    }
    const { api, run } = this.hold;
    const { call, thrown } = standing;
    if (!step.adopt) ahead.noteCall(call, lastStep);
    if (call.cancel_requested) {
      progress.cleaningUp ||= own;
      const view = await api.getRun(run, { signal: step.signal }).catch(unlessForbidden);
      throw new CancelRequested(run, view?.cancel?.reason);
    }
    const value = valueOf(run, call, thrown);
    if (call.wait?.signal !== undefined && call.wait.woke === "time" && !step.ofModel) {
      const what = `no signal ${quote(call.wait.signal)} came to run ${quote(run)}`;
      throw new TimedOut(`${what} by ${call.wait.until}`, call);
    }
    // A child ends with content, and no value.
    return step.tool.child ? textOf(call.content) : value;
  }

  async #standingOf(step: Step): Promise<Standing> {
    const { tool, ofModel, signal } = step;
    // Here and below, a plain step awaits nothing that it has no need of.
    if (!ofModel && !this.lookup.isOwnId(step.name))
      step.id = await this.lookup.idOf(step.name, signal);
    try {
      // The tool gets what a replay would give it, in a copy that it may change.
      step.parsed = copy(step.input);
      if (ofModel) step.parsed = await checkInput(tool, step.parsed);
      else if (tool.input) step.parsed = await parseInput(tool, step.parsed);
    } catch (error) {
      if (!(error instanceof BadInput) || ofModel) throw error;
      const standing = await this.#withBadInput(step, error);
      if (standing) return standing;
    }
    if (ofModel?.changed) step.input = await this.lookup.firstInput(ofModel, signal);
    const { api, run, lease, ahead } = this.hold;
    if (lease) step.once ??= tool.once?.(step.parsed);
    if (ahead.hasCalls && !ofModel && !step.adopt && !this.attempts.inDebt) {
      const call = await ahead.call(step);
      if (call) return { call };
    }
    if (!lease) return this.#replay(step);

    if (tool.approval !== undefined) step.approval = await approvalOf(api, run, this.lookup, step);
    if (this.attempts.inDebt) await this.attempts.payDebts(signal);
    // The agent loop checkpoints before a whole turn's calls.
    if (tool.edits !== undefined && !ofModel) await this.#checkpointBefore(step);
    if (tool.wait) return { call: await this.#wait(lease, step) };
    try {
      return tool.child ? { call: await this.#spawn(lease, step) } : await this.#make(lease, step);
    } catch (error) {
      // An approver's input.
      const call = error instanceof BadInput && !ofModel && (await this.lookup.find(step));
      if (!call || !call.changed) throw error;
      return this.#turnDown(call, error);
    }
  }

  // The tool may have changed since the log took this step. Gives nothing if the call can go on.
  async #withBadInput(step: Step, error: BadInput): Promise<Standing | undefined> {
    const call = await this.lookup.find(step).catch(unlessForbidden);
    if (!call || (await this.lookup.changeIn(step, call))) throw error;
    if (call.next === "use_outcome") return { call };
    try {
      if (!call.changed) throw error;
      step.parsed = await checkInput(step.tool, call.input);
      return undefined;
    } catch (cause) {
      if (!(cause instanceof BadInput) || !this.hold.lease) throw cause;
      return this.#turnDown(call, cause);
    }
  }

  async #turnDown(call: CallView, cause: BadInput): Promise<Standing> {
    const { hold } = this;
    const append = (events: NewEvent[]): Promise<unknown> => hold.append(events);
    const after = await turnDown({ id: hold.run, client: hold.api, append }, call, cause);
    return { call: after, thrown: { cause } };
  }

  // Makes one attempt, and more only where the server has set a retry.
  async #make(lease: Lease, step: Step): Promise<Standing> {
    let probed = false;
    let thrown: Standing["thrown"];
    for (;;) {
      const [asked, attemptId] = await this.attempts.ask(lease, step);
      if (asked.call !== step.id) this.lookup.adopted.set(step.name, asked.call);
      let call: CallView = asked;
      if (asked.execute) {
        const attempt = await this.attempts.execute(lease, step, asked, attemptId);
        ({ call, thrown } = attempt);
        if (call.state === "maybe_done") ({ call } = await this.#doubts.resolve(step, call, lease));
        probed = true;
        const again = attempt.retries && (call.may_call || call.next === "wait_retry");
        if (!again) return { call, thrown };
      } else if (asked.next === "settle" && !probed) {
        ({ thrown } = await this.#doubts.resolve(step, asked, lease));
        probed = true;
        continue;
      } else if (asked.next !== "wait_retry") {
        return { call, thrown: asked.next === "settle" ? thrown : undefined };
      }
      if (!(await waitInPlace(call.retry_in_ms ?? 0, lease, step.signal))) {
        throw new RetryLater(this.hold.run, call, thrown);
      }
    }
  }

  // The same step with no lease: in a run that has ended, or in a check.
  async #replay(step: Step): Promise<Standing> {
    const { run, check } = this.hold;
    const call = await this.lookup.find(step);
    if (!call) throw this.hold.missing(`the call ${quote(step.name)}`, step);
    const change = await this.lookup.changeIn(step, call);
    if (!check) {
      if (change) throw change;
      return call.state === "maybe_done" ? this.#doubts.resolve(step, call) : { call };
    }
    if (change) check.changed(change);
    if (call.next === "use_outcome" || call.next === "settle") return { call };
    if (call.changed) await check.open(call, step.tool);
    throw new Waiting(run, "is open, and a check goes no further", call);
  }

  // A pool releases the run, and so does a program that leaves it with a wait still open.
  async #wait(lease: Lease, step: Step): Promise<CallView> {
    const { api, run, closing } = this.hold;
    const wait = step.tool.wait?.(step.parsed);
    const stops = [lease.lost, step.signal, step.inner ? undefined : closing];
    for (;;) {
      const call = await this.attempts.intend(lease, step, { wait });
      if (lease.pool || (call.next !== "wait_time" && call.next !== "wait_signal")) return call;
      const signal = AbortSignal.any(stops.filter((each) => each !== undefined));
      try {
        await untilWoken(api, run, call.call, signal);
      } catch (error) {
        if (closing.aborted && error === closing.reason) return call;
        throw error;
      }
    }
  }

  // The server makes the attempt, and its result when the child ends.
  async #spawn(lease: Lease, step: Step): Promise<CallView> {
    const call = await this.attempts.intend(lease, step);
    if (call.next !== "call") return call;
    const parsed = call.changed ? await checkInput(step.tool, call.input) : step.parsed;
    const [route, body] = [path`calls/${step.id}/child`, step.tool.child?.(parsed) as Child];
    await lease.post(route, body, { stopResending: step.signal }).catch((error: unknown) => {
      if (!hasCode(error, "not_callable", "once_taken")) throw error;
    });
    return this.hold.api.getCall(this.hold.run, step.id, { signal: step.signal });
  }

  async #checkpointBefore(step: Step): Promise<void> {
    const call = await this.lookup.find(step);
    // A call that began in doubt, after a restore, runs if its probe clears it.
    if (call && !call.may_call && !call.restored) return;
    const { id: name, tool, signal } = step;
    await this.hold.api.checkpoint(this.hold.run, { dir: tool.edits, name, signal });
  }
}
